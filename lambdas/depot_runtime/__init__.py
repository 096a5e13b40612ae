"""The code that runs in Depot's Lambda functions. It is no public API."""
