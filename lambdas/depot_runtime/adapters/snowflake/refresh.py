"""Makes a linked database's tables read their latest commit."""

from collections.abc import Iterable, Iterator
from functools import cache

from depot_runtime.adapters import aws
from depot_runtime.adapters.snowflake import read
from depot_runtime.adapters.snowflake.session import Session, SnowflakeError, StatementFailed
from depot_runtime.core.errors import DepotError
from depot_runtime.core.snowflake import refusals, sql, statements
from depot_runtime.core.snowflake.marker import Owner
from depot_runtime.core.snowflake.model import own_databases
from depot_runtime.core.state import Record
from depot_runtime.core.transaction import Operation, Outcome, Result


def own_database(session: Session, record: Record, name: str) -> None:
    """Raises unless the database is this dataset's: a name in a record does not make it so."""
    dataset = record.declaration.dataset
    if not own_databases(read.databases(session, name), Owner.of(record.stack, dataset)):
        raise refusals.database_gone(dataset, name)


def tables(session: Session, record: Record, database: str, names: Iterable[str]) -> Iterator[Result]:
    """Carries on past a table that fails, and stops at the deadline."""
    dataset = record.declaration.dataset
    own_database(session, record, database)
    discovered = cache(lambda: read.tables(session, database, dataset.namespace))

    def refresh(table: str) -> Result:
        try:
            session.query(f"ALTER ICEBERG TABLE {sql.qualified(database, dataset.namespace, table)} REFRESH")
        except StatementFailed as error:
            # A missing integration gives the same code as a missing table.
            if not error.missing or table in discovered():
                raise
            resume = statements.alter_database(database, "RESUME DISCOVERY")
            fix = f"query it once in Snowflake, which finds it at its latest commit; or run {resume}"
            problem = f'Snowflake has not discovered the table "{table}" yet'
            return Result(Operation.REFRESH, table, Outcome.NOT_DISCOVERED, DepotError(dataset.label, problem, fix=fix))
        return Result(Operation.REFRESH, table)

    for name in names:
        if aws.seconds_left() <= 0:
            return
        try:
            yield refresh(name)
        except SnowflakeError as error:
            yield Result(Operation.REFRESH, name, Outcome.FAILED, error)
