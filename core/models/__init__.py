"""The morphable model, and how it is built, updated, stored and fitted."""
