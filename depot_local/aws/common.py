"""What every service shares: the switches that tests set, the logs that they read, and refusals."""

import time
from dataclasses import dataclass

from ministack.core.responses import get_account_id, get_region


@dataclass
class Settings:
    enforce_iam: bool = True
    throttle: bool = False
    concurrency: int = 1
    lambda_quota: int = 1000
    function_seconds: float | None = None
    skip_sleeps: bool = False


class Clock:
    """The account's time. A sleep that a function skips passes here at once."""

    skipped = 0.0

    def now(self):
        return time.monotonic() + self.skipped


settings, clock = Settings(), Clock()
logs = {"calls": [], "events": [], "custom_requests": [], "output": [], "invocations": []}


class Refusal(Exception):
    """An error response."""

    def __init__(self, code, message, status=400):
        super().__init__(message)
        self.code, self.status = code, status


def arn(service, resource):
    return f"arn:aws:{service}:{get_region()}:{get_account_id()}:{resource}"


def listed(value):
    return value if isinstance(value, list) else [value]


def page(items, token, size, token_field):
    """One page of the items, and the response field that leads to the next."""
    start = int(token or 0)
    end = start + int(size)
    return items[start:end], {token_field: str(end)} if end < len(items) else {}
