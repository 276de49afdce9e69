"""Similarity alignment of a target to the template."""
