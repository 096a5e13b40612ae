"""The CloudWatch metrics of the scheduled jobs. Users' alarms name them, so they never change."""

NAMESPACE = "Depot"

UPKEEP_FAILURES = "UpkeepFailures"
"""1 when the hourly job could not finish a dataset."""
REFRESH_FAILURES = "RefreshFailures"
"""Tables whose refresh failed."""
STALLED_TABLES = "StalledTables"
"""Tables whose automatic refresh Snowflake reports as stalled or stopped, counted hourly."""


def dimensions(environment: str, dataset_id: str) -> dict[str, str]:
    return {"Environment": environment, "DatasetId": dataset_id}
