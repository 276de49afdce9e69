"""Model fitting and surface reconstruction from line drawings and photos."""
