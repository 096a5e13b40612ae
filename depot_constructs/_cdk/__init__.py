"""All that relies on how CDK works inside."""
