"""How Depot logs in to Snowflake."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from aws_cdk import aws_iam as iam

from depot_constructs import arguments
from depot_core import names, validate
from depot_core.errors import DepotError, shorten
from depot_core.locations.statements import Statement, allow, use_keys
from depot_core.stored.login import Login
from depot_core.stored.properties import Access, CatalogApi, PreflightCheck

if TYPE_CHECKING:
    from aws_cdk import aws_secretsmanager as secretsmanager


@dataclass(frozen=True, kw_only=True)
class SnowflakeAuth:
    """How the executor proves who it is. Make one with `key_pair` or `workload_identity`; there is no password."""

    secret: secretsmanager.ISecret | None = None
    """Set by `key_pair`."""
    role: iam.IRole | None = None
    """Set by `workload_identity`."""

    @classmethod
    def key_pair(cls, secret: secretsmanager.ISecret) -> SnowflakeAuth:
        """The secret holds the private key as PEM, or JSON with `private_key` and an optional `passphrase`."""
        return cls(secret=secret)

    @classmethod
    def workload_identity(cls, role: iam.IRole) -> SnowflakeAuth:
        """No key is stored: Depot's functions assume the role that the Snowflake user's WORKLOAD_IDENTITY names."""
        return cls(role=role)


@dataclass(frozen=True, kw_only=True)
class SnowflakeExecutor:
    """The Snowflake user and role that Depot acts as. `depot snowflake-setup` prints the SQL that makes them."""

    account: str
    """The account identifier, such as myorg-myaccount. A locator or the account's URL works too."""
    user: str
    """A service user."""
    role: str
    """The role that owns what Depot creates."""
    auth: SnowflakeAuth
    """A key pair or workload identity."""
    warehouse: str | None = None
    """Left out, statements run without a warehouse. Queries need one."""
    catalog_api: CatalogApi = CatalogApi.AWS_GLUE
    """The route from Snowflake to S3 Tables. A dataset on an `S3Location` always goes through Glue."""
    iam_user_arn: str | None = None
    """The IAM user of the Snowflake account. Left out, Depot learns it from a throwaway integration."""
    endpoint: str | None = None
    """A URL, for PrivateLink. Plain http is for loopback only. Left out, it follows from `account`."""
    wait_seconds: int = 300
    """The longest wait for Snowflake to answer, for IAM to settle, or for tables to be discovered: 1 to 600."""
    grant_all_for_reading: bool = False
    """On the Glue route, grant a read-only dataset's role ALL in Lake Formation, if SELECT vends no credentials."""
    skip_checks: Sequence[PreflightCheck] = ()
    """Preflight checks to leave out, should one refuse an account that works."""
    account_metadata_cache_seconds: int | None = None
    """The just-in-time refresh that the account should have: -1 (off) to 86400. Depot never alters the account.
    `depot snowflake-setup` prints the statement, and `depot plan` and `depot doctor` compare the value."""


def checked(value: object, where: str) -> SnowflakeExecutor:
    """The executor, with each name as Snowflake stores it."""
    given = validate.build(SnowflakeExecutor, value, f"{where}, snowflake")
    executor = replace(
        given,
        account=_account(given.account, where),
        user=snowflake_name(given.user, f"{where}, user"),
        role=snowflake_name(given.role, f"{where}, role"),
        auth=_auth(given.auth, where),
        warehouse=None if given.warehouse is None else snowflake_name(given.warehouse, f"{where}, warehouse"),
        catalog_api=validate.member(CatalogApi, given.catalog_api, f"{where}, catalog_api"),
        iam_user_arn=None if given.iam_user_arn is None else _iam_user(given.iam_user_arn, where),
        endpoint=None if given.endpoint is None else _endpoint(given.endpoint, where),
        wait_seconds=validate.integer(given.wait_seconds, f"{where}, wait_seconds", 1, 600),
        grant_all_for_reading=validate.flag(given.grant_all_for_reading, f"{where}, grant_all_for_reading"),
        skip_checks=tuple(
            validate.member(PreflightCheck, check, f"{where}, skip_checks")
            for check in validate.sequence(given.skip_checks, f"{where}, skip_checks")
        ),
    )
    if (seconds := given.account_metadata_cache_seconds) is not None:
        validate.integer(seconds, f"{where}, account_metadata_cache_seconds", -1, 86400)
    if executor.grant_all_for_reading and executor.catalog_api is not CatalogApi.AWS_GLUE:
        raise DepotError(where, "grant_all_for_reading has no effect on the direct route", fix="remove it")
    return executor


