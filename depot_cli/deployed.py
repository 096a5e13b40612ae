"""What the commands that use AWS share: the user's session, the records, and the transaction function."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from depot_adapters import aws
from depot_adapters.aws import ssm
from depot_cli import choice
from depot_core import names
from depot_core.errors import Code, DepotError, shorten
from depot_core.stored import codec, requests, survey
from depot_core.stored.records import Record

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
        kind, fix = Code.INVALID_INPUT, "pass --region, or set AWS_REGION"
    elif isinstance(error, exceptions.ProfileNotFound):
        kind, fix = Code.INVALID_INPUT, "use a profile that `aws configure list-profiles` shows"
    elif isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError):
        kind, fix = Code.UNREACHABLE, "check the network and the region, then try again"
    elif not code or code.startswith(_BAD_CREDENTIALS):
        kind, fix = Code.INVALID_INPUT, "log in to AWS, or pass --profile"
    elif "AccessDenied" in code or code == "ForbiddenException":
        kind = Code.DENIED
        fix = "allow the call for your AWS identity (docs/reference/command.md lists what each command needs)"
    else:
        kind, fix = Code.SERVICE, "try again; `depot doctor` checks what is deployed"
    return DepotError("AWS", shorten(str(error).rstrip("."), 500), fix=fix, code=kind)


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
        nothing = DepotError(
            where(), "there are none", fix="run `cdk deploy`, or check the profile and the region", code=Code.NOT_FOUND
        )
        raise next((error for error in found.values() if isinstance(error, DepotError)), nothing)
    records.sort(key=lambda r: (r.declaration.dataset.environment, r.declaration.dataset.alias))
    return records if alias is None else choice.matching(records, alias, where())


def only(alias: str, environment: str | None) -> Record:
    records = choose(scan(environment), alias)
    return choice.one(records, alias, where(), lambda r: f"--environment {r.declaration.dataset.environment}")


def transact(
    record: Record, actions: Sequence[Mapping[str, object]], function: str | None = None
) -> list[dict[str, Any]]:
    """Sends a request, by default to the transaction function, and gives its results."""
    dataset, function = record.declaration.dataset, function or record.declaration.transaction_function
    if function is None:
        raise DepotError(dataset.label, "it is not in Snowflake", fix="give its Environment a SnowflakeExecutor")
    request = {"version": requests.VERSION, "dataset": dataset.alias, "actions": actions}
    answer = _invoke(function, request, dataset.label)
    if "error" in answer:
        raise error_in(answer)
    return list(answer["results"])


def ask(function: str, question: survey.Question) -> survey.Answer | None:
    """None if the function is of release 1, which knows no survey."""
    answer = _invoke(function, {survey.KEY: codec.dump(question)}, "Snowflake")
    if "error" not in answer:
        return codec.load(survey.Answer, answer[survey.KEY], f"the answer of {function}")
    if "code" in answer["error"]:
        raise error_in(answer)
    return None


def _invoke(function: str, request: dict[str, Any], where: str) -> Any:
    response = _lambda().invoke(FunctionName=function, Payload=json.dumps(request))
    answer = json.load(response["Payload"])
    if response.get("FunctionError"):
        problem = f"the function {function} failed: {shorten(str(answer.get('errorMessage')), 300)}"
        raise DepotError(where, problem, fix="read the function's log, then try again", code=Code.SERVICE)
    return answer


def snowflake_status(record: Record) -> dict[str, Any]:
    (result,) = transact(record, [{"operation": requests.Operation.STATUS}])
    if "error" in result:
        raise error_in(result)
    return dict(result["snowflake"])


def error_in(answer: dict[str, Any]) -> DepotError:
    error = answer["error"]
    code = next((code for code in Code if code == error.get("code")), Code.SERVICE)
    return DepotError(error["where"], error["problem"], fix=error["fix"], code=code)


def open_clients() -> None:
    """boto3 cannot make clients in several threads at once."""
    for service in ("cloudformation", "glue", "iam", "lakeformation", "s3", "s3tables", "ssm", "sts"):
        aws.client(service)
    _lambda()


@cache
def _lambda() -> Any:
    # The adapters' clients give up after seconds, and would then send a long refresh a second time.
    config = Config(connect_timeout=5, read_timeout=_LAMBDA_LIMIT_SECONDS + 10, tcp_keepalive=True)
    return boto3.client("lambda", config=config)
