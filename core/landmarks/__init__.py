"""Geometric morphometrics: shapes represented by labelled landmarks."""
