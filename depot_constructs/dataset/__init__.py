"""`Dataset`, and the resources that it makes."""
