"""Per-vertex refinement after the non-rigid stage."""
