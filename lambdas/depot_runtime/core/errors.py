"""The one error that Depot raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

# CDK's provider appends the name of the log group, and the whole stays under 1,000 characters.
REASON_LIMIT = 900


class DepotError(Exception):
    """Base of every error that Depot raises on purpose. It says where, what is wrong, and how to mend it."""

    def __init__(self, where: str, problem: str, *, fix: str) -> None:
        super().__init__(f"{where}: {problem}. Fix: {fix}")
        self.where = where
        self.problem = problem
        self.fix = fix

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
