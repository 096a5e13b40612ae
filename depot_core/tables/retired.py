"""Where a dataset's retired tables are kept, and what they are called there. Both are stored forms."""

from collections.abc import Iterable

from depot_core import names

_LONGEST = 240
"""Leaves room for the suffix in a name of 255 characters."""


def namespace(dataset_id: str) -> str:
    return names.RETIRED_PREFIX + dataset_id


def next_name(table: str, present: Iterable[str]) -> str:
    """The first table that is retired under a name gets _r1 after it, the second _r2, and so on."""
    return f"{_stem(table)}_r{max(_numbers(table, present), default=0) + 1}"


def latest(table: str, present: Iterable[str]) -> str | None:
    number = max(_numbers(table, present), default=None)
    return None if number is None else f"{_stem(table)}_r{number}"


def former_name(name: str) -> str:
    """A very long name is given as it was shortened."""
    return name.rpartition("_r")[0] or name


def _stem(table: str) -> str:
    return table if len(table) <= _LONGEST else f"{table[: _LONGEST - 13]}_{names.digest(table, 12)}"


def _numbers(table: str, present: Iterable[str]) -> list[int]:
    start = f"{_stem(table)}_r"
    suffixes = (name.removeprefix(start) for name in present if name.startswith(start))
    return [int(each) for each in suffixes if each.isdecimal() and not each.startswith("0")]
