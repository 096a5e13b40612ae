"""Plans what reader and writer roles hold in a linked database, and its cache settings.

The database's marker notes what Depot has set, so that Depot later takes back that and nothing else. A plan therefore
takes back first, then updates the marker, and gives last. Cut short anywhere, it leaves nothing that is not noted.

Writers cannot create tables: a table belongs to the role that made it, so Depot could neither grant nor refresh it.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from depot_core.errors import shorten
from depot_core.snowflake import found, named, statements
from depot_core.snowflake.model import (
    CACHE_PARAMETER,
    WHOLE_DATABASE,
    WHOLE_SCHEMA,
    Database,
    Shares,
    noted_caches,
    wanted_caches,
)
from depot_core.snowflake.named import READ
from depot_core.snowflake.sql import identifier, qualified
from depot_core.snowflake.steps import Mark
from depot_core.steps import Description, Step
from depot_core.stored.marker import Marker
from depot_core.stored.properties import SnowflakeSettings

WRITE = ("SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE")


@dataclass(frozen=True)
class GrantRole(Step):
    database: str
    role: str
    privileges: tuple[str, ...]
    lacking: tuple[str, ...] = ()
    """What the role was seen to lack."""
    if_exists: bool = False
    """Whether to pass over a role that has been dropped."""

    @property
    def statements(self) -> list[str]:
        return self._statements("ALL")

    @property
    def future_statements(self) -> list[str]:
        """They cover tables that are discovered later. They take MANAGE GRANTS, which is optional."""
        return self._statements("FUTURE")

    def _statements(self, scope: str) -> list[str]:
        targets = _targets(self.database, scope, self.privileges)
        return [f"GRANT {target} TO ROLE {identifier(self.role)}" for target in targets]

    def describe(self) -> Description:
        verbs = "read" if self.privileges == READ else "read and write"
        return Description(
            kind="grant-role",
            link="grants",
            object=self.role,
            summary=f"let the Snowflake role {verbs} every table in {self.database}",
            found=f"role {self.role} lacks {shorten('; '.join(self.lacking), 300)}" if self.lacking else "",
        )


@dataclass(frozen=True)
class RevokeRole(Step):
    database: str
    role: str
    held: tuple[str, ...]
    kept: tuple[str, ...]
    has_future: bool
    spared: found.Holdings = field(default_factory=dict)
    """What the role held before Depot adopted the database."""
    namespace: str = ""
    tables: tuple[str, ...] = ()

    @property
    def statements(self) -> list[str]:
        name = identifier(self.database)
        targets = {found.DATABASE: f"DATABASE {name}", found.SCHEMA: f"ALL SCHEMAS IN DATABASE {name}"}
        if any(what.startswith("table ") for what in self.spared):
            for table in self.tables:
                targets[f"table {table}"] = f"ICEBERG TABLE {qualified(self.database, self.namespace, table)}"
        else:
            targets[found.OTHER_TABLES] = f"ALL ICEBERG TABLES IN DATABASE {name}"
        # FUTURE goes first, or a table that is discovered in between would keep its grant.
        return [*self.future_statements, *self._revoke(targets)]

    @property
    def future_statements(self) -> list[str]:
        kinds = {found.FUTURE_SCHEMAS: "SCHEMAS", found.FUTURE_TABLES: "ICEBERG TABLES"}
        targets = {what: f"FUTURE {kind} IN DATABASE {identifier(self.database)}" for what, kind in kinds.items()}
        return list(self._revoke(targets)) if self.has_future else []

    def _revoke(self, targets: dict[str, str]) -> Iterator[str]:
        for what, target in targets.items():
            given = self.held if "table" in what else () if self.kept else ("USAGE",)
            if lost := [each for each in given if each not in (*self.kept, *found.on(self.spared, what))]:
                yield f"REVOKE {', '.join(lost)} ON {target} FROM ROLE {identifier(self.role)}"

    def describe(self) -> Description:
        verb = "write" if self.kept else "read"
        return Description(
            kind="revoke-role",
            link="grants",
            object=self.role,
            summary=f"the Snowflake role can no longer {verb} the tables in {self.database}"
            + ", beyond what it could before Depot adopted the database" * bool(self.spared),
            found=f"role {self.role} can still {verb} {self.database}, although the app no longer says so",
            loss=verb,
            fix=f"keep it in {'writer_roles' if self.held == WRITE else 'reader_roles'}, unless it should lose that",
        )


@dataclass(frozen=True)
class SetParameter(Step):
    database: str
    namespace: str
    table: str
    """Or WHOLE_SCHEMA, or WHOLE_DATABASE."""
    before: int | None
    after: int | None
    """None unsets it."""

    @property
    def statements(self) -> list[str]:
        if self.table == WHOLE_DATABASE:
            return [statements.database_cache(self.database, self.after)]
        if self.table == WHOLE_SCHEMA:
            return [statements.schema_cache(self.database, self.namespace, self.after)]
        return [statements.table_cache(self.database, self.namespace, self.table, self.after)]

    def describe(self) -> Description:
        link, name, subject = {
            WHOLE_DATABASE: ("database", self.database, f"linked database {self.database}"),
            WHOLE_SCHEMA: ("database", f"{self.database}.{self.namespace}", f'schema "{self.namespace}"'),
        }.get(self.table, ("refresh", self.table, f'table "{self.table}"'))
        state = "still set" if self.after is None else f"not set to {self.after}"
        return Description(
            kind="set-parameter",
            link=link,
            object=name,
            summary=f"unset {CACHE_PARAMETER}" if self.after is None else f"set {CACHE_PARAMETER} to {self.after}",
            found=f"{CACHE_PARAMETER} of {subject} is {state}",
        )


def noted(marker: Marker) -> dict[str, tuple[str, ...]]:
    """By role, its privileges on every table."""
    return dict.fromkeys(marker.readers, READ) | dict.fromkeys(marker.writers, WRITE)


def take_back(have: Database, shares: Shares, namespace: str, want: Marker) -> Iterator[Step]:
    """The grants and cache settings that the database's marker notes and `want` does not."""
    kept = noted(want)
    for role, held in noted(have.marker).items():
        if set(held) - set(kept.get(role, ())):
            has_future, spared = role in shares.future_roles, found.of(have.marker, role)
            step = RevokeRole(have.name, role, held, kept.get(role, ()), has_future, spared, namespace, shares.tables)
            yield from [step] if step.statements else []
    for role, tables in (have.marker.limited_readers or {}).items():
        still = (want.limited_readers or {}).get(role, ())
        if role not in kept and (lost := tuple(table for table in tables if table not in still)):
            yield named.Revoke(named.Place(have.name, namespace), role, lost, not still, found.of(have.marker, role))
    for table in noted_caches(have.marker):
        if table not in noted_caches(want) and table in shares.caches:
            yield SetParameter(have.name, namespace, table, shares.caches[table], None)


