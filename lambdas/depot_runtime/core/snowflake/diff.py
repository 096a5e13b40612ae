"""How an object that exists differs from the wanted one. Markers are not compared here."""

from collections.abc import Iterator
from dataclasses import dataclass

from depot_runtime.core.snowflake import statements
from depot_runtime.core.snowflake.model import Database, Integration
from depot_runtime.core.snowflake.sql import literal


@dataclass(frozen=True)
class Difference:
    problem: str
    """In words, such as "REFRESH_INTERVAL_SECONDS is 30, not 3600"."""
    mend: str | None
    """The statement that mends it. None if ALTER cannot."""
    lossless: bool = True
    """False if `mend` could remove something, so that a person has to run it."""


def integration(want: Integration, have: Integration) -> list[Difference]:
    found = [
        Difference(f"{key} is {have.fixed.get(key) or 'unset'}, not {value}", None)
        for key, value in want.fixed.items()
        # Not every account is known to show the external id that was chosen.
        if have.fixed.get(key, value if key == "SIGV4_EXTERNAL_ID" else None) != value
    ]
    if (seconds := want.refresh_interval_seconds) != have.refresh_interval_seconds:
        mend = statements.alter_integration(have.name, f"REFRESH_INTERVAL_SECONDS = {seconds}")
        found.append(Difference(f"REFRESH_INTERVAL_SECONDS is {have.refresh_interval_seconds}, not {seconds}", mend))
    if not have.enabled:
        found.append(Difference("it is disabled", statements.alter_integration(have.name, "ENABLED = TRUE")))
    return found


def database(want: Database, have: Database) -> list[Difference]:
    """The statements are to be run in order: a rename comes last."""
    return list(_database(want, have))


def _database(want: Database, have: Database) -> Iterator[Difference]:
    def link(problem: str, action: str, *, lossless: bool = True) -> Difference:
        return Difference(problem, statements.update_link(have.name, action), lossless)

    if have.integration != want.integration:
        yield Difference(f"it is linked to {have.integration}, not {want.integration}", None)
    if have.writable != want.writable:
        yield link(f"it is {'writable' if have.writable else 'read-only'}", f"SET {statements.writes(want.writable)}")
    if (seconds := want.sync_interval_seconds) != have.sync_interval_seconds:
        problem = f"SYNC_INTERVAL_SECONDS is {have.sync_interval_seconds}, not {seconds}"
        yield link(problem, f"SET SYNC_INTERVAL_SECONDS = {seconds}")
    for name in want.allowed_namespaces:
        if name not in have.allowed_namespaces:
            yield link(f"ALLOWED_NAMESPACES lacks {name}", f"ADD ({literal(name)}) TO ALLOWED_NAMESPACES")
        if name in have.blocked_namespaces:
            yield link(f"BLOCKED_NAMESPACES holds {name}", f"REMOVE ({literal(name)}) FROM BLOCKED_NAMESPACES")
    if others := [name for name in have.allowed_namespaces if name not in want.allowed_namespaces]:
        action = f"REMOVE ({', '.join(map(literal, others))}) FROM ALLOWED_NAMESPACES"
        yield link(f"ALLOWED_NAMESPACES also holds {', '.join(others)}", action, lossless=False)
    if have.suspended:
        yield Difference("discovery is suspended", statements.alter_database(have.name, "RESUME DISCOVERY"))
    if have.name != want.name:
        yield Difference(f"it is named {have.name}, not {want.name}", statements.rename_database(have.name, want.name))
