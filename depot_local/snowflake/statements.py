"""Sends a statement to the function that knows its first words. Each reads to the end before it changes anything."""

from depot_local.snowflake import databases, grants, integrations, parameters, principals, queries, tables

_FAMILIES = (databases, grants, integrations, parameters, principals, queries, tables)
_HANDLERS = {phrase: handler for family in _FAMILIES for phrase, handler in family.STATEMENTS.items()}
_LONGEST_FIRST = sorted(_HANDLERS, key=len, reverse=True)


def execute(session, cursor):
    return _HANDLERS[cursor.expect(*_LONGEST_FIRST)](session, cursor)
