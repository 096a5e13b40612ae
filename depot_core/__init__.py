"""Names, SQL, payloads and planners: standard library only, and no I/O."""
