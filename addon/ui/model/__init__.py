"""The operators on the active model."""
