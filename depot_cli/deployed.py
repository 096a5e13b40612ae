"""What the commands that use AWS share: the user's session, the records, and the transaction function."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from depot_cli import choice
from depot_runtime.adapters import aws, ssm
from depot_runtime.core import names, transaction
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.state import Record

AWS_ERRORS = (exceptions.BotoCoreError, exceptions.ClientError)

_LAMBDA_LIMIT_SECONDS = 900
_BAD_CREDENTIALS = ("ExpiredToken", "InvalidClientTokenId", "InvalidSignature", "UnrecognizedClient")


@contextmanager
def session(profile: str | None, region: str | None) -> Iterator[None]:
    try:
        # boto3 alone among AWS's tools does not read AWS_REGION.
        boto3.setup_default_session(profile_name=profile, region_name=region or os.getenv("AWS_REGION") or None)
        yield
    except AWS_ERRORS as error:
        raise explain(error) from error


def explain(error: Exception) -> DepotError:
    if isinstance(error, DepotError):
        return error
    code = aws.error_code(error)
    if isinstance(error, exceptions.NoRegionError | exceptions.InvalidRegionError):
        fix = "pass --region, or set AWS_REGION"
    elif isinstance(error, exceptions.ProfileNotFound):
        fix = "use a profile that `aws configure list-profiles` shows"
    elif isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        fix = "check the network and the region, then try again"
    elif not code or code.startswith(_BAD_CREDENTIALS):
        fix = "log in to AWS, or pass --profile"
    elif "AccessDenied" in code or code == "ForbiddenException":
        fix = "allow the call for your AWS identity (docs/command.md lists what each command needs)"
    else:
        fix = "try again; `depot doctor` checks what is deployed"
    return DepotError("AWS", shorten(str(error).rstrip("."), 500), fix=fix)


def where() -> str:
    return f"the datasets deployed in {aws.client('ssm').meta.region_name}"


def scan(environment: str | None) -> dict[str, Record | DepotError]:
    if environment is not None and (problems := names.environment_problems(environment)):
        raise DepotError("--environment", f'"{shorten(environment)}" {problems[0]}', fix="pass the Environment's name")
    return ssm.records(environment)


def choose(found: dict[str, Record | DepotError], alias: str | None) -> list[Record]:
    """Every readable record, or those with an alias."""
    records = [record for record in found.values() if isinstance(record, Record)]
    if not records:
        nothing = DepotError(where(), "there are none", fix="run `cdk deploy`, or check the profile and the region")
        raise next((error for error in found.values() if isinstance(error, DepotError)), nothing)
    records.sort(key=lambda r: (r.declaration.dataset.environment, r.declaration.dataset.alias))
    return records if alias is None else choice.matching(records, alias, where())


def transact(record: Record, actions: Sequence[dict[str, str]]) -> list[dict[str, Any]]:
    """Sends a transaction request, and gives its results."""
    dataset, function = record.declaration.dataset, record.declaration.transaction_function
    if function is None:
        raise DepotError(dataset.label, "it is not in Snowflake", fix="give its Environment a SnowflakeExecutor")
    request = {"version": transaction.VERSION, "dataset": dataset.alias, "actions": actions}
    response = _lambda().invoke(FunctionName=function, Payload=json.dumps(request))
    answer = json.load(response["Payload"])
    if response.get("FunctionError"):
        problem = f"the function {function} failed: {shorten(str(answer.get('errorMessage')), 300)}"
        raise DepotError(dataset.label, problem, fix="read the function's log, then try again")
    if "error" in answer:
        raise error_in(answer)
    return list(answer["results"])


def snowflake_status(record: Record) -> dict[str, Any]:
    (result,) = transact(record, [{"operation": transaction.Operation.STATUS}])
    if "error" in result:
        raise error_in(result)
    return dict(result["snowflake"])


def error_in(answer: dict[str, Any]) -> DepotError:
    return DepotError(answer["error"]["where"], answer["error"]["problem"], fix=answer["error"]["fix"])


@cache
def _lambda() -> Any:
    # The adapters' clients give up after seconds, and would then send a long refresh a second time.
    config = Config(connect_timeout=5, read_timeout=_LAMBDA_LIMIT_SECONDS + 10, tcp_keepalive=True)
    return boto3.client("lambda", config=config)
