"""Base classes, jobs and state that the panels share."""
