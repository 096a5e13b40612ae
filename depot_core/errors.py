"""The one error that Depot raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum

# CDK's provider appends the name of the log group, and the whole stays under 1,000 characters.
REASON_LIMIT = 900


class Code(StrEnum):
    """What kind of error it is. Programs go by the code, since the words may change."""

    INVALID_INPUT = "invalid-input"
    DAMAGED = "damaged"
    """Something that Depot stored cannot be read."""
    NEWER_FORMAT = "newer-format"
    """A later release wrote it."""
    NOT_FOUND = "not-found"
    DENIED = "denied"
    UNREACHABLE = "unreachable"
    OUT_OF_TIME = "out-of-time"
    SERVICE = "service"
    """AWS or Snowflake failed, or refused a call for a reason of its own."""
    NOT_SET_UP = "not-set-up"
    """The AWS or Snowflake account lacks something that the dataset needs."""
    UNSAFE_CHANGE = "unsafe-change"
    """The change would lose data or leave it behind."""
    NOT_OURS = "not-ours"
    """Something of the wanted name belongs to somebody else."""
    IN_USE = "in-use"
    UNEXPECTED = "unexpected"


class DepotError(Exception):
    """Base of every error that Depot raises on purpose.

    It has `where`, `problem` and `fix` for people, and a `code` for programs, such as `invalid-input`.
    """

    def __init__(self, where: str, problem: str, *, fix: str, code: Code = Code.INVALID_INPUT) -> None:
        super().__init__(f"{where}: {problem}. Fix: {fix}")
        self.where = where
        self.problem = problem
        self.fix = fix
        self.code = code

    def reworded(self, *, where: str | None = None, problem: str | None = None, fix: str | None = None) -> "DepotError":
        """The same error, with other words for the parts that are given."""
        return DepotError(where or self.where, problem or self.problem, fix=fix or self.fix, code=self.code)

    @property
    def reason(self) -> str:
        """The text for a stack event. The fix comes first, because consoles cut long reasons short."""
        cause = f" Cause: {self.where}: {self.problem}"
        fix = shorten(f"Fix: {self.fix}.", max(REASON_LIMIT - len(cause), REASON_LIMIT * 2 // 3))
        return shorten(fix + cause, REASON_LIMIT)


def shorten(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a misspelt word: the nearest known one, or else all of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word[:100], choices, n=1):
        return f'did you mean "{nearest[0]}"?'
    return "use one of " + ", ".join(choices)
