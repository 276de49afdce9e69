"""Texture baking: UV layouts, the projection of texels onto a scan, and the maps that are sampled there."""
