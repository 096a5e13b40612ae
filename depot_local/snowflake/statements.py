"""Sends a statement to the function that knows its first words."""

from depot_local.snowflake import (
    databases,
    errors,
    grants,
    integrations,
    listings,
    masking,
    parameters,
    principals,
    queries,
    relations,
    schemas,
    tables,
    views,
    volumes,
)
from depot_local.snowflake.grammar import Cursor
from depot_local.snowflake.results import Handler, Result
from depot_local.snowflake.session import Session

_OBJECTS = (databases, integrations, masking, principals, relations, schemas, tables, views, volumes)
_HANDLERS: dict[str, Handler] = {
    phrase: handler
    for family in (*_OBJECTS, grants, listings, parameters, queries)
    for phrase, handler in family.STATEMENTS.items()
}
_LONGEST_FIRST = sorted(_HANDLERS, key=len, reverse=True)


def execute(session: Session, cursor: Cursor) -> Result:
    first = cursor.next.value
    phrase = cursor.take(*(phrase for phrase in _LONGEST_FIRST if phrase.startswith(first)))
    if phrase is None:
        words = " ".join(cursor.text.split()[:3])
        message = f"syntax error, or a statement that the local Snowflake does not model: '{words}'."
        raise errors.compilation(1003, "42000", message)
    with session.account.catalog.visit():
        return _HANDLERS[phrase](session, cursor)