def give(
    database: str, shares: Shares, namespace: str, wishes: SnowflakeSettings, coming: Collection[str] = ()
) -> Iterator[Step]:
    """`coming` names tables that the database may discover before the steps are applied."""
    present = {WHOLE_DATABASE, *[WHOLE_SCHEMA] * bool(shares.tables or coming), *shares.tables, *coming}
    for table, seconds in wanted_caches(wishes).items():
        if table in present and shares.caches.get(table) != seconds:
            yield SetParameter(database, namespace, table, shares.caches.get(table), seconds)
    grows = not set(coming) <= set(shares.tables)
    roles = dict.fromkeys(wishes.reader_roles, READ) | dict.fromkeys(wishes.writer_roles, WRITE)
    for role, privileges in () if wishes.masking_policies else roles.items():  # With masks, `masks.grant` does it.
        lacking = []
        for what, held in (shares.held or {}).items():
            needed = privileges if what.startswith("table ") else ("USAGE",)
            if missing := [privilege for privilege in needed if privilege not in held.get(role, ())]:
                lacking.append(f"{', '.join(missing)} on {what}")
        # Reading the grants takes a statement for each table, so a deploy skips that and grants again, which is safe.
        if lacking or grows or shares.held is None:
            yield GrantRole(database, role, privileges, tuple(lacking))


def converge(have: Database, shares: Shares, namespace: str, wishes: SnowflakeSettings) -> list[Step]:
    """All three parts, for the hourly job, which leaves the database itself alone."""
    marker = have.marker.noting(wishes)
    return [
        *take_back(have, shares, namespace, marker),
        *([Mark("database", have.name, marker)] if marker != have.marker else []),
        *give(have.name, shares, namespace, wishes),
    ]


def again(have: Database) -> list[GrantRole]:
    """Gives new tables to the roles that the marker notes, unless there are masks."""
    whole = {} if have.marker.masks else noted(have.marker)
    return [GrantRole(have.name, role, privileges) for role, privileges in whole.items()]


def _targets(database: str, scope: str, on_tables: tuple[str, ...]) -> list[str]:
    name = identifier(database)
    targets = [f"USAGE ON DATABASE {name}"] if scope == "ALL" else []
    targets.append(f"USAGE ON {scope} SCHEMAS IN DATABASE {name}")
    return [*targets, f"{', '.join(on_tables)} ON {scope} ICEBERG TABLES IN DATABASE {name}"]