def login(executor: SnowflakeExecutor) -> Login:
    secret, role = executor.auth.secret, executor.auth.role
    return Login(
        account=executor.account,
        user=executor.user,
        role=executor.role,
        wait_seconds=executor.wait_seconds,
        warehouse=executor.warehouse,
        endpoint=executor.endpoint,
        secret_id=_secret_id(secret) if secret else None,
        identity_role_arn=role.role_arn if role else None,
    )


def login_rights(auth: SnowflakeAuth) -> list[Statement]:
    # secret.grant_read would write each function's role into a key's policy, which could tie two stacks in a cycle.
    if auth.secret is None:
        return [allow(["sts:AssumeRole"], [auth.role.role_arn])] if auth.role else []
    secret, key = auth.secret, auth.secret.encryption_key
    read = allow(["secretsmanager:GetSecretValue"], [secret.secret_full_arn or f"{secret.secret_arn}-??????"])
    return [read, *use_keys([key.key_arn] if key else [], Access.READ)]


def snowflake_name(value: object, where: str) -> str:
    name = names.snowflake_name(arguments.literal(value, where))
    return validate.valid_name(name, where, names.snowflake_name_problems)


def _secret_id(secret: secretsmanager.ISecret) -> str:
    if secret.secret_full_arn:
        return secret.secret_full_arn
    # In a partial ARN, Secrets Manager would take such an ending for its own random suffix.
    return secret.secret_name if re.search(r"-[A-Za-z0-9]{6}$", secret.secret_name) else secret.secret_arn


def _account(value: object, where: str) -> str:
    text = arguments.literal(value, f"{where}, account")
    if account := names.snowflake_account(text):
        return account
    raise DepotError(
        where,
        f'account "{shorten(text)}" is not a Snowflake account identifier, locator or URL',
        fix="pass what SELECT CURRENT_ORGANIZATION_NAME() || '-' || CURRENT_ACCOUNT_NAME() gives",
    )


def _auth(value: object, where: str) -> SnowflakeAuth:
    if isinstance(value, SnowflakeAuth):
        key_pair = value.role is None and hasattr(value.secret, "secret_arn")
        if key_pair or (value.secret is None and hasattr(value.role, "role_arn")):
            return value
    # The value is not shown: it may be a key or a password.
    raise DepotError(
        where,
        "auth must hold either a Secrets Manager secret or an IAM role",
        fix="pass SnowflakeAuth.key_pair(secret) or SnowflakeAuth.workload_identity(role)",
    )


def _iam_user(value: object, where: str) -> str:
    if isinstance(value, str) and (
        arguments.is_token(value) or re.fullmatch(r"arn:[a-z-]+:iam::\d{12}:user/\S+", value)
    ):
        return value
    raise DepotError(
        where,
        f"iam_user_arn {shorten(repr(value))} is not the ARN of one IAM user",
        fix="pass API_AWS_IAM_USER_ARN from DESC CATALOG INTEGRATION, or leave it out",
    )


def _endpoint(value: object, where: str) -> str:
    url = arguments.literal(value, f"{where}, endpoint")
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        bare = host and parts.port != 0 and parts.path in ("", "/") and not (parts.username or parts.query)
        if bare and parts.scheme == "https":
            return url
        if bare and parts.scheme == "http" and (host == "localhost" or ipaddress.ip_address(host).is_loopback):
            return url
    except ValueError:
        pass
    raise DepotError(
        where,
        f'endpoint "{shorten(url)}" must be an https URL with no path; plain http is allowed only to loopback',
        fix="pass a URL such as https://myorg-myaccount.privatelink.snowflakecomputing.com",
    )
