"""Mesh formats that do not require Blender."""
