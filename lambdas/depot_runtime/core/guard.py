"""The rename guard's rules: which changes to a MANAGED dataset it refuses, and who holds a pin."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from depot_runtime.core import names
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import Declaration, Identity, Removal
from depot_runtime.core.state import Holder, Pin, StackId, delete_command, pin_name

_PREFIX = "depot-guard:1:"


@dataclass(frozen=True)
class Home:
    """Where a dataset's data is: what the guard does not let change."""

    environment: str
    bucket: str
    namespace: str

    @property
    def dataset_id(self) -> str:
        return names.dataset_id(self.environment, self.bucket, self.namespace)


def physical_id(dataset: Identity) -> str:
    """It holds the home, so that an update is checked even when the pin is gone, and a rollback always passes."""
    return f"{_PREFIX}{dataset.environment}/{dataset.bucket}/{dataset.namespace}/{names.alias_key(dataset.alias)}"


def home_left(dataset: Identity, deployed_id: str | None, pin: Pin | None) -> Home | None:
    """The home that this deploy would abandon, if any. `pin` is None when nobody else holds it."""
    homes = []
    if deployed_id and deployed_id.startswith(_PREFIX) and deployed_id.count("/") == 3:
        homes.append(Home(*deployed_id.removeprefix(_PREFIX).split("/")[:3]))
    if pin:
        homes.append(Home(dataset.environment, pin.bucket, pin.namespace))
    return next((home for home in homes if home.dataset_id != dataset.dataset_id), None)


def refusal(dataset: Identity, old: Home, deployed: Declaration | None, other_stack: str | None) -> DepotError:
    """`deployed` is from the old home's record, and `other_stack` names another stack that holds the pin."""
    changes, keep = [], []
    for what, setting, before, after in (
        ("namespace", "namespace_name", old.namespace, dataset.namespace),
        ("table bucket", "table bucket", old.bucket, dataset.bucket),
        ("environment", "environment name", old.environment, dataset.environment),
    ):
        if before != after:
            changes.append(f'its {what} from "{shorten(before, 100)}" to "{shorten(after, 100)}"')
            keep.append(f'{setting} "{before}"')
    problem = f"this deploy would change {' and '.join(changes)}, and leave its tables behind"
    if other_stack:
        return DepotError(
            dataset.label,
            f"{problem}: stack {other_stack} holds this alias",
            fix=f"give this dataset another name. If it is the same dataset, remove it from {other_stack} first, "
            f"then keep the {' and '.join(keep)} and switch to EXTERNAL",
        )
    return DepotError(
        dataset.label,
        problem,
        fix=f"keep the {' and '.join(keep)}, or switch to EXTERNAL with a namespace that exists; {_fate(deployed)}",
    )


def maybe_left_over(error: DepotError, dataset: Identity) -> DepotError:
    """For a refusal that rests on a pin alone, with no record behind it: a failed cleanup leaves such a pin."""
    command = delete_command(pin_name(dataset.environment, dataset.alias))
    fix = f"{error.fix}. If no deployed dataset has this alias any more, run {command}"
    return DepotError(error.where, error.problem, fix=fix)


def held_by_others(pin: Pin | None, holder: Holder, stack_exists: Callable[[str], bool]) -> Pin | None:
    """The pin without this holder, and without holders whose stack has gone."""
    if pin is None:
        return None
    others = tuple(
        other
        for other in pin.holders
        if other != holder and (other.stack_id == holder.stack_id or stack_exists(other.stack_id))
    )
    return replace(pin, holders=others) if others else None


def hold(dataset: Identity, holder: Holder, others: Pin | None) -> Pin:
    holders = sorted((*(others.holders if others else ()), holder), key=lambda h: (h.stack_id, h.logical_id))
    return Pin(alias=dataset.alias, bucket=dataset.bucket, namespace=dataset.namespace, holders=tuple(holders))


def other_stack(pin: Pin | None, holder: Holder) -> str | None:
    """The name of a stack that holds the pin, unless this holder's stack does too."""
    stacks = [other.stack_id for other in pin.holders] if pin else []
    return StackId(stacks[0]).name if stacks and holder.stack_id not in stacks else None


def _fate(deployed: Declaration | None) -> str:
    if deployed is None:
        return "the old namespace then follows its deployed removal policy"
    if deployed.auto_delete_tables:
        return "before that, deploy without auto_delete_tables, which would drop the old namespace's tables"
    if deployed.removal is Removal.DESTROY:
        return "the old namespace is then deleted, unless it holds a table with data"
    return "the old namespace is then retained, with its tables"
