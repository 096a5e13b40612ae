"""What a plan could not take into account. It is listed, and leaves the exit code alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from depot_adapters.aws import cloudformation
from depot_cli.observer import Observer
from depot_core import names
from depot_core.declared import Declared, Deployment, Stack
from depot_core.errors import DepotError
from depot_core.stored.lock import Entry, Lock, Loss
from depot_core.stored.records import Record, record_name


@dataclass(frozen=True)
class NotChecked:
    dataset: Declared | None
    what: str
    problem: str
    fix: str


def stacks(unsettled: Mapping[Stack, str]) -> Iterator[NotChecked]:
    for stack, status in unsettled.items():
        if status.endswith("IN_PROGRESS"):
            yield NotChecked(None, "stack", f"{stack.path} is being deployed", "plan again once it is done")
        else:
            problem = f"{stack.path} is in {status}, so only a part of its template may be deployed"
            yield NotChecked(None, "stack", problem, "deploy again or run `cdk rollback`, and then plan again")


def datasets(observer: Observer, chosen: Sequence[Declared], previous: Deployment) -> Iterator[NotChecked]:
    yield from (NotChecked(gap.dataset, gap.link, gap.error.problem, gap.error.fix) for gap in observer.gaps)
    logins = {old.key: old.integration.executor for old in previous.datasets if old.integration}
    for dataset in chosen:
        if error := observer.sight.failures.get(dataset.key):
            yield NotChecked(dataset, "snowflake", error.problem, error.fix)
        if dataset.integration and logins.get(dataset.key) not in (None, dataset.integration.executor):
            problem = f"the login changes to {dataset.integration.executor}, and the plan can use only the deployed one"
            fix = "make sure that the new role owns the integration and the linked database, or the deploy is refused"
            yield NotChecked(dataset, "login", problem, fix)
        for role in observer.sight.unseen_roles.get(dataset.key, ()):
            problem = f"the role {role} does not exist, or the executor's role cannot see it"
            yield NotChecked(dataset, "grants", problem, "create it if need be; without it the deploy is refused")


def stacks_left_behind(
    lock: Lock, records: Mapping[str, Record | DepotError], in_app: Sequence[Stack]
) -> Iterator[NotChecked]:
    """`cdk deploy` never deletes a stack. The lock tells a stack that this app has given up from another app's."""
    paths, stack_names = {stack.path for stack in in_app}, {stack.name for stack in in_app}
    locked: list[Entry | Loss] = [*lock.datasets, *(lock.accepted or ())]
    for name in sorted(
        {
            record_name(each.environment, names.dataset_id(each.environment, each.bucket, each.namespace))
            for each in locked
            if each.stack and not any(f"{each.stack}/".startswith(f"{path}/") for path in paths)
        }
    ):
        record = records.get(name)
        if (
            isinstance(record, Record)
            and record.stack.name not in stack_names
            and cloudformation.stack_exists(record.stack_id)
        ):
            declared, stack = record.declaration, record.stack.name
            problem = f'the app no longer has the stack {stack}, which stays deployed with "{declared.dataset.alias}"'
            drops = ", which drops every table of that dataset" * declared.auto_delete_tables
            fix = f"declare the stack again, or run `aws cloudformation delete-stack --stack-name {stack}`{drops}"
            yield NotChecked(None, "stack", problem, fix)
