"""The steps that grant and revoke single tables or views, by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from depot_core.errors import shorten
from depot_core.snowflake import found
from depot_core.snowflake.model import Held
from depot_core.snowflake.sql import identifier, qualified
from depot_core.steps import Description, Step

READ = ("SELECT",)


@dataclass(frozen=True)
class Place:
    """A schema, and the kind of object that is meant in it."""

    database: str
    namespace: str
    kind: str = "ICEBERG TABLE"

    @property
    def noun(self) -> str:
        return self.kind.split()[-1].lower()

    @property
    def link(self) -> str:
        return "queries" if self.kind == "VIEW" else "grants"

    @property
    def holders(self) -> dict[str, str]:
        """What a role needs USAGE on, as SQL names it."""
        schema = qualified(self.database, self.namespace)
        return {found.DATABASE: f"DATABASE {identifier(self.database)}", found.SCHEMA: f"SCHEMA {schema}"}

    def target(self, name: str) -> str:
        return f"{self.kind} {qualified(self.database, self.namespace, name)}"

    def listing(self, names: Sequence[str]) -> str:
        return f"the {self.noun}{'s' * (len(names) > 1)} {shorten(', '.join(names), 200)} in {self.database}"


@dataclass(frozen=True)
class Grant(Step):
    place: Place
    role: str
    names: tuple[str, ...]
    """Empty if the role lacks only USAGE."""
    privileges: tuple[str, ...] = READ
    if_exists: bool = False
    """Whether to pass over a role that has been dropped."""
    with_usage: bool = True

    @property
    def statements(self) -> list[str]:
        given = [f"USAGE ON {target}" for target in self.place.holders.values() if self.with_usage]
        given += [f"{', '.join(self.privileges)} ON {self.place.target(name)}" for name in self.names]
        return [f"GRANT {each} TO ROLE {identifier(self.role)}" for each in given]

    def describe(self) -> Description:
        verbs = "read" if self.privileges == READ else "read and write"
        what = f"{verbs} {self.place.listing(self.names)}" if self.names else f"use {self.place.database}"
        return Description(
            kind=f"grant-{self.place.noun}s",
            link=self.place.link,
            object=self.role,
            summary=f"let the Snowflake role {what}",
            found=f"role {self.role} cannot {what}",
        )


@dataclass(frozen=True)
class Revoke(Step):
    place: Place
    role: str
    names: tuple[str, ...]
    leaves: bool = False
    """Whether the role keeps nothing in the database, and so loses USAGE too."""
    spared: found.Holdings = field(default_factory=dict)
    """What the role held before Depot adopted the database."""
    privileges: tuple[str, ...] = READ

    @property
    def statements(self) -> list[str]:
        held = [(f"{self.place.noun} {name}", self.place.target(name), self.privileges) for name in self.names]
        held += [(what, target, ("USAGE",)) for what, target in self.place.holders.items() if self.leaves]
        return [
            f"REVOKE {', '.join(lost)} ON {target} FROM ROLE {identifier(self.role)}"
            for what, target, privileges in held
            if (lost := [each for each in privileges if each not in found.on(self.spared, what)])
        ]

    def describe(self) -> Description:
        what = f"read {self.place.listing(self.names)}" if self.names else f"use {self.place.database}"
        return Description(
            kind=f"revoke-{self.place.noun}s",
            link=self.place.link,
            object=self.role,
            summary=f"the Snowflake role can no longer {what}",
            found=f"role {self.role} can still {what}, although the app no longer says so",
            loss=" ".join(self.names),
            fix="keep the role's entry in reader_roles or limited_readers, unless it should lose that"
            * bool(self.names),
        )


def lacks(held: Held, what: str, role: str, privileges: Sequence[str]) -> bool:
    """False for an object whose grants were not read."""
    return what in held and not set(privileges) <= set(held[what].get(role, ()))


def grant(
    place: Place, held: Held, wanted: Mapping[str, Sequence[str]], privileges: Mapping[str, tuple[str, ...]]
) -> Iterator[Grant]:
    """`wanted` has each role's names. A role that is not in `privileges` only reads."""
    holders = (f"database {place.database}", f"schema {place.namespace}")
    for role, names in sorted(wanted.items()):
        needed = privileges.get(role, READ)
        missing = tuple(name for name in names if lacks(held, f"{place.noun} {name}", role, needed))
        if missing or (names and any(lacks(held, what, role, ["USAGE"]) for what in holders)):
            yield Grant(place, role, missing, needed)
