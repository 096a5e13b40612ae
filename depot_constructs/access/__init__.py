"""The rights that `grant_read` and `grant_write` give."""
