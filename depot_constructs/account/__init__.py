"""What a team sets up once for an account and region."""
