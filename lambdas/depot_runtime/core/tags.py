"""The cost tags, and which of a table's tags to change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from depot_runtime.core import names
from depot_runtime.core.payloads import Declaration, Identity, NamespaceManagement

DATASET_ID = "depot:dataset:id"
LIMIT = 50


@dataclass(frozen=True)
class Change:
    put: dict[str, str] = field(default_factory=dict)
    remove: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.put or self.remove)


def cost_tags(dataset: Identity, location: str) -> dict[str, str]:
    return {
        DATASET_ID: dataset.dataset_id,
        "depot:dataset:alias": names.tag_value(dataset.alias),
        "depot:location:id": names.location_id(dataset.environment, location),
        "depot:location:name": names.tag_value(location),
        "depot:location:type": "S3Tables",
    }


def plan(want: Declaration, have: Mapping[str, str], earlier: Iterable[Declaration] = ()) -> Change:
    """Removes a tag only when one of the `earlier` declarations set it, and nobody has changed it since."""
    own_id = want.dataset.dataset_id
    if want.management is NamespaceManagement.EXTERNAL and have.get(DATASET_ID, own_id) != own_id:
        return Change()
    stale = {key for old in earlier for key, value in old.tags.items() if have.get(key) == value} - want.tags.keys()
    return Change({key: value for key, value in want.tags.items() if have.get(key) != value}, tuple(sorted(stale)))


def undo(change: Change, before: Mapping[str, str]) -> Change:
    """What puts a table's tags back as they were `before` the change."""
    touched = [*change.put, *change.remove]
    return Change({key: before[key] for key in touched if key in before}, tuple(k for k in touched if k not in before))
