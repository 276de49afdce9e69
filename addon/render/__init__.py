"""Rendering of a model as images, videos and vector drawings."""
