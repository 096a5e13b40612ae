"""Serves transaction requests: REFRESH and STATUS, for the datasets of one stack and environment."""

from collections.abc import Sequence
from typing import Any

from depot_runtime.adapters.log import log
from depot_runtime.adapters.s3tables import Namespace
from depot_runtime.adapters.snowflake import refresh, survey
from depot_runtime.core import metrics, transaction
from depot_runtime.core.errors import DepotError
from depot_runtime.core.state import Record
from depot_runtime.core.transaction import Action, Operation, Outcome, Result
from depot_runtime.handlers.job import Job, emit, log_failure
from depot_runtime.handlers.resource import explain


def handler(event: object, context: Any) -> dict[str, Any]:
    through = transaction.qualifier(context.invoked_function_arn)
    with Job(context) as job:
        try:
            request = transaction.parse(event)
            record = transaction.find(job.records(), request.dataset, through)
        except Exception as error:
            refusal = explain(error, transaction.WHERE)
            log("refused", level="WARN", reason=refusal.reason)
            return transaction.refusal(refusal)
        # Refreshes go first and together, so that a table is refreshed once and STATUS shows the outcome.
        refreshes = [action for action in request.actions if action.operation is Operation.REFRESH]
        results = _refresh(job, record, refreshes) if refreshes else []
        for action in request.actions:
            if action.operation is Operation.STATUS:
                results.append(_status(job, record, action, with_neighbours=through is None))
    return transaction.answer(results)


def _refresh(job: Job, record: Record, actions: Sequence[Action]) -> list[Result]:
    dataset, settings = record.declaration.dataset, record.declaration.snowflake
    wanted = [action.table for action in actions]
    done: dict[str | None, Result] = {}
    failure = DepotError(dataset.label, "the function ran out of time", fix="name the table in another request")
    try:
        if settings is None or settings.database_name is None:
            raise DepotError(dataset.label, "it has no linked database to refresh", fix="set linked_database=True")
        present = {table.name for table in Namespace(dataset.bucket_arn, dataset.namespace).tables()}
        named = [name for action in actions for name in ([action.table] if action.table else sorted(present))]
        wanted = list(dict.fromkeys(named))
        done = {name: transaction.unknown_table(record, name, present) for name in named if name not in present}
        if known := [name for name in wanted if name in present and name]:
            for result in refresh.tables(job.snowflake(), record, settings.database_name, known):
                done[result.table] = result
    except Exception as error:
        failure = explain(error, dataset.label)
    results = [done.get(name) or Result(Operation.REFRESH, name, Outcome.FAILED, failure) for name in wanted]
    failed = [result for result in results if result.outcome is Outcome.FAILED]
    for result in failed:
        log_failure(record, result.error or failure, table=result.table)
    emit(record, metrics.REFRESH_FAILURES, len(failed))
    return results


def _status(job: Job, record: Record, action: Action, *, with_neighbours: bool) -> Result:
    dataset, settings = record.declaration.dataset, record.declaration.snowflake
    try:
        if settings is None:
            raise DepotError(dataset.label, "it is not in Snowflake", fix="give its Environment a SnowflakeExecutor")
        if action.table is not None:
            present = {table.name for table in Namespace(dataset.bucket_arn, dataset.namespace).tables()}
            if action.table not in present:
                return transaction.unknown_table(record, action.table, present, Operation.STATUS)
        found = survey.dataset(job.snowflake(), record, settings, action.table)
        if with_neighbours:
            found["marked_objects"] = survey.marked_objects(job.snowflake(), record.stack)
    except Exception as error:
        log_failure(record, error)
        return Result(Operation.STATUS, action.table, Outcome.FAILED, explain(error, dataset.label))
    return Result(Operation.STATUS, action.table, snowflake=found)
