"""How far `refresh_on_commit` has come in one dataset. It is a stored format (see `codec`).

A cursor only ever claims refreshes that were made. So whichever of two overlapping runs writes last, or if neither
does, the worst that follows is a second refresh.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from depot_core import names

# A listing is no snapshot: a table can change after its page was read, and two clocks are never quite the same.
MARGIN_MS = 120_000
# Together these keep the parameter in SSM's free tier, 4 KB.
MAX_DONE = 200
MAX_GROUPS = 100
MAX_FAILED = 50
MAX_PAUSE_MINUTES = 15


@dataclass(frozen=True, kw_only=True)
class Cursor:
    """Times are milliseconds since the epoch."""

    FORMAT: ClassVar[int] = 1

    through: int = 0
    """Every change up to this time has been refreshed, or is in `failed`."""
    done: tuple[str, ...] = ()
    """Digests of the later changes that have been refreshed."""
    groups: Mapping[str, int] | None = None
    """Takes the place of `done` when there are too many changes to note one by one.

    A key is the digest of the refreshed changes in one span of time. Its value is the span's end, which is where the
    next span begins. If a later listing shows other changes in a span, all of them are due. Release 1 ignores this key,
    and so refreshes those tables again.
    """
    failed: tuple[str, ...] = ()
    """Digests of the names of tables whose refresh failed."""
    attempts: int = 0
    retry_at: int = 0

    def due(self, modified: Mapping[str, int], now: int) -> list[str]:
        """The tables to refresh: the oldest change first, and retries last."""
        changed = self._changed(modified)
        retries = self.failing(modified) if now >= self.retry_at else []
        return list(dict.fromkeys([*sorted(changed, key=modified.__getitem__), *retries]))

    def failing(self, tables: Collection[str]) -> list[str]:
        return [table for table in tables if names.digest(table) in self.failed]

    def advance(
        self, modified: Mapping[str, int], listed_at: int, *, settled: Collection[str], failed: Collection[str]
    ) -> "Cursor":
        """After a run. A table that was due and is neither `settled` nor `failed` stays due."""
        failing = [t for t in dict.fromkeys([*self.failing(modified), *failed]) if t not in settled][:MAX_FAILED]
        # A new change to a failing table does not wait for its retry, so it counts as noted only once it was tried.
        waiting = {t for t in self._changed(modified) if t not in settled and not (t in failing and t in failed)}
        through = min([listed_at - MARGIN_MS, *(modified[table] - 1 for table in waiting)])
        later = sorted((t for t in modified if modified[t] > through and t not in waiting), key=modified.__getitem__)
        ends = [] if len(later) <= MAX_DONE else _span_ends([modified[table] for table in later])
        attempts = 0 if not failing else self.attempts + 1 if failed else self.attempts
        pause = min(2 ** min(attempts - 1, 10) - 1, MAX_PAUSE_MINUTES) * 60_000
        return Cursor(
            through=through,
            done=() if ends else tuple(_change(table, modified[table]) for table in later),
            groups={digest: end for digest, end, _ in _groups(later, modified, ends)} or None,
            failed=tuple(names.digest(table) for table in failing),
            attempts=attempts,
            retry_at=listed_at + pause if failed else self.retry_at,
        )

    def _changed(self, modified: Mapping[str, int]) -> list[str]:
        done, groups = set(self.done), self.groups or {}
        later = [table for table, time in modified.items() if time > self.through and _change(table, time) not in done]
        found = _groups(later, modified, sorted(groups.values()))
        noted = {table for digest, _, tables in found if digest in groups for table in tables}
        return [table for table in later if table not in noted]


def _span_ends(times: Sequence[int]) -> list[int]:
    """Cuts sorted times into at most MAX_GROUPS spans that hold about as many each."""
    return sorted(set(times[:: -math.ceil(len(times) / MAX_GROUPS)]))


def _groups(
    tables: Iterable[str], modified: Mapping[str, int], ends: Sequence[int]
) -> Iterator[tuple[str, int, list[str]]]:
    """Each span's digest, end and tables. A table that changed after the last span is in none."""
    spans: list[list[str]] = [[] for _ in ends]
    for table in sorted(tables):
        if (index := bisect_left(ends, modified[table])) < len(ends):
            spans[index].append(table)
    for end, members in zip(ends, spans, strict=True):
        yield names.digest("".join(_change(table, modified[table]) for table in members)), end, members


def _change(table: str, time: int) -> str:
    return names.digest(f"{table}@{time}")
