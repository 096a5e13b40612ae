"""A local AWS and a local Snowflake, on loopback."""
