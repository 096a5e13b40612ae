"""Makes one call for each of many things, several at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from depot_adapters import waiting

T = TypeVar("T")
R = TypeVar("R")

THREADS = 8


def each(call: Callable[[T], R], items: Iterable[T], *, reserve: float = 0) -> Iterator[tuple[T, R | Exception]]:
    """Gives each item with what its call returned or raised, in the order of `items`.

    No call starts once the deadline is only `reserve` seconds away, and those items are left out.
    """

    def attempt(item: T) -> tuple[T, R | Exception] | None:
        if waiting.seconds_left() <= reserve:
            return None
        try:
            return item, call(item)
        except Exception as error:
            return item, error

    with ThreadPoolExecutor(THREADS) as pool:
        yield from filter(None, pool.map(attempt, items))


def all_of(call: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R | Exception]]:
    """As `each`, but it leaves no item out, even after the deadline."""
    return each(call, items, reserve=-math.inf)
