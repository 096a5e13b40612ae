"""What Snowflake says of a table's automatic refresh."""

import json
from dataclasses import dataclass

from depot_runtime.core.errors import shorten

OFF = "OFF"
UNKNOWN = "UNKNOWN"
_STALLED = ("STALLED", "STOPPED", "ICEBERG_TABLE_NOT_INITIALIZED")


@dataclass(frozen=True)
class AutoRefresh:
    state: str
    """Snowflake's executionState, or OFF or UNKNOWN."""
    snapshot_id: str | None = None
    reason: str | None = None

    @property
    def stalled(self) -> bool:
        return self.state in _STALLED

    @classmethod
    def parse(cls, text: str | None) -> "AutoRefresh":
        """Reads the auto_refresh_status column of SHOW ICEBERG TABLES."""
        if not text:
            return cls(OFF)
        try:
            status = dict(json.loads(text))
        except (TypeError, ValueError):
            return cls(UNKNOWN, reason=shorten(text, 300))
        # The id is documented as a string, and has been seen as a number.
        snapshot = str(status.get("currentSnapshotId") or "")
        return cls(
            state=str(status.get("executionState") or UNKNOWN),
            snapshot_id=None if snapshot in ("", "-1") else snapshot,
            reason=shorten(str(status.get("invalidExecutionStateReason") or ""), 300) or None,
        )
