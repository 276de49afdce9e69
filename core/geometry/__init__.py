"""Mesh types, and geometry processing that needs no registration."""
