"""What to tell someone whose deploy failed after it may have made a namespace."""

from depot_runtime.core.errors import DepotError

# A resource cannot tell which of its stack's namespaces are new, so the advice must not point at any one of them.
_ADVICE = (
    "If this deploy added a MANAGED dataset, the rollback may retain its empty namespace: see "
    'docs/troubleshooting.md, "Retrying a first deploy"'
)


def with_retry_advice(error: DepotError) -> DepotError:
    return DepotError(error.where, error.problem, fix=f"{error.fix}. {_ADVICE}")
