"""File formats that do not require Blender, one module per format."""
