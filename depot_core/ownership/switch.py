"""The rules for a switch from MANAGED to EXTERNAL or ADOPTED."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from depot_core import names
from depot_core.errors import Code, DepotError
from depot_core.steps import Description, Refusal, Step
from depot_core.stored.properties import Declaration, Removal, TablesProperties


@dataclass(frozen=True)
class Release(Step):
    namespace: str

    def describe(self) -> Description:
        summary = "the dataset becomes EXTERNAL. Depot leaves this namespace as it is, and no longer guards its name"
        return Description(kind="release", link="namespace", object=self.namespace, summary=summary)


def may_replace(new: Declaration, old: Declaration | None) -> bool:
    """Whether an event can be part of a switch that ends another dataset of the stack.

    A switch that changes the namespace or the environment's name arrives as the Create of another dataset. If the
    stack has that other dataset already, it arrives as an Update that gives it a new alias or path.
    """
    return old is None or (old.dataset.alias, old.path) != (new.dataset.alias, new.path)


def check(want: TablesProperties, deployed: Iterable[Declaration]) -> Iterator[Refusal]:
    """Refuses a switch whose cleanup would delete what is still wanted. `deployed` is of the same stack."""
    new, mode = want.declaration.dataset, want.declaration.management
    for old in deployed:
        if old.removal is not Removal.DESTROY or old.dataset.dataset_id in want.namesakes:
            continue
        same_alias = names.alias_key(old.dataset.alias) == names.alias_key(new.alias)
        if (old.dataset.bucket, old.dataset.namespace) == (new.bucket, new.namespace):
            problem = f'namespace "{new.namespace}" is deployed under DESTROY, so the switch to {mode} would delete it'
            fix = "deploy it as MANAGED with removal_policy=RemovalPolicy.RETAIN first, then switch"
        elif old.auto_delete_tables and (same_alias or old.path == want.declaration.path):
            problem = f'the switch to {mode} "{new.namespace}" would drop every table in "{old.dataset.namespace}"'
            fix = "deploy it as MANAGED without auto_delete_tables first, then switch"
        else:
            continue
        error = DepotError(new.label, problem, fix=fix, code=Code.UNSAFE_CHANGE)
        yield Refusal("mode", "namespace", old.dataset.namespace, error)
        return
