"""Which stack a dataset belongs to, and what may happen to its namespace."""
