"""Iceberg tables as Depot declares them, and how one declaration becomes the next."""
