"""Conversion between Blender's data and the core's arrays. Imports nothing from `files` or `workflows`."""
