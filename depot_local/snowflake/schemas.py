"""Schemas, and the choice of a current database and schema."""

from functools import partial

from depot_local.snowflake import errors, masking, parameters, results
from depot_local.snowflake.grammar import Cursor
from depot_local.snowflake.listings import information_schema
from depot_local.snowflake.results import Handler, Page, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Database, Schema


def refuse_if_linked(database: Database, operation: str) -> None:
    """In a writable linked database, Snowflake would carry the operation out in the catalog."""
    if database.read_only:
        raise errors.unsupported(operation)
    if database.link:
        raise errors.not_modelled(f"{operation} in a linked database, where it would change the catalog too")


def create(session: Session, cursor: Cursor) -> Result:
    if_not_exists = bool(cursor.take("IF NOT EXISTS"))
    path = cursor.path()
    known = parameters.known(session.account)
    given = cursor.properties("SCHEMA", known | {"COMMENT": Cursor.string})
    cursor.end()
    holder, name = session.complete(path, 2)
    database = session.require(session.find(Database, (holder,)), "CREATE SCHEMA")
    refuse_if_linked(database, "CREATE SCHEMA")
    if name == "INFORMATION_SCHEMA":
        raise errors.exists(name)
    if not session.claim(database, Schema, name, if_not_exists=if_not_exists):
        return results.already_exists(name)
    schema = Schema(name=name, parent=database, owner=session.role, comment=given.pop("COMMENT", ""), parameters=given)
    schema.take_future_grants()
    database.schemas[name] = schema
    return results.created(schema)


def alter(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    path = cursor.path()
    change = parameters.read_change(session, cursor, "SCHEMA")
    if schema := session.find(Schema, path, optional=optional):
        session.require(schema, "OWNERSHIP")
        if schema.parent.link and not session.account.alters_linked_schemas:
            raise errors.unsupported("ALTER SCHEMA")
        change(schema)
    return results.status()


def drop(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    path = cursor.path()
    cursor.take("CASCADE", "RESTRICT")
    cursor.end()
    if schema := session.find(Schema, path, optional=optional):
        refuse_if_linked(session.require(schema, "OWNERSHIP").parent, "DROP SCHEMA")
        masking.require_unused(session.account, schema)
        del schema.parent.schemas[schema.name]
    return results.dropped(path[-1], schema)


def show(session: Session, cursor: Cursor) -> Result:
    pattern = results.read_like(cursor)
    path = cursor.path() if cursor.take("IN ACCOUNT", "IN DATABASE") == "IN DATABASE" else None
    page = Page.read(cursor, pattern)
    databases = [session.find(Database, path)] if path else session.account.databases.values()
    schemas = [schema for each in databases for schema in (*each.schemas.values(), information_schema(each))]
    records = [
        results.common(item) | {"is_default": "N", "is_current": "N", "options": "", "retention_time": "1"}
        for item in page.cut(session, schemas)
    ]
    columns = "created_on name is_default is_current database_name owner comment options retention_time owner_role_type"
    return Result.of(columns, records)


def use(session: Session, cursor: Cursor, kind: type[Database | Schema]) -> Result:
    path = cursor.path()
    cursor.end()
    item = session.require(session.find(kind, path), "USAGE")
    session.namespace = (*item.path, "PUBLIC") if "PUBLIC" in item.members(Schema) and kind is Database else item.path
    return results.status()


STATEMENTS: dict[str, Handler] = {
    "CREATE SCHEMA": create,
    "ALTER SCHEMA": alter,
    "COMMENT ON SCHEMA": partial(parameters.comment, kind=Schema),
    "DROP SCHEMA": drop,
    "SHOW SCHEMAS": show,
    "USE DATABASE": partial(use, kind=Database),
    "USE SCHEMA": partial(use, kind=Schema),
}
