"""The failures that a test asks for."""

import re
from dataclasses import dataclass

from depot_local.snowflake.errors import SqlError


@dataclass
class Fault:
    at: str | int
    """A regular expression for the statement, or its number."""
    error: SqlError | None
    """None makes the account unreachable."""
    after: bool
    times: float

    def strikes(self, text: str, number: int) -> bool:
        hit = number == self.at if isinstance(self.at, int) else re.search(self.at, text, re.IGNORECASE | re.DOTALL)
        return self.times > 0 and bool(hit)
