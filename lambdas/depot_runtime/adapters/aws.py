"""AWS clients with timeouts, and retries that end before the function does."""

import math
import random
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as ConnectError

T = TypeVar("T")

_CONFIG = Config(connect_timeout=5, read_timeout=20, retries={"mode": "standard", "total_max_attempts": 2})
_BUSY = {
    "ConcurrentModificationException",
    "RequestLimitExceeded",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
    "TooManyUpdates",
}
_OUTAGE_SECONDS = 20
_PROPAGATION_SECONDS = 30

_deadline = math.inf


def set_deadline(seconds: float) -> None:
    """From now, no retry or wait goes on for longer than this."""
    global _deadline
    _deadline = time.monotonic() + seconds


def seconds_left() -> float:
    return _deadline - time.monotonic()


@cache
def client(service: str) -> Any:
    return boto3.client(service, config=_CONFIG)


def client_as(role_arn: str, *services: str) -> list[Any]:
    """Clients that act as a role, which may be too new for IAM to know it everywhere."""
    answer = retry(
        lambda: client("sts").assume_role(RoleArn=role_arn, RoleSessionName="depot"), settling=("AccessDenied",)
    )
    keys = answer["Credentials"]
    return [
        boto3.client(
            service,
            aws_access_key_id=keys["AccessKeyId"],
            aws_secret_access_key=keys["SecretAccessKey"],
            aws_session_token=keys["SessionToken"],
            config=_CONFIG,
        )
        for service in services
    ]


def error_code(error: BaseException) -> str:
    return str(error.response.get("Error", {}).get("Code", "")) if isinstance(error, ClientError) else ""


def attempts(seconds: float) -> Iterator[None]:
    """Yields at once, and again after each growing, jittered pause, for `seconds` or until the deadline."""
    end, pause = min(time.monotonic() + seconds, _deadline), 0.25
    yield
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(random.uniform(pause / 2, pause), left))
        pause = min(pause * 2, 10)
        yield


def retry(call: Callable[[], T], *, settling: tuple[str, ...] = ()) -> T:
    """Waits out throttling, and for a short while an outage or the error codes in `settling`."""
    since, patience = time.monotonic(), 0.0
    for _ in attempts(600):
        try:
            return call()
        except (ClientError, ConnectError, HTTPClientError) as error:
            if (due := _patience(error, settling)) != patience:
                since, patience = time.monotonic(), due  # Another kind of failure has begun.
            if time.monotonic() - since >= patience:
                raise
            last = error
    raise last


def unless_missing(call: Callable[[], T], *codes: str) -> T | None:
    """As `retry`, but None when the call fails with one of `codes`."""
    try:
        return retry(call)
    except ClientError as error:
        if error_code(error) in codes:
            return None
        raise


def _patience(error: Exception, settling: tuple[str, ...]) -> float:
    if error_code(error) in _BUSY:
        return math.inf
    if error_code(error) in settling:
        return _PROPAGATION_SECONDS
    if not isinstance(error, ClientError) or error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500:
        return _OUTAGE_SECONDS
    return 0


def pages(
    call: Callable[..., Any], key: str, *, token: str = "NextToken", settling: tuple[str, ...] = (), **arguments: Any
) -> Iterator[Any]:
    """Every item of a listing. Unlike boto3's paginators, a throttled page is retried as `retry` does."""
    while True:
        page = retry(lambda: call(**arguments), settling=settling)
        yield from page.get(key, [])
        if not page.get(token):
            return
        arguments[token] = page[token]
