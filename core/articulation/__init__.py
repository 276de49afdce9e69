"""Separates pose from shape: finds the near-rigid segments of a posed mesh, and turns them back to a rest pose."""
