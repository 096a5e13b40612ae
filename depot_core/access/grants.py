"""Plans who gains and loses what `grant_read` and `grant_write` give. CloudFormation carries these steps out."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from depot_core.access.iam import Policy
from depot_core.steps import UNKNOWN, Description, Step
from depot_core.stored.properties import ALL_TABLES, Access

_VERBS = {Access.READ: "read", Access.WRITE: "write", Access.DROP: "drop"}
_LEVELS = [None, *_VERBS]


@dataclass(frozen=True, kw_only=True)
class Grantee:
    label: str
    """The same on every machine: the principal's name if the app gives it, and else its logical id."""
    access: Access
    table: str = ALL_TABLES
    kind: str = "role"
    name: str = UNKNOWN
    policy: Policy = ()


@dataclass(frozen=True)
class ChangeAccess(Step):
    grantee: str
    before: Access | None
    after: Access | None
    through: str = "IAM"
    table: str = ALL_TABLES
    but: tuple[str, ...] = ()
    """The tables that a step on ALL_TABLES does not speak of, because they have grants of their own."""

    def describe(self) -> Description:
        before, after = _LEVELS.index(self.before), _LEVELS.index(self.after)
        what = f'the table "{self.table}"' if self.table else "the tables"
        what += f" other than {', '.join(self.but)}" * bool(self.but)
        if after > before:
            summary = f"let it {_verbs(0, after)} {what}, through {self.through}"
            return Description(
                kind="grant-access", link="grantees", object=self.grantee, part=self.table, summary=summary
            )
        keep = "its grant_read or grant_write" + " and the lake_formation_admin" * (self.through != "IAM")
        return Description(
            kind="revoke-access",
            link="grantees",
            object=self.grantee,
            summary=f"it can no longer {_verbs(after, before)} {what} through {self.through}",
            part=f"{self.through} {self.table}".strip(),
            loss=self.after or "nothing",
            before=self.before or "",
            fix=f"keep {keep}, unless it should lose that",
        )


def levels(grantees: Iterable[Grantee], table: str = ALL_TABLES) -> dict[str, Access]:
    """The most that each is granted on the whole namespace, or on one table by its name."""
    ordered = sorted(grantees, key=lambda grantee: _LEVELS.index(grantee.access))
    return {grantee.label: grantee.access for grantee in ordered if grantee.table == table}


def table_levels(grantees: Collection[Grantee]) -> dict[str, dict[str, Access]]:
    return {table: levels(grantees, table) for table in sorted({each.table for each in grantees} - {ALL_TABLES})}


def plan(
    want: Collection[Grantee], previous: Collection[Grantee], renames: Mapping[str, str]
) -> Iterator[ChangeAccess]:
    """A grant that follows one of the `renames`, from a table's old name to its new one, is no change."""
    previous = [replace(each, table=renames.get(each.table, each.table)) for each in previous]
    for label in sorted({each.label for each in (*want, *previous)}):
        was, now = ([each for each in side if each.label == label] for side in (previous, want))
        whole = _most(was, ALL_TABLES), _most(now, ALL_TABLES)
        single = {table: (_most(was, table), _most(now, table)) for table in table_levels([*was, *now])}
        apart = {table: change for table, change in single.items() if change != whole}
        if whole[0] != whole[1]:
            yield ChangeAccess(label, *whole, but=tuple(apart))
        for table, (before, after) in apart.items():
            if before != after:
                yield ChangeAccess(label, before, after, table=table)


def plan_lake(
    want: Collection[Grantee],
    previous: Collection[Grantee],
    renames: Mapping[str, str],
    in_iam: Collection[ChangeAccess],
) -> Iterator[ChangeAccess]:
    """What is lost in Lake Formation alone. A role that has IAM rights of its own loses nothing in IAM."""
    for step in plan(want, previous, renames):
        if step not in in_iam and step.describe().loss:
            yield replace(step, through="Lake Formation")


def _most(grants: Iterable[Grantee], table: str) -> Access | None:
    return max((each.access for each in grants if each.table in (table, ALL_TABLES)), key=_LEVELS.index, default=None)


def principal_name(name_or_arn: str) -> str:
    """A principal that CloudFormation has yet to name goes by its stack and logical id."""
    if name_or_arn.startswith(UNKNOWN):
        return name_or_arn.removeprefix(f"{UNKNOWN}/")
    return name_or_arn.rpartition("/")[2]


def _verbs(start: int, end: int) -> str:
    *others, last = list(_VERBS.values())[start:end]
    return f"{', '.join(others)} and {last}" if others else last
