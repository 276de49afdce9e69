"""Panels and operators that build and review a model."""
