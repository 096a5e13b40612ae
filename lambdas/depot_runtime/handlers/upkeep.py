"""The hourly job. It gives tables that engines made their tags, grants and cache settings, and counts stalled ones."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from depot_runtime.adapters import aws, s3tables, ssm
from depot_runtime.adapters.log import log
from depot_runtime.adapters.snowflake import read, refresh, share
from depot_runtime.core import metrics, state, tags
from depot_runtime.core.errors import DepotError
from depot_runtime.core.snowflake.freshness import AutoRefresh
from depot_runtime.core.state import Record
from depot_runtime.handlers.job import Job, emit, log_failure


class _Failures:
    def __init__(self, record: Record) -> None:
        self._record = record
        self.count = 0

    @contextmanager
    def carry_on(self, **fields: object) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.count += 1
            log_failure(self._record, error, **fields)


def handler(event: object, context: Any) -> None:
    with Job(context) as job:
        for listed in job.in_turn(job.records()):
            failures, dataset = _Failures(listed), listed.declaration.dataset
            with failures.carry_on():
                # Minutes may have passed since the listing, and a deploy may have changed or removed the dataset.
                record = ssm.read(Record, state.record_name(dataset.environment, dataset.dataset_id))
                if record is not None and record.stack_id == listed.stack_id:
                    _keep(job, record, failures)
            emit(listed, metrics.UPKEEP_FAILURES, min(failures.count, 1))


def _keep(job: Job, record: Record, failures: _Failures) -> None:
    dataset, settings = record.declaration.dataset, record.declaration.snowflake
    # Tags go first: they must not wait for a Snowflake that does not answer.
    with failures.carry_on():
        _tag(record, failures)
    if settings is None or settings.database_name is None:
        return
    session = job.snowflake()
    with failures.carry_on():
        share.present_tables(session, record.stack, dataset, settings)
    refresh.own_database(session, record, settings.database_name)
    rows = read.tables(session, settings.database_name, dataset.namespace)
    stalled = [name for name, row in rows.items() if AutoRefresh.parse(row["auto_refresh_status"]).stalled]
    if stalled:
        log("automatic refresh has stalled", level="WARN", dataset=dataset.alias, tables=stalled[:100])
    emit(record, metrics.STALLED_TABLES, len(stalled))


def _tag(record: Record, failures: _Failures) -> None:
    dataset = record.declaration.dataset
    tables = s3tables.Namespace(dataset.bucket_arn, dataset.namespace).tables()
    reserve = aws.seconds_left() / 4
    # In a new order each hour, so that a namespace too big for one run is covered by several.
    for table in random.sample(tables, len(tables)):
        if aws.seconds_left() <= reserve:
            raise DepotError(
                dataset.label, "the hourly job ran out of time", fix="spread the datasets over more stacks"
            )
        with failures.carry_on(table=table.name):
            have = s3tables.read_tags(table.arn)
            if have is not None and (change := tags.plan(record.declaration, have)):
                s3tables.change_tags(table.arn, change)
