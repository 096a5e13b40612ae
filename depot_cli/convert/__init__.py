"""Reads the table definitions that people already have. Each format has a module that gives drafts."""
