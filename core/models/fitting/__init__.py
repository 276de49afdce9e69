"""Fitting a model's pose and coefficients to a scan, and completing partial scans."""
