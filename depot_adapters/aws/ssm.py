"""Pins and records in SSM Parameter Store."""

from collections.abc import Iterator
from typing import TypeVar

from depot_adapters import aws
from depot_core.errors import Code, DepotError
from depot_core.stored import codec
from depot_core.stored.properties import Identity
from depot_core.stored.records import ROOT, Pin, Record, delete_command, lender_name, unchain

T = TypeVar("T", bound=codec.Document)


def read(cls: type[T], name: str) -> T | None:
    answer = aws.unless_missing(lambda: aws.client("ssm").get_parameter(Name=name), "ParameterNotFound")
    return _parse(cls, name, answer["Parameter"]["Value"]) if answer else None


def write(name: str, value: codec.Document, *, overwrite: bool = True) -> bool:
    """False when the parameter exists and may not be overwritten."""
    # Intelligent-Tiering stays free up to 4 KB, whatever the account's default tier is.
    answer = aws.unless_missing(
        lambda: aws.client("ssm").put_parameter(
            Name=name, Value=codec.dumps(value), Type="String", Tier="Intelligent-Tiering", Overwrite=overwrite
        ),
        "ParameterAlreadyExists",
    )
    return answer is not None


def delete(name: str) -> None:
    aws.unless_missing(lambda: aws.client("ssm").delete_parameter(Name=name), "ParameterNotFound")


def records(environment: str | None = None) -> dict[str, Record | DepotError]:
    """By parameter name, in one environment or all. A damaged one is given as its error, so that it hides no other."""
    return dict(_scan(Record, environment, "datasets"))


def pins(environment: str | None = None) -> dict[str, Pin | DepotError]:
    """As `records`."""
    return dict(_scan(Pin, environment, "pins"))


def stack_records(environment: str | None, stack_id: str) -> list[Record]:
    return [r for r in records(environment).values() if isinstance(r, Record) and r.stack_id == stack_id]


def children(cls: type[T], folder: str) -> dict[str, T]:
    found = aws.pages(aws.client("ssm").get_parameters_by_path, "Parameters", Path=folder)
    return {item["Name"]: _parse(cls, item["Name"], item["Value"]) for item in found}


def records_by_id() -> dict[str, Record | DepotError]:
    """Of the datasets of every environment, by dataset id. One whose record is damaged counts too."""
    return {name.rpartition("/")[2]: record for name, record in records().items()}


def lenders(dataset: Identity) -> list[Record]:
    """The records of the stacks that have handed the dataset over and still declare it, the latest first."""
    return unchain(read(Record, lender_name(dataset.environment, dataset.dataset_id)))


def _scan(cls: type[T], environment: str | None, kind: str) -> Iterator[tuple[str, T | DepotError]]:
    path = f"{ROOT}/{environment}/{kind}" if environment else ROOT
    for item in aws.pages(aws.client("ssm").get_parameters_by_path, "Parameters", Path=path, Recursive=True):
        if item["Name"].split("/")[3:-1] == [kind]:
            try:
                yield item["Name"], _parse(cls, item["Name"], item["Value"])
            except DepotError as error:
                yield item["Name"], error


def _parse(cls: type[T], name: str, text: str) -> T:
    try:
        return codec.loads(cls, text, f"SSM parameter {name}")
    except DepotError as error:
        if error.code is not Code.DAMAGED:
            raise
        fix = f"put back the last good value in the parameter's history, or run {delete_command(name)}; then try again"
        raise error.reworded(fix=fix) from error
