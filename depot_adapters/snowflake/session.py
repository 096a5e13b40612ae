"""A session with Snowflake in which every call has a timeout and every failure is a `DepotError`."""

import json
import math
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from botocore.exceptions import ClientError

from depot_adapters import aws, waiting
from depot_core.errors import Code, DepotError, shorten
from depot_core.snowflake import sql
from depot_core.snowflake.model import CACHE_PARAMETER
from depot_core.stored.login import Login

Row = dict[str, Any]

_LOGIN_SECONDS = 30
_LOGOUT_SECONDS = 5
_LEAST_SECONDS = 5
"""However short `wait_seconds` is, a slow answer is not yet an outage."""
_ANSWER_SECONDS = 60
"""Snowflake answers a request within this time, if only to say that the statement is still running."""
_LONGEST_SECONDS = 900
_TIMED_OUT = 630


class SnowflakeError(DepotError):
    """Base of the failures of a session."""


class Unreachable(SnowflakeError):
    """Snowflake gave no answer in time. A statement may have taken effect all the same."""

    def __init__(self, login: Login, detail: str) -> None:
        super().__init__(
            "Snowflake",
            f"{login.endpoint or login.account} cannot be reached ({shorten(detail, 200)})",
            fix="check the executor's account and endpoint, and that the function has a route to Snowflake; try again",
            code=Code.UNREACHABLE,
        )


class LoginRefused(SnowflakeError):
    """Snowflake answered, and did not let the user in."""


class StatementFailed(SnowflakeError):
    """Snowflake refused a statement. `errno` and `message` are its own."""

    def __init__(self, statement: str, errno: int, message: str, role: str) -> None:
        self.errno, self.message = errno, message
        fix, code = "mend what Snowflake reports, and try again", Code.DENIED if self.denied else Code.SERVICE
        if errno == _TIMED_OUT:
            fix = f"try again. If it is always this slow, run the statement yourself as role {role}"
            code = Code.OUT_OF_TIME
        elif self.denied:
            fix = f"grant role {role} the privilege that Snowflake names, and try again (docs/reference/snowflake.md)"
        elif self.needs_warehouse:
            fix = f"name a warehouse on the executor, and grant role {role} USAGE on it"
        super().__init__(
            "Snowflake",
            f"{shorten(statement, 120)} failed with {errno}: {shorten(message, 300)}",
            fix=fix,
            code=code,
        )

    @property
    def missing(self) -> bool:
        """The object does not exist, or the role cannot see it: Snowflake does not tell these apart."""
        return self.errno in (2003, 2043)

    @property
    def denied(self) -> bool:
        return self.errno == 3001

    @property
    def needs_warehouse(self) -> bool:
        return "No active warehouse" in self.message

    @property
    def lasting(self) -> bool:
        """Waiting will not help. 1003 is a syntax error, and 2140 an unknown function."""
        return self.needs_warehouse or self.denied or self.errno in (1003, 2140, _TIMED_OUT)

    @property
    def lacks_cache(self) -> bool:
        """The account does not have the just-in-time refresh preview."""
        return self.errno in (1006, 1420) and CACHE_PARAMETER in self.message.upper()

    @property
    def exists(self) -> bool:
        return self.errno == 2002 or "already exists" in self.message


class Session:
    def __init__(self, connection: Any, login: Login) -> None:
        self._connection = connection
        self.login = login

    def query(self, statement: str, *, overdue: bool = False) -> list[Row]:
        """Runs one statement, whose names and values `sql` has quoted. Column names are lower case.

        It may take the time that is left. Only an `overdue` one may start after the deadline of `waiting.set_deadline`.
        """
        if (left := waiting.seconds_left()) <= 0 and not overdue:
            problem = f"the function ran out of time before {shorten(statement, 120)}"
            raise SnowflakeError("Snowflake", problem, fix="try again", code=Code.OUT_OF_TIME)
        # If Snowflake falls silent, the connector waits that much longer than the statement's timeout.
        with self._cursor(statement, (), min(max(left - _ANSWER_SECONDS, _ANSWER_SECONDS), _LONGEST_SECONDS)) as cursor:
            rows, columns = cursor.fetchall(), [column.name.lower() for column in cursor.description]
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def stream(
        self, statement: str, values: Sequence[object], seconds: float
    ) -> Generator[Sequence[object], None, None]:
        """Runs a SELECT in which the server binds a value to each `?`. Rows are fetched only as they are taken."""
        with self._cursor(statement, values, seconds) as cursor:
            yield from iter(cursor.fetchone, None)

    @contextmanager
    def _cursor(self, statement: str, values: Sequence[object], seconds: float) -> Iterator[Any]:
        from snowflake.connector import errors

        try:
            with self._connection.cursor() as cursor:
                yield cursor.execute(statement, values or None, timeout=seconds)
        except errors.ProgrammingError as error:
            raise StatementFailed(statement, error.errno, _words(error), self.login.role) from error
        except errors.Error as error:
            raise Unreachable(self.login, _words(error)) from error

    def call(self, function: str, *arguments: str) -> Any:
        """What SYSTEM$<function> answers: decoded if it is JSON, and else as it came."""
        (answer,) = self.query(sql.call(function, *arguments))[0].values()
        try:
            return json.loads(answer)
        except (TypeError, ValueError):
            return answer

    @cached_property
    def account(self) -> str:
        """The account as Snowflake reports it, REGION.LOCATOR, which no new name or spelling changes."""
        region, locator = self.query("SELECT CURRENT_REGION(), CURRENT_ACCOUNT()")[0].values()
        # The region gains a group's prefix once the organization spans several groups.
        return f"{region.rpartition('.')[2]}.{locator}".upper()


