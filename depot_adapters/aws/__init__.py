"""AWS clients with timeouts, and retries that end before the function does."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as ConnectError

from depot_adapters import waiting

T = TypeVar("T")

_CONFIG = Config(
    connect_timeout=5, read_timeout=20, max_pool_connections=20, retries={"mode": "standard", "total_max_attempts": 2}
)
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


def retry(call: Callable[[], T], *, settling: tuple[str, ...] = ()) -> T:
    """Waits out throttling, and for a short while an outage or the error codes in `settling`."""
    return waiting.retry(call, lambda error: _patience(error, settling))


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
    if isinstance(error, ClientError):
        return _OUTAGE_SECONDS if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500 else 0
    return _OUTAGE_SECONDS if isinstance(error, ConnectError | HTTPClientError) else 0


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
