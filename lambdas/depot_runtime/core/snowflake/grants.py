"""What reader and writer roles hold in a linked database.

Writers cannot create tables: a table belongs to the role that made it, so Depot could neither grant nor refresh it.
"""

from collections.abc import Iterable, Mapping

from depot_runtime.core.snowflake.marker import Marker
from depot_runtime.core.snowflake.sql import identifier

READ = ("SELECT",)
WRITE = ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE")

Privileges = Mapping[str, tuple[str, ...]]
"""By role, its privileges on every table."""


def privileges(readers: Iterable[str], writers: Iterable[str]) -> Privileges:
    return dict.fromkeys(readers, READ) | dict.fromkeys(writers, WRITE)


def noted(marker: Marker) -> Privileges:
    return privileges(marker.readers, marker.writers)


def common(one: Privileges, other: Privileges) -> Privileges:
    return {role: min(held, other[role], key=len) for role, held in one.items() if role in other}


def grant(database: str, role: str, held: tuple[str, ...], *, future: bool = False) -> list[str]:
    return [f"GRANT {what} TO ROLE {identifier(role)}" for what in _targets(database, held, usage=True, future=future)]


def revoke(database: str, role: str, held: tuple[str, ...], kept: tuple[str, ...], *, future: bool) -> list[str]:
    """Takes back what is in `held` and not in `kept`. A role that keeps nothing loses the database too."""
    lost = tuple(privilege for privilege in held if privilege not in kept)
    targets = _targets(database, lost, usage=not kept, future=future) if lost else []
    return [f"REVOKE {what} FROM ROLE {identifier(role)}" for what in targets]


def _targets(database: str, on_tables: tuple[str, ...], *, usage: bool, future: bool) -> list[str]:
    name, scope = identifier(database), "FUTURE" if future else "ALL"
    targets = [f"USAGE ON DATABASE {name}"] if usage and not future else []
    if usage:
        targets.append(f"USAGE ON {scope} SCHEMAS IN DATABASE {name}")
    return [*targets, f"{', '.join(on_tables)} ON {scope} ICEBERG TABLES IN DATABASE {name}"]
