"""Which accounts a run uses: those that the DEPOT_LIVE_ variables name, or else the stand-ins."""

import re
import time
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from depot_local.environment import isolated

PREFIX = "DEPOT_LIVE_"
_REQUIRED = {
    "AWS_ACCOUNT": (r"[0-9]{12}", "the account's 12 digits"),
    "AWS_REGION": (r"[a-z]{2}-[a-z]+-[0-9]+", "a commercial region, such as eu-west-1"),
    "AWS_ACCESS_KEY_ID": (r"\w+", "an access key id"),
    "AWS_SECRET_ACCESS_KEY": (r"\S+", "a secret access key"),
    "SNOWFLAKE_ACCOUNT": (r"[A-Za-z0-9]+-[\w-]+", "the organization and the account, such as myorg-myaccount"),
    "SNOWFLAKE_USER": (r".+", "a user's login name"),
    "SNOWFLAKE_KEY_FILE": (r".+", "the path of the user's private key"),
}
_OPTIONAL = {
    "AWS_SESSION_TOKEN": (r"\S+", "a session token"),
    "CHANGE_LAKE_FORMATION": ("yes", "yes, or left unset"),
    "CHANGE_SNOWFLAKE_ACCOUNT": ("yes", "yes, or left unset"),
}


class CannotStart(Exception):
    """The run stops before it has created anything."""


@dataclass(frozen=True, kw_only=True)
class Accounts:
    aws_account: str
    region: str
    environment: dict = field(repr=False)
    """The variables of this process during the run, and of each command that it starts. They hold the AWS key."""
    snowflake_account: str
    snowflake_user: str
    snowflake_key: object = field(repr=False)
    may_change_lake_formation: bool
    may_change_snowflake_account: bool
    are_real: bool = True
    snowflake_url: str | None = None
    let_pass: Callable[[float], None] = time.sleep
    """Gives the services that many seconds. The stand-ins take no real time for it."""


def named_by(variables):
    """A context manager that gives the accounts."""
    real = read(variables)
    return nullcontext(real) if real else _fresh_stand_ins()


def read(variables):
    """The real accounts that the variables name, or None if none is set. It contacts neither account."""
    given = {name.removeprefix(PREFIX): value for name, value in variables.items() if name.startswith(PREFIX)}
    if not given:
        return None
    _check(given)
    key = {name: value for name, value in given.items() if re.fullmatch("AWS_.*(KEY|KEY_ID|TOKEN)", name)}
    region = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), given["AWS_REGION"])
    return Accounts(
        aws_account=given["AWS_ACCOUNT"],
        region=given["AWS_REGION"],
        environment=_without_ours(isolated(variables)) | key | region,
        snowflake_account=given["SNOWFLAKE_ACCOUNT"].lower(),
        snowflake_user=given["SNOWFLAKE_USER"],
        snowflake_key=_private_key(given["SNOWFLAKE_KEY_FILE"]),
        may_change_lake_formation="CHANGE_LAKE_FORMATION" in given,
        may_change_snowflake_account="CHANGE_SNOWFLAKE_ACCOUNT" in given,
    )


def _check(given):
    """No message repeats a value, since it may be a secret."""
    rules = _REQUIRED | _OPTIONAL
    problems = [f"{PREFIX}{name} is not set" for name in _REQUIRED if not given.get(name)]
    for name, value in given.items():
        if name not in rules:
            problems.append(f"{PREFIX}{name} is not a variable of the live check")
        elif (value or name in _OPTIONAL) and not re.fullmatch(rules[name][0], value):
            problems.append(f"{PREFIX}{name} must be {rules[name][1]}")
    if problems:
        listed = "".join(f"\n- {problem}" for problem in problems)
        raise CannotStart(
            f"The {PREFIX} variables do not name two accounts:{listed}\n"
            "Set them as docs/maintainers/live-check.md says, or unset them all to use the stand-ins."
        )


def _private_key(path):
    try:
        return load_pem_private_key(Path(path).expanduser().read_bytes(), password=None)
    except OSError as error:
        raise CannotStart(f"{PREFIX}SNOWFLAKE_KEY_FILE cannot be read: {error.strerror}. Correct the path.") from None
    except (TypeError, ValueError):
        raise CannotStart(f"{PREFIX}SNOWFLAKE_KEY_FILE must hold a private key as PEM, with no passphrase.") from None


def _without_ours(variables):
    return {name: value for name, value in variables.items() if not name.startswith(PREFIX)}


def stand_ins(rig, snowflake):
    """A running local AWS and Snowflake as accounts. No DEPOT_LIVE_ variable has any effect on them."""
    snowflake.preview = True
    snowflake.sql(f"CREATE USER SCRATCH_ADMIN TYPE = SERVICE RSA_PUBLIC_KEY = '{snowflake.public_key}'")
    snowflake.sql("GRANT ROLE ACCOUNTADMIN TO USER SCRATCH_ADMIN")

    def let_pass(seconds):
        rig.let_pass(seconds)
        snowflake.discover()

    return Accounts(
        aws_account=rig.account,
        region=rig.region,
        environment=_without_ours(rig.env),
        snowflake_account=snowflake.account,
        snowflake_user="SCRATCH_ADMIN",
        snowflake_key=snowflake.private_key,
        may_change_lake_formation=True,
        may_change_snowflake_account=True,
        are_real=False,
        snowflake_url=snowflake.url,
        let_pass=let_pass,
    )


@contextmanager
def _fresh_stand_ins():
    from depot_local.rig import Rig
    from depot_local.snowflake import SnowflakeDouble

    with Rig() as rig, SnowflakeDouble(rig) as snowflake:
        yield stand_ins(rig, snowflake)
