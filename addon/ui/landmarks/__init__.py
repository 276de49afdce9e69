"""The Landmarks panel."""
