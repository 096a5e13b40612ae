"""CREATE VIEW. A view is only text: its names are looked up again, with its owner's rights, at each query."""

from dataclasses import replace
from functools import partial

from depot_local.snowflake import errors, parameters, results
from depot_local.snowflake.grammar import Cursor
from depot_local.snowflake.relations import require_distinct
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import View

_MOST_BYTES = 1_000_000


def _read_column(cursor: Cursor) -> str:
    name = cursor.name()
    if cursor.sees("COMMENT"):
        raise errors.not_modelled("comments on the columns of a view")
    return name


def create(session: Session, cursor: Cursor, replacing: bool, secure: bool) -> Result:
    from depot_local.snowflake.engine import Engine

    if_not_exists = not replacing and bool(cursor.take("IF NOT EXISTS"))
    path = cursor.path()
    names = cursor.bracketed(_read_column) if cursor.sees("(") else None
    copy_grants = cursor.take("COPY GRANTS")
    comment = cursor.string() if cursor.take("COMMENT =") else ""
    cursor.expect("AS")
    query = cursor.rest()
    if len(query.encode()) > _MOST_BYTES:
        raise errors.compilation(2, "0A000", "The text of a view is limited to 1 MB.")
    schema, name = session.place(View, path)
    if not session.claim(schema, View, name, if_not_exists=if_not_exists, replace=replacing):
        return results.already_exists(name)
    with Engine(session, reads_rows=False) as engine:
        columns = engine.describe(query, replace(session, namespace=schema.path), named=names is None)
    if session.account.views_need_warehouse:
        session.require_warehouse()
    if names is not None:
        if len(names) != len(columns):
            raise errors.compilation(2026, "42601", "Invalid column definition list")
        columns = [replace(column, name=given) for column, given in zip(columns, names, strict=True)]
    require_distinct([column.name for column in columns])
    view = View(name=name, parent=schema, owner=session.role, comment=comment, columns=tuple(columns))
    view.secure, view.query, view.text = secure, query, cursor.text
    if copy_grants and name in schema.views:
        view.grants, view.user_grants = schema.views[name].grants, schema.views[name].user_grants
    else:
        view.take_future_grants()
    schema.views[name] = view
    return results.created(view)


STATEMENTS: dict[str, Handler] = {
    "CREATE VIEW": partial(create, replacing=False, secure=False),
    "CREATE SECURE VIEW": partial(create, replacing=False, secure=True),
    "CREATE OR REPLACE VIEW": partial(create, replacing=True, secure=False),
    "CREATE OR REPLACE SECURE VIEW": partial(create, replacing=True, secure=True),
    "COMMENT ON VIEW": partial(parameters.comment, kind=View),
}
