"""What Depot has stored or made, and no deployed dataset accounts for."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from depot_core import repair
from depot_core.errors import DepotError
from depot_core.snowflake.orphans import Marked
from depot_core.stored.properties import Identity
from depot_core.stored.records import Pin, Record, delete_command, pin_name, record_name
from depot_core.stored.survey import Finding

Records = Mapping[str, Record | DepotError]
"""By parameter name."""


def record_without_stack(dataset: Identity, stack: str) -> Finding:
    fix = f"run {delete_command(record_name(dataset.environment, dataset.dataset_id))}"
    return Finding("stack", f"its stack {stack} no longer exists, so the record is an orphan", fix)


def damaged_records(records: Records) -> Iterator[Finding]:
    for name, error in records.items():
        if isinstance(error, DepotError):
            fix = f"{error.fix}; `aws ssm get-parameter-history --name {name}` has the earlier values"
            yield Finding("records", f"the record {name} cannot be read: {error.problem}", fix)


def pins(
    found: Mapping[str, Pin | DepotError], records: Records, stack_exists: Callable[[str], bool]
) -> Iterator[Finding]:
    datasets = (record.declaration.dataset for record in records.values() if isinstance(record, Record))
    in_use = {pin_name(dataset.environment, dataset.alias) for dataset in datasets}
    for name, pin in found.items():
        if name in in_use:
            continue
        fix = f"run {delete_command(name)}"
        if isinstance(pin, DepotError):
            yield Finding("orphans", f"the pin {name} is damaged, and belongs to no dataset", fix)
        elif pin.freed_by and not pin.holders:
            problem = f'the dataset "{pin.alias}" was handed over, and no stack has claimed it'
            claim = "declare it as ADOPTED, and with adopt if it had Snowflake (see docs/how-to/move-a-dataset.md)"
            yield Finding("orphans", problem, f"{claim}; or, to give up its alias, {fix}")
        elif not any(stack_exists(holder.stack_id) for holder in pin.holders):
            yield Finding("orphans", f'the pin of "{pin.alias}" is held by no stack that exists', fix)
        else:
            place = {"bucket": pin.bucket, "bucket_arn": "", "namespace": pin.namespace}
            mend = repair.command([Identity(environment=name.split("/")[2], alias=pin.alias, folder=None, **place)])
            problem = f'the pin of "{pin.alias}" has no record, so the scheduled jobs pass that dataset by'
            yield Finding(
                "orphans", problem, f"unless a deploy is running, use `{mend}`; if the dataset is gone, {fix}"
            )


def unrecorded(datasets: Iterable[Identity], records: Records) -> Iterator[Finding]:
    for dataset in datasets:
        if record_name(dataset.environment, dataset.dataset_id) not in records:
            problem = f"the {dataset.label} has no record, so the scheduled jobs pass it by"
            yield Finding("orphans", problem, f"unless a deploy is running, use `{repair.command([dataset])}`")


def in_snowflake(marked: Iterable[Marked], records: Records) -> Iterator[Finding]:
    deployed = {name.rpartition("/")[2] for name in records}
    settings = (record.declaration.snowflake for record in records.values() if isinstance(record, Record))
    wanted = {each.database_name for each in settings if each}
    for each in sorted(marked, key=lambda found: (found.kind, found.name)):
        if each.dataset_id not in deployed:
            problem = f"the Snowflake {each.kind} {each.name}, from the stack {each.stack}, has no dataset"
            fix = f"unless that stack is being deployed or lost its record, run {each.removal}"
            if each.kind == "database" and each.name in wanted:
                # SQL goes by name, so after the repair it would drop the dataset's own database.
                fix = "do not drop it under this name, which a dataset needs. Repair that dataset, and run doctor again"
            yield Finding("orphans", problem, fix)
