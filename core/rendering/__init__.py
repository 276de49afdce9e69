"""The parts of rendering that do not depend on Blender: settings, timelines, views and output files."""
