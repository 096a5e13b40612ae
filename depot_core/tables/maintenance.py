"""The upkeep that AWS does on a table: expiring snapshots and compacting files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from depot_core import validate
from depot_core.errors import DepotError
from depot_core.steps import Description, Step
from depot_core.tables.types import MAX_INT

_CHECKS: dict[str, Callable[[object, str], object]] = {
    "expire_snapshots": validate.flag,
    "max_snapshot_age_hours": lambda value, where: validate.integer(value, where, 1, MAX_INT),
    "min_snapshots_to_keep": lambda value, where: validate.integer(value, where, 1, MAX_INT),
    "compact": validate.flag,
    "target_file_size_mb": lambda value, where: validate.integer(value, where, 64, 512),
    "compaction_strategy": lambda value, where: validate.choice(value, where, ("auto", "binpack", "sort", "z-order")),
}
SWITCHES = {
    "expire_snapshots": ("max_snapshot_age_hours", "min_snapshots_to_keep"),
    "compact": ("target_file_size_mb", "compaction_strategy"),
}


@dataclass(frozen=True, kw_only=True)
class Maintenance:
    """None means that the setting is not declared."""

    expire_snapshots: bool | None = None
    max_snapshot_age_hours: int | None = None
    min_snapshots_to_keep: int | None = None
    compact: bool | None = None
    target_file_size_mb: int | None = None
    compaction_strategy: str | None = None


@dataclass(frozen=True, kw_only=True)
class Unmaintained(Maintenance):
    """What is in force on a table for which some job was never set up. Such a job reads as off."""

    absent: tuple[str, ...]
    """The switches of those jobs."""


def settings(maintenance: Maintenance) -> dict[str, Any]:
    return {key: getattr(maintenance, key) for key in _CHECKS}


def parse_maintenance(declared: Mapping[str, object], where: str) -> Maintenance:
    given: dict[str, Any] = {
        key: check(declared[key], f"{where}, {key}") for key, check in _CHECKS.items() if key in declared
    }
    for switch, dependents in SWITCHES.items():
        for key in dependents:
            if given.get(switch) is False and key in given:
                raise DepotError(where, f"{key} has no effect while {switch} is false", fix="remove one of the two")
    return Maintenance(**given)


DEFAULTS = Maintenance(
    expire_snapshots=True,
    max_snapshot_age_hours=120,
    min_snapshots_to_keep=1,
    compact=True,
    target_file_size_mb=512,
    compaction_strategy="auto",
)
"""What a new table has."""


@dataclass(frozen=True)
class SetMaintenance(Step):
    table: str
    setting: str
    before: Any
    after: Any
    expires_more: bool = False
    """Whether snapshots that the table would have kept are deleted."""

    def describe(self) -> Description:
        history = ". Older snapshots are deleted for good, and time travel to them ends" * self.expires_more
        alone = " in place of its other snapshot settings" * (self.setting == "expire_snapshots")
        return Description(
            kind="maintenance",
            link="maintenance",
            object=self.table,
            part=self.setting,
            summary=f"change {self.setting} from {self.before} to {self.after}{history}",
            found=f'{self.setting} of "{self.table}" is {self.before}, not {self.after}',
            loss=str(self.after) if self.expires_more else "",
            before=str(self.before),
            data=self.table,
            fix=f"declare {self.setting}={self.before}{alone}, unless that history may go" if self.expires_more else "",
        )


def plan(
    table: str, want: Maintenance, previous: Maintenance | None, have: Maintenance | None, *, is_depots: bool = False
) -> Iterator[SetMaintenance]:
    """`have` is None for a table that does not exist yet.

    A setting that `previous` declared and `want` leaves out goes back to its default. One that neither declares keeps
    whatever value somebody gave it. But a table that Depot made gets any job that it lacks.
    """
    target = {key: getattr(DEFAULTS, key) for key in _declared(previous or Maintenance())} | _declared(want)
    if is_depots and isinstance(have, Unmaintained):
        target = dict.fromkeys(have.absent, True) | target
    actual = settings(have or DEFAULTS)
    expiring = have is not None and (actual | target)["expire_snapshots"]
    for key, before in actual.items():
        if (after := target.get(key, before)) != before:
            shortens = key == "expire_snapshots" or (key in SWITCHES["expire_snapshots"] and after < before)
            yield SetMaintenance(table, key, before, after, expires_more=expiring and shortens)


def restore(table: str, stored: Maintenance, have: Maintenance) -> Iterator[SetMaintenance]:
    for key, value in asdict(stored).items():
        if value not in (None, getattr(have, key)):
            yield SetMaintenance(table, key, getattr(have, key), value)


def overwritten(steps: Iterable[SetMaintenance]) -> Maintenance | None:
    before = {step.setting: step.before for step in steps}
    return Maintenance(**before) if before else None


def in_force(declared: Maintenance) -> Maintenance:
    """The settings of a table that nobody has changed by hand."""
    return Maintenance(**settings(DEFAULTS) | _declared(declared))


def _declared(maintenance: Maintenance) -> dict[str, Any]:
    """Declaring one of a job's settings also says that the job is on."""
    given = {key: value for key, value in asdict(maintenance).items() if value is not None}
    return {switch: True for switch, keys in SWITCHES.items() if given.keys() & set(keys)} | given
