"""The Sketch panel."""
