"""Reading and writing meshes, models and images. The file suffix selects the format."""
