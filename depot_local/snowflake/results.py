"""The answer to a statement, and the filters that SHOW statements share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from depot_local.snowflake import errors
from depot_local.snowflake.grammar import Cursor, like
from depot_local.snowflake.session import S, Session
from depot_local.snowflake.state import Securable

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Result:
    columns: list[str]
    rows: list[list[Any]]
    types: list[str] | None = None
    """As DESC TABLE writes them. If None, the values show the types."""
    inserted: int | None = None

    @classmethod
    def of(cls, columns: str, records: Iterable[Mapping[str, object]]) -> Self:
        """`columns` are separated by spaces. What a record leaves out is NULL."""
        names = columns.split()
        return cls(names, [[record.get(name) for name in names] for record in records])


Handler = Callable[[Session, Cursor], Result]
"""Runs a statement whose first words have been read. It reads to the end before it changes anything."""


def status(text: str = "Statement executed successfully.") -> Result:
    return Result(["status"], [[text]])


def created(item: Securable) -> Result:
    return status(f"{item.kind.capitalize()} {item.name} successfully created.")


def already_exists(name: str) -> Result:
    return status(f"{name} already exists, statement succeeded.")


def dropped(name: str, item: Securable | None) -> Result:
    if item:
        return status(f"{name} successfully dropped.")
    return status(f"Drop statement executed successfully ({name} already dropped).")


def common(item: Securable) -> dict[str, object]:
    """Returns the columns that most listings have."""
    holders = dict(zip(("database_name", "schema_name"), item.path[:-1], strict=False))
    own = {"created_on": item.created_on, "name": item.name, "owner": item.owner, "comment": item.comment}
    return {**own, **holders, "owner_role_type": "ROLE"}


def read_like(cursor: Cursor) -> str:
    return cursor.string() if cursor.take("LIKE") else "%"


@dataclass(frozen=True)
class Page:
    pattern: str
    prefix: str = ""
    limit: int | None = None
    start: str = ""

    @classmethod
    def read(cls, cursor: Cursor, pattern: str) -> Self:
        """Reads `[ STARTS WITH '..' ] [ LIMIT n [ FROM '..' ] ]`, which ends the statement."""
        prefix = cursor.string() if cursor.take("STARTS WITH") else ""
        limit = cursor.number() if cursor.take("LIMIT") else None
        start = cursor.string() if limit is not None and cursor.take("FROM") else ""
        cursor.end()
        if limit is not None and not 0 < limit <= MOST_ROWS:
            raise errors.invalid_value(limit, "LIMIT")
        return cls(pattern, prefix, limit, start)

    def cut(self, session: Session, items: Iterable[S]) -> list[S]:
        """Returns the items on this page that the role can see, in order."""
        named = (i for i in items if i.name > self.start and i.name.startswith(self.prefix))
        ordered = sorted((item for item in named if like(self.pattern, item.name)), key=lambda item: item.path)
        page = list(islice(filter(session.sees, ordered), self.limit))
        if len(page) > MOST_ROWS:
            message = f"The result set size exceeded the max number of rows({MOST_ROWS}) supported for SHOW statements."
            raise errors.SqlError(90153, "22000", message)
        return page
