"""The upkeep that S3 Tables does on a table: expiring snapshots and compacting files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from depot_runtime.core.errors import DepotError
from depot_runtime.core.tables import values
from depot_runtime.core.tables.types import MAX_INT

AWS_MAX_SNAPSHOT_AGE_HOURS = 120
AWS_MIN_SNAPSHOTS_TO_KEEP = 1
AWS_TARGET_FILE_SIZE_MB = 512
AWS_COMPACTION_STRATEGY = "auto"

_CHECKS: dict[str, Callable[[object, str], object]] = {
    "expire_snapshots": values.flag,
    "max_snapshot_age_hours": lambda value, where: values.integer(value, where, 1, MAX_INT),
    "min_snapshots_to_keep": lambda value, where: values.integer(value, where, 1, MAX_INT),
    "compact": values.flag,
    "target_file_size_mb": lambda value, where: values.integer(value, where, 64, 512),
    "compaction_strategy": lambda value, where: values.choice(value, where, ("auto", "binpack", "sort", "z-order")),
}
_SWITCHES = {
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


def parse_maintenance(settings: Mapping[str, object], where: str) -> Maintenance:
    given: dict[str, Any] = {
        key: check(settings[key], f"{where}, {key}") for key, check in _CHECKS.items() if key in settings
    }
    for switch, dependents in _SWITCHES.items():
        for key in dependents:
            if given.get(switch) is False and key in given:
                raise DepotError(where, f"{key} has no effect while {switch} is false", fix="remove one of the two")
    return Maintenance(**given)


def maintenance_calls(wanted: Maintenance, previous: Maintenance | None = None) -> dict[str, dict[str, Any]]:
    """The `type` and `value` of each PutTableMaintenanceConfiguration call to make.

    A job that neither declaration mentions gets no call, so that what someone set by hand stays. In one that is
    mentioned, each setting that `wanted` leaves out goes back to AWS's default.
    """

    def mentioned(switch: str) -> bool:
        keys = (switch, *_SWITCHES[switch])
        return any(getattr(declared, key) is not None for declared in (wanted, previous) if declared for key in keys)

    calls: dict[str, tuple[bool | None, dict[str, object]]] = {}
    if mentioned("expire_snapshots"):
        calls["icebergSnapshotManagement"] = (
            wanted.expire_snapshots,
            {
                "maxSnapshotAgeHours": wanted.max_snapshot_age_hours or AWS_MAX_SNAPSHOT_AGE_HOURS,
                "minSnapshotsToKeep": wanted.min_snapshots_to_keep or AWS_MIN_SNAPSHOTS_TO_KEEP,
            },
        )
    if mentioned("compact"):
        calls["icebergCompaction"] = (
            wanted.compact,
            {
                "targetFileSizeMB": wanted.target_file_size_mb or AWS_TARGET_FILE_SIZE_MB,
                "strategy": wanted.compaction_strategy or AWS_COMPACTION_STRATEGY,
            },
        )
    return {
        job: {"status": "disabled" if enabled is False else "enabled", "settings": {job: settings}}
        for job, (enabled, settings) in calls.items()
    }
