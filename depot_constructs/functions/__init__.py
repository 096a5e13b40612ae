"""Depot's Lambda functions, their rights and their bundling."""
