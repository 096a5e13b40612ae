"""The `depot` command."""
