"""Each dataset's side in Snowflake."""
