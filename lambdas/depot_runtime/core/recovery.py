"""What to tell someone whose first deploy failed after its namespace was made."""

from depot_runtime.core.errors import DepotError


def with_retry_advice(error: DepotError) -> DepotError:
    advice = (
        "The rollback retains the new namespace, and a new bucket: before you retry, delete them, or adopt them with "
        'EXTERNAL and table_bucket_arn (docs/troubleshooting.md, "Retrying a first deploy")'
    )
    return DepotError(error.where, error.problem, fix=f"{error.fix}. {advice}")
