"""`depot snowflake-setup`: the user, the role and the least privileges that an app needs in Snowflake."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from depot_cli import assembly, options
from depot_cli.assembly import App, Executor
from depot_cli.output import Line, Report
from depot_cli.reporting import reporting
from depot_core.errors import DepotError, shorten
from depot_core.snowflake import masks
from depot_core.snowflake.sql import identifier, literal
from depot_core.snowflake.statements import account_cache
from depot_core.stored.properties import SnowflakeSettings

_KEY_LIMIT = 16_384
_ROLE_ARN = r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[\w+=,.@/-]+"
# The DER of the identifier that marks an RSA key in a SubjectPublicKeyInfo.
_RSA = bytes.fromhex("300d06092a864886f70d0101010500")
_EXPORT_KEY = "run `openssl pkey -in key.p8 -pubout -out key.pub`, and pass --public-key key.pub"
_REPLACES = "-- This replaces the user's RSA_PUBLIC_KEY at once. To change a key that is in use, pass --rotate-key."
_AFTER_ROTATION = """\
This SQL adds the key pair {name}, and the old key goes on working. After you have run it:
1. Store the new private key in the executor's secret, and run `depot doctor` to try it. No deploy is needed.
2. Wait 15 minutes, so that no function that read the old key is still running.
3. Remove the old key, as docs/how-to/rotate-the-snowflake-key.md shows."""


@reporting
@options.app
@options.environment
@options.stack
@click.option("--public-key", type=click.Path(path_type=Path), metavar="FILE", help="The user's RSA public key.")
@click.option("--identity-role-arn", metavar="ARN", help="The workload identity's role, if the app cannot tell.")
@click.option("--manage-grants", is_flag=True, help="Also grant MANAGE GRANTS, so that new tables are granted at once.")
@click.option("--rotate-key", is_flag=True, help="Only add --public-key to the user, whose old key goes on working.")
def command(folder: Path, environment: str | None, stack: str | None, rotate_key: bool, **rest: Any) -> Report:
    app = assembly.read(folder).narrow(environment=environment, stack=stack)
    return (_rotate if rotate_key else run)(app, **rest)


def _account(app: App) -> str:
    accounts = sorted({executor.login.account for executor in app.executors})
    if not accounts:
        raise DepotError("the app", "no dataset uses Snowflake", fix="give an Environment a SnowflakeExecutor")
    if len(accounts) > 1:
        options = {e.login.account: f"--environment {e.environment} --stack {e.stack.path}" for e in app.executors}
        fix = "choose one with " + ", or ".join(options.values())
        raise DepotError("the app", f"it uses several Snowflake accounts ({', '.join(accounts)})", fix=fix)
    return accounts[0]


def _rotate(app: App, *, public_key: Path | None, identity_role_arn: str | None, manage_grants: bool) -> Report:
    """Snowflake's two unnamed slots will not do: this command cannot see which of them holds the key in use."""
    account = _account(app)
    if identity_role_arn is not None or manage_grants:
        fix = "run the command once with --rotate-key and --public-key, and once with the other options"
        raise DepotError("--rotate-key", "it only adds a key, so the other options would have no effect", fix=fix)
    users = sorted({executor.login.user for executor in app.executors if executor.login.secret_id})
    if not users:
        problem = "the app logs in by workload identity, so it has no key"
        raise DepotError("--rotate-key", problem, fix="leave it out; there is nothing to rotate")
    if public_key is None:
        raise DepotError("--rotate-key", "it needs the new public key", fix=f"make a new key.p8, {_EXPORT_KEY}")
    key = _read_key(public_key)
    name = f"DEPOT_{hashlib.sha256(base64.b64decode(key)).hexdigest()[:8].upper()}"
    statements = ["USE ROLE ACCOUNTADMIN"]
    statements += [f"ALTER USER {identifier(user)} ADD KEY PAIR {name} PUBLIC_KEY = {literal(key)}" for user in users]
    return Report(
        {"account": account, "statements": statements, "missing": [], "key_pair": name},
        [Line(f"-- Run once in the Snowflake account {account}."), *(Line(f"{text};") for text in statements)],
        warnings=[Line(text) for text in _AFTER_ROTATION.format(name=name).splitlines()],
    )


