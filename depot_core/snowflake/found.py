"""The grants that Depot found on a database that it adopted. It never revokes them.

They are noted by role and then by object, in as few words as will do, because they travel in the database's comment.
"""

from collections.abc import Mapping, Sequence

from depot_core.stored.marker import Marker

Holdings = Mapping[str, tuple[str, ...]]
"""One role's privileges, by object."""

DATABASE, SCHEMA, FUTURE_SCHEMAS, FUTURE_TABLES = "database", "schema", "future schemas", "future tables"
OTHER_TABLES = "other tables"
"""Every table that has no entry of its own, also one that is made later."""


def of(marker: Marker | None, role: str) -> Holdings:
    return marker.found.grants.get(role, {}) if marker and marker.found else {}


def on(holdings: Holdings, what: str) -> tuple[str, ...]:
    """`what` is one of the names above, or such as "table orders"."""
    return holdings.get(what, holdings.get(OTHER_TABLES, ()) if what.startswith("table ") else ())


def note(held: Mapping[str, Mapping[str, Sequence[str]]], role: str) -> dict[str, tuple[str, ...]]:
    """`held` has, by object, each role's privileges."""
    own = {what: tuple(sorted(by_role.get(role, ()))) for what, by_role in held.items()}
    tables = {what: privileges for what, privileges in own.items() if what.startswith("table ")}
    everywhere = set.intersection(*map(set, tables.values())) if tables else set()
    usual = tuple(sorted(everywhere.union(own.get(FUTURE_TABLES, ()), own.pop(OTHER_TABLES, ()))))
    own[OTHER_TABLES] = usual
    return {what: privileges for what, privileges in own.items() if privileges != (usual if what in tables else ())}
