"""`Package` and `Table`, and the files that declare them."""
