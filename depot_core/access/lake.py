"""Plans one principal's Lake Formation permissions on one namespace."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from depot_core.access.grants import principal_name
from depot_core.steps import Description, Step
from depot_core.stored.marker import Marker
from depot_core.stored.properties import ALL_TABLES, Access, Reach

Held = Mapping[str, frozenset[str]]
"""Permissions on the namespace ("Database"), on all its tables ("Table") and on single ones ("Table/<name>")."""
Given = Access | Reach | None
"""An `Access` alone is for the whole namespace."""

_NONE = frozenset[str]()
_ON_DATABASE = {Access.WRITE: ("CREATE_TABLE", "DESCRIBE"), Access.DROP: ("CREATE_TABLE", "DESCRIBE")}
# Lake Formation vends credentials for writing only under ALL. IAM then decides whether tables can be dropped.
_ON_TABLES = {Access.READ: ("DESCRIBE", "SELECT")}


@dataclass(frozen=True)
class Target:
    principal_arn: str
    bucket: str
    namespace: str

    @property
    def principal(self) -> str:
        return principal_name(self.principal_arn)

    def name(self, on: str) -> str:
        if table := table_of(on):
            return f'the table "{self.namespace}.{table}"'
        return f'{"the namespace" if on == "Database" else "all tables of the namespace"} "{self.namespace}"'


@dataclass(frozen=True)
class GrantInLake(Step):
    target: Target
    on: str
    permissions: tuple[str, ...]

    def describe(self) -> Description:
        what = f"{', '.join(self.permissions)} on {self.target.name(self.on)}"
        return Description(
            kind="grant-lake-formation",
            link="lake-formation",
            object=self.target.principal,
            part=self.on,
            summary=f"grant {what} in Lake Formation",
            found=f"{self.target.principal_arn} lacks {what}",
        )


@dataclass(frozen=True)
class RevokeInLake(Step):
    """It only follows a change that has a step of its own, which says what is lost."""

    target: Target
    on: str
    permissions: tuple[str, ...]

    def describe(self) -> Description:
        return Description(
            kind="revoke-lake-formation",
            link="lake-formation",
            object=self.target.principal,
            part=self.on,
            summary=f"revoke {', '.join(self.permissions)} on {self.target.name(self.on)} in Lake Formation",
        )


def table_of(on: str) -> str:
    """The one table that a key of `Held` names, if it names one."""
    return on.partition("/")[2]


def permissions(given: Given) -> Held:
    reach = {ALL_TABLES: given} if isinstance(given, Access) else given or {}
    on_database = _ON_DATABASE.get(reach.get(ALL_TABLES, Access.READ), ("DESCRIBE",)) if reach else ()
    return {"Database": frozenset(on_database), "Table": frozenset()} | {
        f"Table/{table}" if table else "Table": frozenset(_ON_TABLES.get(access, ("ALL",)))
        for table, access in sorted(reach.items())
    }


def found(marker: Marker | None, *, leaving: bool = False) -> Held:
    """What the role of an adopted integration held before, and so keeps.

    What the stack that handed it over had granted is Depot's, and goes when the app narrows the dataset's access.
    But it stays if the dataset is `leaving`.
    """
    if marker is None or marker.found is None:
        return permissions(None)
    lender = marker.lender
    depots, earlier = permissions(lender.lake_access if lender and not leaving else None), found(lender)
    return {on: frozenset(marker.found.lake.get(on, ())) - (depots[on] - earlier[on]) for on in depots}


def plan(
    target: Target,
    want: Given,
    before: Given = None,
    held: Held | None = None,
    shared: Collection[Given] = (),
    spared: Held | None = None,
) -> Iterator[GrantInLake | RevokeInLake]:
    """Grants what `want` needs, and revokes what only `before` needed. Without `held`, it grants all of it again.

    `shared` is what other resources grant the same principal, which stays. So does what is `spared`.
    """
    wanted, former, kept = permissions(want), permissions(before), [*map(permissions, shared), spared or {}]
    for on in {**wanted, **former}:
        needed = wanted.get(on, _NONE)
        surplus = former.get(on, _NONE).difference(needed, *(each.get(on, _NONE) for each in kept))
        if held is not None:
            surplus &= held.get(on, _NONE)
            left = held.get(on, _NONE) - surplus
            needed = _NONE if "ALL" in left else needed - left
        if surplus:
            yield RevokeInLake(target, on, tuple(sorted(surplus)))
        if needed:
            yield GrantInLake(target, on, tuple(sorted(needed)))
