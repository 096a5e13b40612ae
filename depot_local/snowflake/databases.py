"""Linked and ordinary databases."""

from collections.abc import Callable
from functools import partial

from depot_local.snowflake import clock, errors, linking, masking, parameters, results
from depot_local.snowflake.grammar import Cursor, Reader, between, group, one_of
from depot_local.snowflake.results import Handler, Page, Result
from depot_local.snowflake.session import Session
from depot_local.snowflake.state import Account, Database, Integration, Link, Schema, Volume

_LISTS = ("ALLOWED_NAMESPACES", "BLOCKED_NAMESPACES")
_ALTERABLE = {"SYNC_INTERVAL_SECONDS": between(30, 86400), "ALLOWED_WRITE_OPERATIONS": one_of("NONE", "ALL")}
_LINK: dict[str, Reader] = {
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
_PROPERTIES: dict[str, Reader] = {
    "LINKED_CATALOG": group("DATABASE", _LINK, required=["CATALOG"]),
    "CATALOG_CASE_SENSITIVITY": one_of("CASE_SENSITIVE", "CASE_INSENSITIVE"),
    "EXTERNAL_VOLUME": Cursor.name_or_string,
    "COMMENT": Cursor.string,
}


def create(session: Session, cursor: Cursor, replace: bool = False) -> Result:
    if_not_exists = not replace and bool(cursor.take("IF NOT EXISTS"))
    name = cursor.name()
    known = parameters.known(session.account)
    given = cursor.properties("DATABASE", _PROPERTIES | known)
    cursor.end()
    account = session.require(session.account, "CREATE DATABASE")
    if not session.claim(account, Database, name, if_not_exists=if_not_exists, replace=replace):
        return results.already_exists(name)
    if name in account.databases:
        masking.require_unused(account, account.databases[name])
    database = Database(name=name, parent=account, owner=session.role, comment=given.get("COMMENT", ""))
    database.parameters = {key: given[key] for key in known if key in given}
    if options := given.get("LINKED_CATALOG"):
        integration = session.require(session.find(Integration, (options["CATALOG"],)), "USAGE")
        linking.require_enabled(integration)
        sensitivity = {"CATALOG_CASE_SENSITIVITY": given.get("CATALOG_CASE_SENSITIVITY", "CASE_INSENSITIVE")}
        options = _LINK_DEFAULTS | options | sensitivity
        database.link = Link(integration=integration, options=options, synced_at=account.now)
        if "EXTERNAL_VOLUME" in given:
            database.link.volume = session.require(session.find(Volume, (given["EXTERNAL_VOLUME"],)), "USAGE")
        clock.schedule(account, database.link)
    elif "EXTERNAL_VOLUME" in given:
        raise errors.not_modelled("an external volume on a database that is not linked")
    else:
        database.schemas["PUBLIC"] = Schema(name="PUBLIC", parent=database, owner=session.role)
    account.databases[name] = database
    return results.created(database)


def alter(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    change: Callable[[Database], None]
    if cursor.take("RENAME TO"):
        change = partial(_rename, session, cursor.name())
    elif cursor.take("UPDATE LINKED_CATALOG"):
        change = _read_link_update(session.account, cursor)
    elif verb := cursor.take("SUSPEND DISCOVERY", "RESUME DISCOVERY"):
        change = partial(_switch_discovery, session.account, verb == "SUSPEND DISCOVERY")
    else:
        change = parameters.read_change(session, cursor, "DATABASE")
    cursor.end()
    if database := session.find(Database, (name,), optional=optional):
        change(session.require(database, "OWNERSHIP"))
    return results.status()


def link_of(database: Database) -> Link:
    if database.link is None:
        raise errors.compilation(2043, "02000", f"Database '{database.name}' is not a catalog-linked database.")
    return database.link


def _rename(session: Session, name: str, database: Database) -> None:
    account = session.require(session.account, "CREATE DATABASE")
    session.claim(account, Database, name)
    account.databases[name] = account.databases.pop(database.name)
    database.name = name


def _switch_discovery(account: Account, suspended: bool, database: Database) -> None:
    link = link_of(database)
    link.suspended = suspended
    clock.schedule(account, link)


def _read_link_update(account: Account, cursor: Cursor) -> Callable[[Database], None]:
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

    def change(database: Database) -> None:
        link = link_of(database)
        kept = [] if verb == "UNSET" else [name for name in link.options[key] if name not in names]
        link.options[key] = kept + names if verb == "ADD" else kept
        clock.schedule(account, link)

    return change


def drop(session: Session, cursor: Cursor) -> Result:
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    # RESTRICT stops a drop only when foreign keys point into the database. It does not protect tables or views.
    cursor.take("CASCADE", "RESTRICT")
    cursor.end()
    if database := session.find(Database, (name,), optional=optional):
        masking.require_unused(session.account, session.require(database, "OWNERSHIP"))
        del session.account.databases[name]
    return results.dropped(name, database)


def show(session: Session, cursor: Cursor) -> Result:
    page = Page.read(cursor, results.read_like(cursor))
    records = [
        results.common(item)
        | {"is_default": "N", "is_current": "N", "origin": "", "options": "", "retention_time": "1"}
        | {"kind": "CATALOG-LINKED DATABASE" if item.link else "STANDARD"}
        for item in page.cut(session, session.account.databases.values())
    ]
    columns = "created_on name is_default is_current origin owner comment options retention_time kind owner_role_type"
    return Result.of(columns, records)


STATEMENTS: dict[str, Handler] = {
    "CREATE DATABASE": create,
    "CREATE OR REPLACE DATABASE": partial(create, replace=True),
    "ALTER DATABASE": alter,
    "COMMENT ON DATABASE": partial(parameters.comment, kind=Database),
    "DROP DATABASE": drop,
    "SHOW DATABASES": show,
}
