"""Reads and changes namespaces and tables, in each kind of location."""
