"""The parts of `depot connect`."""
