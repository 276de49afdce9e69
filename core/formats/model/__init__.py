"""Model formats of other programs."""
