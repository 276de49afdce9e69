"""Shape statistics on numpy arrays, for surfaces and landmarks."""
