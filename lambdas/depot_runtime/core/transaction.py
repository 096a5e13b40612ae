"""The transaction request and its answer. Pipelines send the one and read the other, so both are public formats."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from depot_runtime.core import names
from depot_runtime.core.errors import DepotError, shorten, suggest
from depot_runtime.core.state import Record
from depot_runtime.core.tables import values

VERSION = 1
MAX_ACTIONS = 100
WHERE = "the transaction request"

_EXAMPLE = 'send {"dataset": "<alias>", "actions": [{"operation": "REFRESH", "table": "<name>"}]}'


class Operation(StrEnum):
    REFRESH = "REFRESH"
    STATUS = "STATUS"


class Outcome(StrEnum):
    OK = "OK"
    NOT_DISCOVERED = "NOT_DISCOVERED"
    """The table is in the namespace, and not yet in the linked database."""
    UNKNOWN_TABLE = "UNKNOWN_TABLE"
    FAILED = "FAILED"


@dataclass(frozen=True)
class Action:
    operation: Operation
    table: str | None = None
    """None for every table."""


@dataclass(frozen=True)
class Request:
    dataset: str
    actions: tuple[Action, ...]


@dataclass(frozen=True)
class Result:
    operation: Operation
    table: str | None
    outcome: Outcome = Outcome.OK
    error: DepotError | None = None
    snowflake: Mapping[str, Any] | None = None
    """What STATUS found."""


def parse(event: object) -> Request:
    request = _fields(event, WHERE, required=("dataset", "actions"), optional=("version",))
    if (version := request.get("version", VERSION)) != VERSION or isinstance(version, bool):
        problem = f"its version is {values.show(version)}, and this function reads version {VERSION}"
        raise DepotError(WHERE, problem, fix="deploy the release of depot-constructs that the caller uses")
    dataset = values.text(request["dataset"], f"{WHERE}, dataset")
    actions = values.sequence(request["actions"], f"{WHERE}, actions", MAX_ACTIONS)
    if not actions:
        raise DepotError(WHERE, "it has no actions", fix=_EXAMPLE)
    parsed = (_action(action, f"{WHERE}, actions[{index}]") for index, action in enumerate(actions))
    return Request(dataset, tuple(dict.fromkeys(parsed)))


def qualifier(function_arn: str) -> str | None:
    """The alias through which a function was invoked."""
    alias = "".join(function_arn.split(":")[7:])
    return None if alias in ("", "$LATEST") else alias


def find(records: Sequence[Record], alias: str, through: str | None) -> Record:
    """The dataset that a request names. Through a Lambda alias, the answer tells nothing of other datasets."""
    if through is not None:
        records = [r for r in records if names.refresh_alias(r.declaration.dataset.dataset_id) == through]
    for record in records:
        if names.alias_key(record.declaration.dataset.alias) == names.alias_key(alias):
            return record
    known = [record.declaration.dataset.alias for record in records]
    if through is not None and known:
        problem = f"this ARN serves only the dataset {values.show(known[0])}, not {values.show(alias)}"
        raise DepotError(WHERE, problem, fix="call grant_refresh on that dataset, and invoke its refresh_function_arn")
    fix = shorten(suggest(alias, known), 300) if known else "deploy the dataset; `depot doctor` shows what is deployed"
    raise DepotError(WHERE, f"this function serves no dataset {values.show(alias)}", fix=fix)


def unknown_table(
    record: Record, table: str, present: Collection[str], operation: Operation = Operation.REFRESH
) -> Result:
    dataset = record.declaration.dataset
    fix = shorten(suggest(table, present), 300) if present else "create the table first"
    error = DepotError(dataset.label, f'namespace "{dataset.namespace}" has no table "{table}"', fix=fix)
    return Result(operation, table, Outcome.UNKNOWN_TABLE, error)


def answer(results: Sequence[Result]) -> dict[str, Any]:
    return {
        "version": VERSION,
        "ok": all(result.outcome is Outcome.OK for result in results),
        "results": [
            {
                "operation": result.operation.value,
                "table": result.table,
                "outcome": result.outcome.value,
                **({"error": describe(result.error)} if result.error else {}),
                **({"snowflake": result.snowflake} if result.snowflake else {}),
            }
            for result in results
        ],
    }


def refusal(error: DepotError) -> dict[str, Any]:
    """The answer to a request of which nothing was done."""
    return {"version": VERSION, "ok": False, "error": describe(error), "results": []}


def describe(error: DepotError) -> dict[str, str]:
    return {"where": error.where, "problem": error.problem, "fix": error.fix}


def _action(value: object, where: str) -> Action:
    action = _fields(value, where, required=("operation",), optional=("table",))
    word = values.text(action["operation"], f"{where}.operation")
    if word.upper() not in Operation.__members__:
        raise DepotError(where, f"{values.show(word)} is not an operation", fix=suggest(word.upper(), Operation))
    if "table" not in action:
        return Action(Operation[word.upper()])
    table = action["table"]
    # An empty variable in a pipeline must not turn into "every table".
    if not isinstance(table, str) or not re.fullmatch(r"[A-Za-z0-9_]{1,255}", table):
        fix = "give the bare name, of a-z, 0-9 and _, or leave the key out for every table"
        raise DepotError(where, f"{values.show(table)} is not a table's name", fix=fix)
    return Action(Operation[word.upper()], table.lower())


def _fields(value: object, where: str, *, required: tuple[str, ...], optional: tuple[str, ...]) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise DepotError(where, f"{values.show(value)} is not an object", fix=_EXAMPLE)
    for key in value:
        if key not in required + optional:
            raise DepotError(where, f"{values.show(key)} is not a key", fix=suggest(str(key), required + optional))
    for key in required:
        if key not in value:
            raise DepotError(where, f'"{key}" is missing', fix=_EXAMPLE)
    return value
