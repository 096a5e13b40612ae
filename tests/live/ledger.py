"""What a run has made, and how to remove it."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class _Entry:
    what: str
    remove: Callable[[], object]
    is_shared: bool
    problem: str = "the clean-up was interrupted"


class Ledger:
    def __init__(self):
        self._entries, self._sharing = [], False

    def add(self, what, remove):
        """Call it BEFORE making the thing, since a call may take effect and still fail or be interrupted.

        So `remove` must do nothing if the thing does not exist.
        """
        self._entries.append(_Entry(what, remove, self._sharing))

    @contextmanager
    def sharing(self):
        """What is added inside stays until the run ends, and not only until the probe ends."""
        before, self._sharing = self._sharing, True
        try:
            yield
        finally:
            self._sharing = before

    def clear(self, *, shared):
        """Removes the newest first, and carries on past a failure. What fails stays listed, for the next call."""
        for entry in reversed(self._entries.copy()):
            if shared or not entry.is_shared:
                try:
                    entry.remove()
                except Exception as error:
                    entry.problem = f"{type(error).__name__}: {error}"
                else:
                    self._entries.remove(entry)

    @property
    def left(self):
        """Pairs of a thing and the reason, in the order in which to remove them."""
        return [(entry.what, entry.problem) for entry in reversed(self._entries)]


def shared(make):
    """A property that the first probe to need it makes for all. If that fails, it is not tried again."""
    key = f"_shared_{make.__name__}"

    def get(self):
        if key not in vars(self):
            with self.lab.ledger.sharing():
                try:
                    vars(self)[key] = make(self)
                except Exception as error:
                    vars(self)[key] = error
        if isinstance(made := vars(self)[key], Exception):
            raise made
        return made

    return property(get, doc=make.__doc__)
