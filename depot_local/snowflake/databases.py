"""Linked and ordinary databases, and their schemas."""

from functools import partial

from depot_local.snowflake import errors, linking, parameters, results, state
from depot_local.snowflake.grammar import Cursor, between, group, one_of
from depot_local.snowflake.results import Page, Result

_LISTS = ("ALLOWED_NAMESPACES", "BLOCKED_NAMESPACES")
_ALTERABLE = {"SYNC_INTERVAL_SECONDS": between(30, 86400), "ALLOWED_WRITE_OPERATIONS": one_of("NONE", "ALL")}
_LINK = {
    "CATALOG": Cursor.name_or_string,
    **dict.fromkeys(_LISTS, Cursor.strings),
    "NAMESPACE_MODE": one_of("IGNORE_NESTED_NAMESPACE", "FLATTEN_NESTED_NAMESPACE"),
    "NAMESPACE_FLATTEN_DELIMITER": Cursor.string,
    **_ALTERABLE,
}
_LINK_DEFAULTS = {
    **dict.fromkeys(_LISTS, ()),
    "NAMESPACE_MODE": "IGNORE_NESTED_NAMESPACE",
    "NAMESPACE_FLATTEN_DELIMITER": None,
    "SYNC_INTERVAL_SECONDS": 30,
    "ALLOWED_WRITE_OPERATIONS": "ALL",
}
_PROPERTIES = {
    "LINKED_CATALOG": group("DATABASE", _LINK, required=["CATALOG"]),
    "CATALOG_CASE_SENSITIVITY": one_of("CASE_SENSITIVE", "CASE_INSENSITIVE"),
    "COMMENT": Cursor.string,
}


def create(session, cursor, replace=False):
    if_not_exists = not replace and cursor.take("IF NOT EXISTS")
    name = cursor.name()
    given = cursor.properties("DATABASE", _PROPERTIES)
    cursor.end()
    account = session.require(session.account, "CREATE DATABASE")
    if not session.claim(account.databases, name, if_not_exists=if_not_exists, replace=replace):
        return results.already_exists(name)
    database = state.Database(name=name, parent=account, owner=session.role, comment=given.get("COMMENT", ""))
    if options := given.get("LINKED_CATALOG"):
        integration = session.require(session.find("INTEGRATION", [options["CATALOG"]]), "USAGE")
        linking.require_enabled(integration)
        sensitivity = {"CATALOG_CASE_SENSITIVITY": given.get("CATALOG_CASE_SENSITIVITY", "CASE_INSENSITIVE")}
        database.link = state.Link(integration=integration, options=_LINK_DEFAULTS | options | sensitivity)
        linking.schedule(account, database.link)
    else:
        database.schemas["PUBLIC"] = state.Schema(name="PUBLIC", parent=database, owner=session.role)
    account.databases[name] = database
    return results.created(database)


def alter(session, cursor):
    optional = cursor.take("IF EXISTS")
    name = cursor.name()
    if cursor.take("RENAME TO"):
        change = partial(_rename, session, cursor.name())
    elif cursor.take("UPDATE LINKED_CATALOG"):
        change = _read_link_update(cursor)
    elif verb := cursor.take("SUSPEND DISCOVERY", "RESUME DISCOVERY"):
        change = partial(_switch_discovery, verb == "SUSPEND DISCOVERY")
    else:
        change = parameters.read_change(session, cursor, "DATABASE")
    cursor.end()
    if database := session.find("DATABASE", [name], optional=optional):
        change(session.require(database, "OWNERSHIP"))
    return results.status()


def link_of(database):
    if database.link is None:
        raise errors.compilation(2043, "02000", f"Database '{database.name}' is not a catalog-linked database.")
    return database.link


def _rename(session, name, database):
    siblings = session.require(session.account, "CREATE DATABASE").databases
    session.claim(siblings, name)
    siblings[name] = siblings.pop(database.name)
    database.name = name


def _switch_discovery(suspended, database):
    link = link_of(database)
    link.suspended = suspended
    linking.schedule(database.parent, link)


def _read_link_update(cursor):
    verb = cursor.expect("SET", "ADD", "REMOVE", "UNSET")
    if verb == "SET":
        changes = cursor.changes("DATABASE", _ALTERABLE)
        if len(changes) > 1:
            raise errors.syntax(list(changes)[1], -1)
        return lambda database: link_of(database).options.update(changes)
    names = [] if verb == "UNSET" else cursor.strings()
    if names:
        cursor.expect("TO" if verb == "ADD" else "FROM")
    key = cursor.expect(*_LISTS)

    def change(database):
        link = link_of(database)
        kept = [] if verb == "UNSET" else [name for name in link.options[key] if name not in names]
        link.options[key] = kept + names if verb == "ADD" else kept
        linking.schedule(database.parent, link)

    return change


def comment(session, cursor):
    name = cursor.name()
    cursor.expect("IS")
    text = cursor.string()
    cursor.end()
    session.require(session.find("DATABASE", [name]), "OWNERSHIP").comment = text
    return results.status()


def drop(session, cursor):
    optional = cursor.take("IF EXISTS")
    name = cursor.name()
    cursor.take("CASCADE", "RESTRICT")
    cursor.end()
    if database := session.find("DATABASE", [name], optional=optional):
        session.require(database, "OWNERSHIP")
        del session.account.databases[name]
    return results.dropped(name, existed=database)


def show(session, cursor):
    pattern = results.read_like(cursor)
    records = [
        results.common(item)
        | {"is_default": "N", "is_current": "N", "origin": "", "options": "", "retention_time": "1"}
        | {"kind": "CATALOG-LINKED DATABASE" if item.link else "STANDARD"}
        for item in Page.read(cursor).cut(results.visible(session, session.account.databases.values(), pattern))
    ]
    columns = "created_on name is_default is_current origin owner comment options retention_time kind owner_role_type"
    return Result.of(columns, records)


def alter_schema(session, cursor):
    optional = cursor.take("IF EXISTS")
    path = cursor.path()
    change = parameters.read_change(session, cursor, "SCHEMA")
    if schema := session.find("SCHEMA", path, optional=optional):
        change(session.require(schema, "OWNERSHIP"))
    return results.status()


def show_schemas(session, cursor):
    pattern = results.read_like(cursor)
    path = cursor.path() if cursor.take("IN ACCOUNT", "IN DATABASE") == "IN DATABASE" else None
    page = Page.read(cursor)
    databases = [session.find("DATABASE", path)] if path else session.account.databases.values()
    schemas = [schema for database in databases for schema in database.schemas.values()]
    # Every database has this one, and whoever sees the database sees it.
    schemas += [state.Schema(name="INFORMATION_SCHEMA", parent=item, owner="PUBLIC") for item in databases]
    records = [
        results.common(item) | {"is_default": "N", "is_current": "N", "options": "", "retention_time": "1"}
        for item in page.cut(results.visible(session, schemas, pattern))
    ]
    columns = "created_on name is_default is_current database_name owner comment options retention_time owner_role_type"
    return Result.of(columns, records)


STATEMENTS = {
    "CREATE DATABASE": create,
    "CREATE OR REPLACE DATABASE": partial(create, replace=True),
    "ALTER DATABASE": alter,
    "COMMENT ON DATABASE": comment,
    "DROP DATABASE": drop,
    "SHOW DATABASES": show,
    "ALTER SCHEMA": alter_schema,
    "SHOW SCHEMAS": show_schemas,
}
