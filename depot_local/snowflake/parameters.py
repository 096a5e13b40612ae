"""Parameters and comments: SET, UNSET and SHOW PARAMETERS, at every level."""

from collections.abc import Callable
from typing import Any

from depot_local.snowflake import errors, results
from depot_local.snowflake.grammar import Cursor, Reader, between, like
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.session import TIMEOUT, Session
from depot_local.snowflake.state import Account, Database, Relation, Schema, Securable

CACHE = "ICEBERG_METADATA_CACHE_SECONDS"
PREFIX = "BASE_LOCATION_PREFIX"
_DEFAULTS = {"DATA_RETENTION_TIME_IN_DAYS": 1, CACHE: 300, PREFIX: ""}
_READERS = {"DATA_RETENTION_TIME_IN_DAYS": between(0, 90), CACHE: between(-1, 86400)}
_ATTRIBUTES = {"COMMENT": "", "AUTO_REFRESH": False}
_LEVELS: dict[str, type[Securable]] = {"DATABASE": Database, "SCHEMA": Schema, "TABLE": Relation}
_SESSION: dict[str, Reader] = {
    "AUTOCOMMIT": Cursor.boolean,
    "QUERY_TAG": Cursor.string,
    "QUOTED_IDENTIFIERS_IGNORE_CASE": Cursor.boolean,
    TIMEOUT: between(0, 604800),
}


def known(account: Account) -> dict[str, Reader]:
    return {name: reader for name, reader in _READERS.items() if account.preview or name != CACHE}


def effective(item: Securable, name: str) -> tuple[Any, str]:
    """Returns a parameter's value and the level that it comes from. The most specific level wins."""
    for level in item.lineage:
        if name in level.parameters:
            return level.parameters[name], level.kind.split()[-1]
    return _DEFAULTS[name], ""


def read_change(session: Session, cursor: Cursor, kind: str) -> Callable[[Securable], None]:
    """Reads a SET or an UNSET to the statement's end, and returns a function that applies it to an object."""
    readers = known(session.account)
    if kind != "ACCOUNT":
        readers["COMMENT"] = Cursor.string
    if kind == "DATABASE":
        readers[PREFIX] = Cursor.string
    if kind == "TABLE":
        readers["AUTO_REFRESH"] = Cursor.boolean
    changes: dict[str, Any]
    if cursor.expect("SET", "UNSET") == "SET":
        changes = cursor.changes(kind, readers)
    else:
        changes = dict.fromkeys(cursor.several(Cursor.word))
        cursor.end()
        for name in changes.keys() - readers.keys():
            raise errors.invalid_property(name, kind)

    def change(item: Securable) -> None:
        for name, value in changes.items():
            if name in _ATTRIBUTES:
                setattr(item, name.lower(), value or _ATTRIBUTES[name])
            elif value is None:
                item.parameters.pop(name, None)
            else:
                item.parameters[name] = value

    return change


def comment(session: Session, cursor: Cursor, kind: type[Securable]) -> Result:
    path = cursor.path()
    cursor.expect("IS")
    text = cursor.string()
    cursor.end()
    session.require(session.find(kind, path), "OWNERSHIP").comment = text
    return results.status()


def alter_account(session: Session, cursor: Cursor) -> Result:
    if not session.account.preview and cursor.take(f"SET {CACHE}", f"UNSET {CACHE}"):
        raise errors.compilation(1006, "22023", f"invalid parameter '{CACHE}'")
    change = read_change(session, cursor, "ACCOUNT")
    if "ACCOUNTADMIN" not in session.roles:
        raise errors.denied("ACCOUNT", session.account.name)
    change(session.account)
    return results.status()


def alter_session(session: Session, cursor: Cursor) -> Result:
    changes = cursor.changes("SESSION", _SESSION)
    if changes.get("QUOTED_IDENTIFIERS_IGNORE_CASE"):
        raise errors.not_modelled("QUOTED_IDENTIFIERS_IGNORE_CASE = TRUE")
    session.parameters |= changes
    return results.status()


def show(session: Session, cursor: Cursor) -> Result:
    pattern = results.read_like(cursor)
    scope = cursor.expect("SESSION", "ACCOUNT", *_LEVELS) if cursor.take("IN", "FOR") else "SESSION"
    path = cursor.path() if scope in _LEVELS else None
    cursor.end()
    item = session.find(_LEVELS[scope], path) if path else session.account
    # These are object parameters, which a session does not list.
    names = [] if scope == "SESSION" else [name for name in (*known(session.account), PREFIX) if like(pattern, name)]
    rows = []
    for name in names:
        value, level = effective(item, name)
        rows.append([name, str(value), str(_DEFAULTS[name]), level, "", "STRING" if name == PREFIX else "NUMBER"])
    return Result(["key", "value", "default", "level", "description", "type"], rows)


STATEMENTS: dict[str, Handler] = {
    "ALTER ACCOUNT": alter_account,
    "ALTER SESSION SET": alter_session,
    "SHOW PARAMETERS": show,
}
