"""Wrapping a production template onto a scan: clean edge loops, rigid inner parts, and adapted shape keys."""
