"""Serves the requests that may hold a QUERY. It is a function of its own, so that no right to refresh can read rows.

Neither rows nor arguments may reach the log. Snowflake's messages can quote both, so a failure is logged by its code.
"""

import json
import math
from contextlib import closing
from typing import Any

from depot_adapters import catalogs, waiting
from depot_adapters.log import log
from depot_adapters.snowflake import read
from depot_adapters.snowflake.session import Session
from depot_core import names, repair
from depot_core.errors import Code, DepotError, shorten, suggest
from depot_core.snowflake import reading, sql, views
from depot_core.stored import requests
from depot_core.stored.records import Record
from depot_core.stored.requests import Operation, Outcome, Query, Request, Result
from depot_runtime.handlers import transaction
from depot_runtime.handlers.job import Job
from depot_runtime.handlers.resource import explain


def handler(event: object, context: Any) -> dict[str, Any]:
    return transaction.serve(event, context, _run)


def _run(job: Job, record: Record, request: Request) -> list[Result]:
    results, room, dataset = [], requests.MAX_BYTES, record.declaration.dataset
    for query in request.queries:
        found: dict[str, Any] = {"query": query.name, "columns": [], "rows": [], "cut": None}
        try:
            room = _read(job.snowflake(), record, query, found, room)
        except Exception as error:
            failure = explain(error, dataset.label)
            log("a query failed", level="ERROR", dataset=dataset.alias, query=query.name, code=failure.code.value)
            if failure.code is Code.OUT_OF_TIME:
                found["cut"], problem = "time", f'the query "{query.name}" took over {requests.MAX_SECONDS} seconds'
                failure = DepotError(
                    dataset.label, problem, fix="narrow it, or use a larger warehouse", code=failure.code
                )
            results.append(Result(Operation.QUERY, None, Outcome.FAILED, failure, reading=found))
        else:
            results.append(Result(Operation.QUERY, None, reading=found))
    return results


def _read(session: Session, record: Record, query: Query, found: dict[str, Any], room: int) -> int:
    """Fills `found`, and returns how many bytes the answer still has room for."""
    path = (_database(session, record, query.name), record.declaration.dataset.namespace, query.name)
    types = {name: row["type"] for name, row in read.columns(session, *path).items()}
    found["columns"] = [{"name": name, "type": kind} for name, kind in types.items()]
    statement, values = reading.select(sql.qualified(*path), types, query)
    seconds = max(math.floor(min(requests.MAX_SECONDS, waiting.seconds_left())), 1)
    room -= len(json.dumps(found))
    with closing(session.stream(statement, values, seconds)) as rows:
        for cells in rows:
            row = {name: reading.plain(cell, kind) for (name, kind), cell in zip(types.items(), cells, strict=True)}
            size = len(json.dumps(row)) + len(", ")
            if len(found["rows"]) == query.limit or size > room:
                found["cut"] = "rows" if len(found["rows"]) == query.limit else "bytes"
                break
            found["rows"].append(row)
            room -= size
    return room


def _database(session: Session, record: Record, name: str) -> str:
    """The database with the query's view. Raises unless Depot made that view for this dataset."""
    dataset, settings = record.declaration.dataset, record.declaration.snowflake
    known: list[str] = []
    if settings and (linked := settings.database_name):
        listing = read.databases(session, names.queries_database(linked))
        if own := views.find(record.stack, dataset, listing, [linked]):
            known = [view for view, digest in read.views(session, own.name, dataset.namespace).items() if digest]
            if name in known:
                return own.name
    if name in (catalogs.of(dataset).table_names() or ()):
        raise requests.not_a_query(record, name)
    fix = shorten(suggest(name, known), 300) if known else f"declare it. If it is, run `{repair.command([dataset])}`"
    raise DepotError(dataset.label, f'it has no query "{name}"', fix=fix, code=Code.NOT_FOUND)
