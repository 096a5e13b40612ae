"""SHOW for the objects that schemas hold."""

from collections.abc import Callable
from functools import partial

from depot_local.snowflake import results
from depot_local.snowflake.grammar import Cursor
from depot_local.snowflake.results import Handler, Page, Result
from depot_local.snowflake.session import S, Session
from depot_local.snowflake.state import Database, MaskingPolicy, Relation, Schema, Table, View


def information_schema(database: Database) -> Schema:
    """Every database has this schema, and whoever sees the database sees it. Its views are listed, but not readable."""
    schema = Schema(name="INFORMATION_SCHEMA", parent=database, owner="PUBLIC")
    for name in ("COLUMNS", "SCHEMATA", "TABLES", "VIEWS"):
        schema.views[name] = View(name=name, parent=schema, columns=(), grants={("SELECT", "PUBLIC")})
    return schema


def listed(session: Session, cursor: Cursor, kind: type[S]) -> list[S]:
    """Reads the rest of a SHOW statement, and returns the objects that it lists."""
    pattern = results.read_like(cursor)
    scope, path = None, session.namespace
    if cursor.take("IN"):
        scope = cursor.take("ACCOUNT", "DATABASE", "SCHEMA")
        path = () if scope == "ACCOUNT" else cursor.path()
    page = Page.read(cursor, pattern)
    if scope == "SCHEMA" or (scope is None and len(path) > 1):
        schemas = [session.find(Schema, path)]
    else:
        databases = [session.find(Database, path)] if path else session.account.databases.values()
        schemas = [schema for each in databases for schema in (*each.schemas.values(), information_schema(each))]
    return page.cut(session, (item for schema in schemas for item in schema.contents if isinstance(item, kind)))


def _view(session: Session, view: View) -> dict[str, object]:
    hidden = view.secure and not session.holds("OWNERSHIP", view)
    fixed = {"reserved": "", "kind": "VIEW", "is_materialized": "false", "change_tracking": "OFF"}
    return {**fixed, "text": "" if hidden else view.text, "is_secure": str(view.secure).lower()}


def _relation(session: Session, item: Relation) -> dict[str, object]:
    return {"kind": "VIEW" if isinstance(item, View) else "TABLE", "is_iceberg": "NY"[isinstance(item, Table)]}


def _policy(session: Session, policy: MaskingPolicy) -> dict[str, object]:
    return {"kind": "MASKING_POLICY", "options": ""}


def _show(
    kind: type[S], more: str, details: Callable[[Session, S], dict[str, object]], session: Session, cursor: Cursor
) -> Result:
    records = (results.common(item) | details(session, item) for item in listed(session, cursor, kind))
    return Result.of(f"created_on name database_name schema_name kind owner comment owner_role_type {more}", records)


show_objects = partial(_show, Relation, "is_iceberg", _relation)


def show_tables(session: Session, cursor: Cursor) -> Result:
    objects = show_objects(session, cursor)
    return Result(objects.columns, [row for row in objects.rows if row[objects.columns.index("kind")] == "TABLE"])


STATEMENTS: dict[str, Handler] = {
    "SHOW OBJECTS": show_objects,
    "SHOW TABLES": show_tables,
    "SHOW VIEWS": partial(_show, View, "reserved text is_secure is_materialized change_tracking", _view),
    "SHOW MASKING POLICIES": partial(_show, MaskingPolicy, "options", _policy),
}
