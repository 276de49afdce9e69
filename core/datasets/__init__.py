"""Procedural datasets for the demo and for training."""
