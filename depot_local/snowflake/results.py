"""The answer to a statement, and the filters that SHOW statements share."""

from dataclasses import dataclass

from depot_local.snowflake import errors
from depot_local.snowflake.grammar import like

MOST_ROWS = 10_000


@dataclass(frozen=True)
class Result:
    columns: list
    rows: list

    @classmethod
    def of(cls, columns, records):
        """`columns` are apart by spaces. What a record leaves out is NULL."""
        names = columns.split()
        return cls(names, [[record.get(name) for name in names] for record in records])


def status(text="Statement executed successfully."):
    return Result(["status"], [[text]])


def created(item):
    return status(f"{item.kind.capitalize()} {item.name} successfully created.")


def already_exists(name):
    return status(f"{name} already exists, statement succeeded.")


def dropped(name, *, existed):
    if existed:
        return status(f"{name} successfully dropped.")
    return status(f"Drop statement executed successfully ({name} already dropped).")


def common(item):
    """The columns that most listings have."""
    holders = dict(zip(("database_name", "schema_name"), item.path[:-1], strict=False))
    own = {"created_on": item.created_on, "name": item.name, "owner": item.owner, "comment": item.comment}
    return {**own, **holders, "owner_role_type": "ROLE"}


def read_like(cursor):
    return cursor.string() if cursor.take("LIKE") else "%"


def visible(session, items, pattern):
    return sorted((item for item in items if like(pattern, item.name) and session.sees(item)), key=lambda i: i.path)


@dataclass(frozen=True)
class Page:
    prefix: str
    limit: int | None
    start: str | None

    @classmethod
    def read(cls, cursor):
        """Reads `[ STARTS WITH '..' ] [ LIMIT n [ FROM '..' ] ]`, which ends the statement."""
        prefix = cursor.string() if cursor.take("STARTS WITH") else ""
        limit = cursor.number() if cursor.take("LIMIT") else None
        start = cursor.string() if limit is not None and cursor.take("FROM") else None
        cursor.end()
        if limit is not None and not 0 < limit <= MOST_ROWS:
            raise errors.invalid_value(limit, "LIMIT")
        return cls(prefix, limit, start)

    def cut(self, items):
        items = [i for i in items if i.name.startswith(self.prefix) and (self.start is None or i.name > self.start)]
        if self.limit is None and len(items) > MOST_ROWS:
            message = f"The result set size exceeded the max number of rows({MOST_ROWS}) supported for SHOW statements."
            raise errors.SqlError(90153, "22000", message)
        return items[: self.limit]