def run(app: App, *, public_key: Path | None, identity_role_arn: str | None, manage_grants: bool) -> Report:
    account = _account(app)
    if identity_role_arn is not None and not re.fullmatch(_ROLE_ARN, identity_role_arn):
        problem = f'"{shorten(identity_role_arn)}" is not the ARN of a role'
        raise DepotError("--identity-role-arn", problem, fix="write it like arn:aws:iam::123456789012:role/depot")
    key = _read_key(public_key) if public_key else None

    statements, missing = ["USE ROLE ACCOUNTADMIN"], {}
    for executor in app.executors:
        login, user = executor.login, identifier(executor.login.user)
        statements += _privileges(executor, _settings(app, executor), manage_grants)
        arn = login.identity_role_arn or ""
        if login.secret_id and key:
            statements.append(f"ALTER USER {user} SET RSA_PUBLIC_KEY = {literal(key)}")
        elif login.secret_id:
            missing["--public-key"] = f"This SQL sets no key. For one, {_EXPORT_KEY}."
        elif known := arn if re.fullmatch(_ROLE_ARN, arn) else identity_role_arn:
            statements.append(f"ALTER USER {user} SET WORKLOAD_IDENTITY = (TYPE = AWS ARN = {literal(known)})")
        else:
            missing["--identity-role-arn"] = "This SQL sets no workload identity. For one, pass --identity-role-arn."
    statements = [*dict.fromkeys(statements), *_account_cache(app)]
    lines = [Line(f"-- Run once in the Snowflake account {account}.")]
    for text in statements:
        lines += [Line(_REPLACES)] * (" SET RSA_PUBLIC_KEY = " in text) + [Line(f"{text};")]
    return Report(
        {"account": account, "statements": statements, "missing": list(missing)},
        lines,
        warnings=[Line(warning, "yellow") for warning in missing.values()],
    )


def _account_cache(app: App) -> list[str]:
    wanted = {each.preflight.account_cache_seconds for each in app.datasets if each.preflight}
    if len(seconds := sorted(each for each in wanted if each is not None)) > 1:
        problem = f"its executors give one account the account_metadata_cache_seconds {seconds[0]} and {seconds[1]}"
        raise DepotError("the app", problem, fix="give them the same value")
    return list(map(account_cache, seconds))


def _settings(app: App, executor: Executor) -> list[SnowflakeSettings]:
    served = (d for d in app.datasets if (d.stack, d.identity.environment) == (executor.stack, executor.environment))
    return [dataset.declaration.snowflake for dataset in served if dataset.declaration.snowflake]


def _privileges(executor: Executor, datasets: list[SnowflakeSettings], manage_grants: bool) -> Iterator[str]:
    role, user = identifier(executor.login.role), identifier(executor.login.user)
    audience = sorted({name for settings in datasets for name in settings.roles})
    yield f"CREATE ROLE IF NOT EXISTS {role}"
    yield f"GRANT CREATE INTEGRATION ON ACCOUNT TO ROLE {role}"
    if any(settings.database_name for settings in datasets):
        yield f"GRANT CREATE DATABASE ON ACCOUNT TO ROLE {role}"
    if any(settings.has_volume for settings in datasets):
        yield f"GRANT CREATE EXTERNAL VOLUME ON ACCOUNT TO ROLE {role}"
    if manage_grants:
        yield f"GRANT MANAGE GRANTS ON ACCOUNT TO ROLE {role}"
    if executor.login.warehouse:
        yield f"GRANT USAGE ON WAREHOUSE {identifier(executor.login.warehouse)} TO ROLE {role}"
    yield from (f"CREATE ROLE IF NOT EXISTS {identifier(name)}" for name in audience if name != "PUBLIC")
    yield f"CREATE USER IF NOT EXISTS {user} TYPE = SERVICE DEFAULT_ROLE = {role}"
    yield f"GRANT ROLE {role} TO USER {user}"
    for policy in sorted(
        {each for settings in datasets for each in (settings.masking_policies or {}).values() if each}
    ):
        yield from (f"GRANT {privilege} TO ROLE {role}" for privilege in masks.needed_for(policy))


def _read_key(path: Path) -> str:
    """The key's base64 body. No error repeats any of the file, which may be a private key."""
    try:
        with path.open("rb") as file:
            content = file.read(_KEY_LIMIT)
    except OSError as error:
        raise DepotError(str(path), f"it cannot be read ({error.strerror})", fix=_EXPORT_KEY) from error
    text = content.decode(json.detect_encoding(content), errors="replace")  # PowerShell's > writes UTF-16.
    if "PRIVATE KEY" in text:
        raise DepotError(str(path), "it holds a private key, which Snowflake must never see", fix=_EXPORT_KEY)
    body = re.sub(r"-----(BEGIN|END) PUBLIC KEY-----|\\n|\s", "", text)
    try:
        der = base64.b64decode(body, validate=True)
    except ValueError:
        der = b""
    if not der[4:].startswith(_RSA) or len(der) != 4 + int.from_bytes(der[2:4]):
        raise DepotError(str(path), "it holds no whole RSA public key", fix=_EXPORT_KEY)
    return body
