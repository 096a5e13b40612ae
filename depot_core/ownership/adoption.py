"""The rules for a namespace that exists before its dataset does."""

from collections.abc import Iterator
from dataclasses import dataclass

from depot_core import locations
from depot_core.errors import Code, DepotError
from depot_core.steps import Description, Refusal, Step
from depot_core.stored.properties import Identity, NamespaceManagement
from depot_core.stored.records import Pin, Record, StackId

WORDS = 'namespace_management="ADOPTED"'


@dataclass(frozen=True)
class AdoptNamespace(Step):
    namespace: str

    def describe(self) -> Description:
        summary = "adopt the namespace. Depot guards its name and keeps the package's tables, and never deletes it"
        return Description(kind="adopt", link="namespace", object=self.namespace, summary=summary)


def check_managed(dataset: Identity, stack: StackId, record: Record | None, pin: Pin | None) -> Iterator[Refusal]:
    """For a new guard of a MANAGED dataset whose namespace exists. That is right only if the stack made it."""
    if record:
        made_here = record.stack == stack and record.declaration.management is NamespaceManagement.MANAGED
    else:
        made_here = pin is not None and any(holder.stack_id == stack.arn for holder in pin.holders)
    if not made_here:
        yield namespace_exists(dataset, None)


def namespace_exists(dataset: Identity, holder: Identity | None) -> Refusal:
    """`holder` is the dataset that has the namespace now, if there is one."""
    problem = f'it is MANAGED, but the namespace "{dataset.namespace}" already exists, so creating it would fail'
    kind, location = "mode", locations.of(dataset)
    fix = (
        f"to keep its tables, set {WORDS} in {location.service} and leave removal_policy out. "
        f"{location.adoption_advice}. To start empty, set another namespace_name"
    )
    if holder and holder.environment != dataset.environment:
        problem = f'its environment changes from "{holder.environment}" to "{dataset.environment}". Then {problem}'
        kind, fix = "rename", f'keep the environment name "{holder.environment}", or set {WORDS} in {location.service}'
    error = DepotError(dataset.label, problem, fix=fix, code=Code.NOT_OURS)
    return Refusal(kind, "namespace", dataset.namespace, error)