@contextmanager
def connect(login: Login) -> Iterator[Session]:
    """Logs in once, trying for `login.wait_seconds` while Snowflake is unreachable, and logs out at the end.

    The connector itself resends a statement that got no answer, for about `login.wait_seconds` and a minute at most.
    """
    connection = _open(login, arguments(login))
    try:
        yield Session(connection, login)
    finally:
        # The work is done or has failed already, and an open session expires by itself.
        with suppress(Exception):
            connection.close()


def arguments(login: Login) -> dict[str, Any]:
    """What the connector is given."""
    wait = max(login.wait_seconds, _LEAST_SECONDS)
    found: dict[str, Any] = {
        "account": login.account,
        "user": login.user,
        "role": sql.spelling(login.role),
        # So that Depot can do just what its one role can, which is also the role that owns what it makes.
        "secondary_roles": "NONE",
        "login_timeout": min(wait, _LOGIN_SECONDS),
        "request_timeout": min(wait, _LOGIN_SECONDS),
        # A limit on the whole query would cancel a slow statement, so only the requests that get no answer are limited.
        "retry_timeout": _ANSWER_SECONDS,
        # The pauses between them start at a second, and double.
        "retry_max_attempts": 1 + int(math.log2(min(wait, _ANSWER_SECONDS))),
        # An account can turn it off, and Snowflake refuses a REFRESH inside a transaction.
        "autocommit": True,
        "paramstyle": "qmark",  # Under the default, the connector would paste values into the statement.
        "logout_total_timeout_seconds": min(wait, _LOGOUT_SECONDS),
        "enable_server_session_keep_alive_auto_detection": False,
        # `connect` closes it. The connector's finalizer sets context variables, which can crash Python 3.11.
        "auto_cleanup": False,
        "client_store_temporary_credential": False,
        "client_out_of_band_telemetry_enabled": False,
        "session_parameters": {"CLIENT_TELEMETRY_ENABLED": False, "QUOTED_IDENTIFIERS_IGNORE_CASE": False},
    }
    if login.warehouse:
        found["warehouse"] = sql.spelling(login.warehouse)
    if login.endpoint:
        url = urlsplit(login.endpoint)
        found |= {"protocol": url.scheme, "host": url.hostname, "port": url.port or {"http": 80}.get(url.scheme, 443)}
    if login.secret_id:
        return found | {"authenticator": "SNOWFLAKE_JWT", "private_key": _private_key(login.secret_id)}
    return found | {
        "authenticator": "WORKLOAD_IDENTITY",
        "workload_identity_provider": "AWS",
        "workload_identity_impersonation_path": login.identity_role_arn,
    }


def _open(login: Login, given: dict[str, Any]) -> Any:
    # Left alone, the connector asks every cloud's metadata address where it is running.
    os.environ.update(SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true", SNOWFLAKE_PLATFORM_DETECTION_TIMEOUT_MS="0")
    from snowflake import connector

    detail = ""
    for _ in waiting.attempts(login.wait_seconds):
        try:
            return connector.connect(**given)
        except connector.errors.Error as error:
            # The connector raises one class for every failed login, so only its words tell the kinds apart.
            detail = _words(error)
            if "Invalid Snowflake response" in detail:
                # Something else answered, as it does for an account that does not exist. Waiting will not help.
                break
            if "HTTP request failed" not in detail and not isinstance(error, connector.errors.OperationalError):
                raise _refusal(login, detail) from error
    raise Unreachable(login, detail)


def _refusal(login: Login, message: str) -> LoginRefused:
    user = sql.identifier(login.user)
    if "specified in the connect string" in message:
        fix = f"run GRANT ROLE {sql.identifier(login.role)} TO USER {user}, or correct the executor's role"
    elif "not allowed to access" in message:
        fix = f"allow the function's address in the network policy of user {user}; a VPC gives it a fixed one"
    elif login.secret_id:
        fix = (
            "check the executor's account and user, and that the secret's key matches RSA_PUBLIC_KEY or a key pair "
            f"of user {user}"
        )
    else:
        fix = (
            f"check the executor's account, that WORKLOAD_IDENTITY of user {user} names {login.identity_role_arn}, "
            "and that this role trusts Depot's functions"
        )
    return LoginRefused(
        "Snowflake", f"the login to {login.account} was refused ({shorten(message, 250)})", fix=fix, code=Code.DENIED
    )


def _private_key(secret_id: str) -> bytes:
    """Read for each login and never kept, so that a warm function follows a rotation."""
    from depot_adapters.snowflake import key

    try:
        secret = aws.retry(
            lambda: aws.client("secretsmanager").get_secret_value(SecretId=secret_id),
            settling=("AccessDeniedException",),
        )
    except ClientError as error:
        raise DepotError(
            "the Snowflake key's secret",
            f"{secret_id} cannot be read ({aws.error_code(error)})",
            fix="store the key in that secret, and let the function read the secret and use its KMS key",
            code=Code.DENIED,
        ) from error
    return key.parse(secret.get("SecretString") or secret.get("SecretBinary", b"").decode(errors="replace"))


def _words(error: Any) -> str:
    return " ".join(str(error.raw_msg).split())
