"""How a statement reaches a table or a view, and the statements that all of them share."""

from functools import partial

from depot_local.snowflake import datatypes, errors, linking, parameters, results
from depot_local.snowflake.grammar import Cursor, Path
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.schemas import refuse_if_linked
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Column, Database, PlainTable, Relation, Table, View

_DESCRIPTION = ["name", "type", "kind", "null?", "default", "primary key", "unique key", "check", "expression"]


def ignores_case(session: Session, database: Database) -> bool:
    sensitivity = database.link and database.link.options["CATALOG_CASE_SENSITIVITY"]
    return session.account.ignores_case and sensitivity == "CASE_INSENSITIVE"


def reach(session: Session, path: Path, *privileges: str, caller: Session | None = None) -> Relation:
    """Returns the table or view, if the role holds these privileges on it and USAGE on the way there.

    Inside a view, `session` has the role of the view's owner, and `caller` is the session that runs the query.
    """
    path = session.complete(path, 3)
    database = session.find(Database, path[:1])
    if path[1] == "INFORMATION_SCHEMA":
        raise errors.not_modelled("the views of INFORMATION_SCHEMA")
    if ignores_case(session, database):
        path = (path[0], path[1].lower(), path[2].lower())
    linking.discover_on_demand(caller or session, database, path[1], path[2])
    item = session.find(Relation, path)
    for holder in (database, item.parent):
        session.require(holder, "USAGE")
    for privilege in privileges:
        session.require(item, privilege)
    return item


def require_readable(session: Session, table: Table) -> None:
    """Checks the rest of the way, from Snowflake to the table's files."""
    if table.execution_state == linking.NOT_INITIALIZED:
        raise errors.not_vended(table.name)
    linking.latest(session.account, table)


def refresh_just_in_time(session: Session, table: Table) -> None:
    """With the preview, a read refreshes a table that was last checked longer ago than its cache setting allows."""
    account, (seconds, _) = session.account, parameters.effective(table, parameters.CACHE)
    if account.preview and 0 <= seconds <= account.now - table.checked_at:
        linking.refresh(account, table)


def describe(session: Session, cursor: Cursor) -> Result:
    path = cursor.path()
    cursor.take("TYPE = COLUMNS")
    cursor.end()
    item = reach(session, path, "SELECT")
    policies = {name: policy.full_name for name, policy in item.masks.items()}
    records = [
        {"name": column.name, "type": column.type, "kind": "COLUMN", "null?": "YN"[column.required]}
        | {"primary key": "N", "unique key": "N", "policy name": policies.get(column.name)}
        for column in item.columns
    ]
    titles = [*_DESCRIPTION, "comment", "policy name", "privacy domain"]
    return Result(titles, [[record.get(title) for title in titles] for record in records])


def require_distinct(names: list[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise errors.compilation(2025, "42S21", f"duplicate column name '{name}'")
        seen.add(name)


def create_plain_table(session: Session, cursor: Cursor) -> Result:
    if_not_exists = bool(cursor.take("IF NOT EXISTS"))
    path = cursor.path()
    if cursor.take("AS", "LIKE", "CLONE"):
        raise errors.not_modelled("a table that is made from a query or from another table")
    columns = cursor.bracketed(lambda each: Column(each.name(), datatypes.read(each), bool(each.take("NOT NULL"))))
    comment = cursor.string() if cursor.take("COMMENT =") else ""
    cursor.end()
    schema, name = session.place(PlainTable, path)
    require_distinct([column.name for column in columns])
    if not session.claim(schema, PlainTable, name, if_not_exists=if_not_exists):
        return results.already_exists(name)
    table = PlainTable(name=name, parent=schema, owner=session.role, comment=comment, columns=tuple(columns))
    table.take_future_grants()
    schema.plain_tables[name] = table
    return results.created(table)


def drop(session: Session, cursor: Cursor, kind: type[Relation]) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    path = cursor.path()
    cursor.end()
    if item := session.find(Relation, path, optional=True):
        if not isinstance(item, kind) or isinstance(item, View) != (kind is View):
            message = f"Object found is of type '{item.kind}', not specified type '{kind.kind}'."
            raise errors.compilation(2203, "42601", message)
        refuse_if_linked(session.require(item, "OWNERSHIP").parent.parent, "DROP TABLE")
        item.parent.remove(item.name)
    else:
        session.find(kind, path, optional=optional)
    return results.dropped(path[-1], item)


STATEMENTS: dict[str, Handler] = {
    "CREATE TABLE": create_plain_table,
    "DROP TABLE": partial(drop, kind=Relation),
    "DROP ICEBERG TABLE": partial(drop, kind=Table),
    "DROP VIEW": partial(drop, kind=View),
    **{f"{verb} {kind}": describe for verb in ("DESC", "DESCRIBE") for kind in ("TABLE", "ICEBERG TABLE", "VIEW")},
}
