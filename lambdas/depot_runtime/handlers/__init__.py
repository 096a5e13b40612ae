"""One thin entry point for each function."""
