"""The one module that quotes SQL. Every name passed here is exactly as Snowflake stores it."""

import re

_PLAIN = re.compile(r"[A-Z_][A-Z0-9_$]*")


def identifier(name: str) -> str:
    """Always quoted, so that neither letter case nor a reserved word changes its meaning."""
    return '"' + name.replace('"', '""') + '"'


def qualified(*path: str) -> str:
    """A dotted name, such as a table's: `qualified(database, namespace, table)`."""
    return ".".join(map(identifier, path))


def literal(text: str) -> str:
    # Snowflake reads backslash escapes inside strings, so doubling quotes is not enough.
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def spelling(*path: str) -> str:
    """A name for where it travels as text, as in a login or a system function's argument: quoted only if need be."""
    return ".".join(part if _PLAIN.fullmatch(part) else identifier(part) for part in path)


def parts(dotted: str) -> list[str]:
    """Each part of a dotted name, as it is written."""
    return re.findall(r'"(?:[^"]|"")+"|[A-Za-z_][A-Za-z0-9_$]*', dotted)


def call(function: str, *arguments: str) -> str:
    """The statement that calls a system function with text arguments."""
    return f"SELECT SYSTEM${function}({', '.join(map(literal, arguments))})"


def stored(shown: str) -> str:
    """A name from the output of SHOW GRANTS, which quotes those that need it."""
    return shown[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', shown) else shown
