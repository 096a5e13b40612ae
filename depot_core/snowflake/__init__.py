"""What a dataset should be in Snowflake, and the statements that get it there."""
