"""Sends SQL to a local Snowflake that runs in another process, with no login."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.results import Result

PATH = "/console"


def ask(url: str, text: str, role: str) -> Result:
    """Returns the last statement's result, whose values JSON can hold. Raises `OSError` if nothing answers."""
    with closing(HTTPConnection("127.0.0.1", urlsplit(url).port)) as connection:
        connection.request("POST", PATH, json.dumps({"text": text, "role": role}))
        reply = json.load(connection.getresponse())
    if not reply["success"]:
        raise SqlError(int(reply["code"]), reply["data"]["sqlState"], reply["message"])
    return Result(**reply["data"])
