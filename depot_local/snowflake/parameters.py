"""SET, UNSET and SHOW PARAMETERS, at every level."""

from depot_local.snowflake import errors, results
from depot_local.snowflake.grammar import Cursor, between, like
from depot_local.snowflake.results import Result

CACHE = "ICEBERG_METADATA_CACHE_SECONDS"
_DEFAULTS = {"DATA_RETENTION_TIME_IN_DAYS": 1, CACHE: 300}
_READERS = {"DATA_RETENTION_TIME_IN_DAYS": between(0, 90), CACHE: between(-1, 86400)}
_ATTRIBUTES = {"COMMENT": "", "AUTO_REFRESH": False}
_SESSION = {
    "AUTOCOMMIT": Cursor.boolean,
    "QUERY_TAG": Cursor.string,
    "QUOTED_IDENTIFIERS_IGNORE_CASE": Cursor.boolean,
    "STATEMENT_TIMEOUT_IN_SECONDS": between(0, 604800),
}


def _known(account):
    return {name: reader for name, reader in _READERS.items() if account.preview or name != CACHE}


def effective(item, name):
    """A parameter's value and the level that it comes from. The most specific level wins."""
    for level in item.lineage:
        if name in level.parameters:
            return level.parameters[name], level.kind.split()[-1]
    return _DEFAULTS[name], ""


def read_change(session, cursor, kind):
    """Reads a SET or an UNSET to the statement's end, and returns a function that applies it to an object."""
    readers = _known(session.account)
    if kind != "ACCOUNT":
        readers["COMMENT"] = Cursor.string
    if kind == "TABLE":
        readers["AUTO_REFRESH"] = Cursor.boolean
    if cursor.expect("SET", "UNSET") == "SET":
        changes = cursor.changes(kind, readers)
    else:
        changes = dict.fromkeys(cursor.several(Cursor.word))
        cursor.end()
        for name in changes.keys() - readers.keys():
            raise errors.invalid_property(name, kind)

    def change(item):
        for name, value in changes.items():
            if name in _ATTRIBUTES:
                setattr(item, name.lower(), value or _ATTRIBUTES[name])
            elif value is None:
                item.parameters.pop(name, None)
            else:
                item.parameters[name] = value

    return change


def alter_account(session, cursor):
    if not session.account.preview and cursor.take(f"SET {CACHE}", f"UNSET {CACHE}"):
        raise errors.compilation(1006, "22023", f"invalid parameter '{CACHE}'")
    change = read_change(session, cursor, "ACCOUNT")
    if "ACCOUNTADMIN" not in session.roles:
        raise errors.denied("ACCOUNT", session.account.name)
    change(session.account)
    return results.status()


def alter_session(session, cursor):
    """None of these changes what the double does."""
    cursor.changes("SESSION", _SESSION)
    return results.status()


def show(session, cursor):
    pattern = results.read_like(cursor)
    kind = cursor.expect("SESSION", "ACCOUNT", "DATABASE", "SCHEMA", "TABLE") if cursor.take("IN", "FOR") else "SESSION"
    path = None if kind in ("SESSION", "ACCOUNT") else cursor.path()
    cursor.end()
    item = session.find(kind, path) if path else session.account
    # These are object parameters, which a session does not list.
    names = [] if kind == "SESSION" else [name for name in _known(session.account) if like(pattern, name)]
    rows = []
    for name in names:
        value, level = effective(item, name)
        rows.append([name, str(value), str(_DEFAULTS[name]), level, "", "NUMBER"])
    return Result(["key", "value", "default", "level", "description", "type"], rows)


STATEMENTS = {"ALTER ACCOUNT": alter_account, "ALTER SESSION SET": alter_session, "SHOW PARAMETERS": show}
