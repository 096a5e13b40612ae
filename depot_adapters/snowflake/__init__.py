"""Logs in to Snowflake, reads what is there, and runs the planned statements."""
