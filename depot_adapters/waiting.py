"""The function's deadline, and the one loop that tries a call again until then."""

import math
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

_LONGEST_SECONDS = 600
_deadline = math.inf


def set_deadline(seconds: float) -> None:
    """From now, no retry or wait goes on for longer than this."""
    global _deadline
    _deadline = time.monotonic() + seconds


def seconds_left() -> float:
    return _deadline - time.monotonic()


def pause(seconds: float) -> None:
    time.sleep(max(min(seconds, seconds_left()), 0))


def attempts(seconds: float) -> Iterator[None]:
    """Yields at once, and again after each growing, jittered pause, for `seconds` or until the deadline."""
    end, step = min(time.monotonic() + seconds, _deadline), 0.25
    yield
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(random.uniform(step / 2, step), left))
        step = min(step * 2, 10)
        yield


def retry(call: Callable[[], T], patience: Callable[[Exception], float]) -> T:
    """Calls until it succeeds. `patience` says for how many seconds a failure may go on before it is raised."""
    since, allowed = time.monotonic(), 0.0
    for _ in attempts(_LONGEST_SECONDS):
        try:
            return call()
        except Exception as error:
            if (due := patience(error)) != allowed:
                since, allowed = time.monotonic(), due  # Another kind of failure has begun.
            if time.monotonic() - since >= allowed:
                raise
            last = error
    raise last
