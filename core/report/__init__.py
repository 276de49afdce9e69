"""A self-contained HTML report on a model and its examples."""
