"""SELECT and INSERT. The query engine is slow to import, so it is imported only for a statement that needs it."""

from collections.abc import Callable
from functools import partial

from depot_local.snowflake import errors, functions, linking, relations, results
from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.grammar import Cursor, display
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Table


def select(session: Session, cursor: Cursor) -> Result:
    """Answers a list of literals and of Snowflake's own functions, and gives any other query to the engine."""
    try:
        items = cursor.several(_read_item)
        cursor.end()
    except SqlError:
        return query(session, cursor)
    return Result([title for title, _ in items], [[evaluate(session) for _, evaluate in items]])


def query(session: Session, cursor: Cursor) -> Result:
    from depot_local.snowflake.engine import Engine

    with Engine(session) as engine:
        return engine.select(cursor.text)


def _literal(cursor: Cursor) -> int | str:
    return cursor.number() if cursor.next.kind == "number" else cursor.string()


def _read_item(cursor: Cursor) -> tuple[str, Callable[[Session], object]]:
    if cursor.next.kind != "word":
        value = _literal(cursor)
        return cursor.name() if cursor.take("AS") else repr(value).upper(), lambda session: value
    name = cursor.expect(*functions.FUNCTIONS)
    arguments = [] if cursor.take("( )") else cursor.bracketed(_literal)
    title = cursor.name() if cursor.take("AS") else f"{name}({', '.join(map(repr, arguments))})".upper()
    return title, lambda session: functions.call(session, name, arguments)


def insert(session: Session, cursor: Cursor) -> Result:
    from depot_local.snowflake.engine import Engine

    path = cursor.path()
    listed = cursor.sees("(") and not cursor.sees("( SELECT") and not cursor.sees("( WITH")
    names = cursor.bracketed(Cursor.name) if listed else None
    source = f"SELECT * FROM {cursor.rest()}" if cursor.sees("VALUES") else cursor.rest()
    table = _writable(session, relations.reach(session, path, "INSERT"))
    columns = [column.name for column in table.columns]
    if names and relations.ignores_case(session, table.parent.parent):
        names = [name if name in columns else name.lower() for name in names]
    relations.require_distinct(names or [])
    for name in set(names or []) - set(columns):
        raise errors.invalid_identifier(display(name))
    with Engine(session) as engine:
        rows = engine.rows_for(table, names or columns, source)
    for column in table.columns:
        if column.required and any(row[column.name] is None for row in rows):
            raise SqlError(100072, "22000", f"NULL result in a non-nullable column {display(column.name)}")
    if rows:
        linking.require_writable(session.account, table)
        session.account.catalog.append(table.integration, table.namespace, table.remote_name, rows)
        linking.refresh(session.account, table)
    return Result(["number of rows inserted"], [[len(rows)]], inserted=len(rows))


def _writable(session: Session, table: object) -> Table:
    """Checks that the session can write to the table, and refreshes it, as every write does."""
    if not isinstance(table, Table):
        raise errors.not_modelled("INSERT into anything but an Iceberg table")
    if table.parent.parent.read_only:
        raise errors.unsupported("INSERT")
    if session.parameters.get("AUTOCOMMIT") is False:
        raise SqlError(2, "0A000", "A table in an external catalog can be written only with AUTOCOMMIT on.")
    session.require_warehouse()
    relations.require_readable(session, table)
    linking.refresh(session.account, table)
    return table


def end_transaction(session: Session, cursor: Cursor) -> Result:
    """The connector sends COMMIT and ROLLBACK by itself. Every statement here has committed already."""
    cursor.end()
    return results.status()


def _refuse(what: str, session: Session, cursor: Cursor) -> Result:
    raise errors.not_modelled(f"{what}. Its only write is INSERT INTO, which commits at once")


_OTHER_WRITES = ("UPDATE", "DELETE", "MERGE", "TRUNCATE", "COPY INTO", "BEGIN", "START TRANSACTION")

STATEMENTS: dict[str, Handler] = {
    "SELECT": select,
    "WITH": query,
    "(": query,
    "INSERT INTO": insert,
    "COMMIT": end_transaction,
    "ROLLBACK": end_transaction,
    **{what: partial(_refuse, what) for what in (*_OTHER_WRITES, "INSERT OVERWRITE", "INSERT ALL", "INSERT FIRST")},
}
