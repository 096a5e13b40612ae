"""Tells `depot_local.welcome` what an app is about to need, and waits until it is there. The tests' rig has none."""

import asyncio
import contextlib
import http.client
import json
import re
import threading
from typing import Any

from ministack.services import secretsmanager

from depot_local.aws.common import Json, settings

_BOOTSTRAP_ROLE = re.compile(
    r"arn:aws:iam::(?P<account>\d{12}):role/cdk-(?P<qualifier>[\w-]{1,10})-"
    r"(deploy|lookup|file-publishing|image-publishing)-role-(?P=account)-(?P<region>[a-z0-9-]+)"
)
_LOGIN = "DEPOT_SNOWFLAKE_"
_lock = threading.Lock()


def _tell(subject: str, **arguments: Any) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", settings.welcome_port)) as connection:
        connection.request("POST", f"/{subject}", json.dumps(arguments))
        connection.getresponse()


async def before_assuming(role_arn: str) -> None:
    if settings.welcome_port and (found := _BOOTSTRAP_ROLE.fullmatch(role_arn)):
        await asyncio.to_thread(_tell, "environment", **found.groupdict())


def before_running(variables: Json, event: Any) -> None:
    login = {name.removeprefix(_LOGIN): value for name, value in variables.items() if name.startswith(_LOGIN)}
    if settings.welcome_port and settings.snowflake and login:
        _tell("function", login=login, properties=event.get("ResourceProperties") if isinstance(event, dict) else None)
        if "SECRET_ID" in login:
            with _lock:
                _supply(login["SECRET_ID"], settings.snowflake["key"])


def _supply(secret_id: str, key: str) -> None:
    """Puts the key in a secret that is missing, or that holds only the value that its stack made up."""
    _, secret = secretsmanager._resolve(secret_id)
    if secret is None:
        is_whole_arn = re.fullmatch(r"arn:.*-[A-Za-z0-9]{6}", secret_id)
        name = (secret_id[:-7] if is_whole_arn else secret_id).rpartition(":secret:")[2]
        secretsmanager._store_new_secret(name, secret_string=key)
        if is_whole_arn:
            secretsmanager._secrets[name]["ARN"] = secret_id
    elif len(secret["Versions"]) <= 1 and "PRIVATE KEY" not in str(secret["Versions"]):
        secretsmanager._put_secret_value({"SecretId": secret_id, "SecretString": key})
