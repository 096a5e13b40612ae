"""Turns a live namespace into a package, and into the Python that declares its dataset."""
