"""Who may reach a namespace in AWS."""
