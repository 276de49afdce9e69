"""Image formats that are read and written with Pillow, without Blender."""
