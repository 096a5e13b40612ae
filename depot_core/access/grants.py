"""Plans who gains and loses what `grant_read` and `grant_write` give. CloudFormation carries these steps out."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from depot_core.access.iam import Policy
from depot_core.steps import UNKNOWN, Description, Step
from depot_core.stored.properties import Access

_VERBS = {Access.READ: "read", Access.WRITE: "write", Access.DROP: "drop"}
_LEVELS = [None, *_VERBS]


@dataclass(frozen=True, kw_only=True)
class Grantee:
    label: str
    """The same on every machine: the principal's name if the app gives it, and else its logical id."""
    access: Access
    kind: str = "role"
    name: str = UNKNOWN
    policy: Policy = ()


@dataclass(frozen=True)
class ChangeAccess(Step):
    grantee: str
    before: Access | None
    after: Access | None
    through: str = "IAM"

    def describe(self) -> Description:
        before, after = _LEVELS.index(self.before), _LEVELS.index(self.after)
        if after > before:
            summary = f"let it {_verbs(0, after)} the tables, through {self.through}"
            return Description(kind="grant-access", link="grantees", object=self.grantee, summary=summary)
        keep = "its grant_read or grant_write" + " and the lake_formation_admin" * (self.through != "IAM")
        return Description(
            kind="revoke-access",
            link="grantees",
            object=self.grantee,
            summary=f"it can no longer {_verbs(after, before)} the tables through {self.through}",
            part=self.through,
            loss=self.after or "nothing",
            before=self.before or "",
            fix=f"keep {keep}, unless it should lose that",
        )


def levels(grantees: Iterable[Grantee]) -> dict[str, Access]:
    """The most that each may do."""
    return {grantee.label: grantee.access for grantee in sorted(grantees, key=lambda g: _LEVELS.index(g.access))}


def plan(want: Iterable[Grantee], previous: Iterable[Grantee]) -> Iterator[ChangeAccess]:
    after, before = levels(want), levels(previous)
    for label in sorted(after.keys() | before.keys()):
        if after.get(label) != before.get(label):
            yield ChangeAccess(label, before.get(label), after.get(label))


def plan_lake(
    want: Iterable[Grantee], previous: Iterable[Grantee], in_iam: Collection[ChangeAccess]
) -> Iterator[ChangeAccess]:
    """What is lost in Lake Formation alone. A role that has IAM rights of its own loses nothing in IAM."""
    for step in plan(want, previous):
        if step not in in_iam and step.describe().loss:
            yield replace(step, through="Lake Formation")


def principal_name(name_or_arn: str) -> str:
    """A principal that CloudFormation has yet to name goes by its stack and logical id."""
    if name_or_arn.startswith(UNKNOWN):
        return name_or_arn.removeprefix(f"{UNKNOWN}/")
    return name_or_arn.rpartition("/")[2]


def _verbs(start: int, end: int) -> str:
    *others, last = list(_VERBS.values())[start:end]
    return f"{', '.join(others)} and {last}" if others else last
