"""Lists what Depot has made in a Snowflake account, so that what no dataset uses can be found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from depot_core.snowflake import preflight, refusals, statements
from depot_core.snowflake.model import Listed
from depot_core.snowflake.steps import DropThrowaway
from depot_core.stored.marker import Marker
from depot_core.stored.records import StackId


@dataclass(frozen=True)
class Marked:
    """STATUS gives these by their field names."""

    kind: str
    name: str
    stack: str
    dataset_id: str
    removal: str


def marked(
    stack: StackId,
    listing: Iterable[Listed],
    integrations: Mapping[str, Marker | None],
    volumes: Mapping[str, Marker | None],
) -> list[Marked]:
    """What was made from the stack's AWS account and region, by any stack, and does not wait to be claimed."""
    objects = [("integration", name, marker, refusals.removal(name, None)) for name, marker in integrations.items()]
    objects += [("volume", name, marker, statements.drop_volume(name)) for name, marker in volumes.items()]
    for each in listing:
        if each.linked:
            objects.append(("database", each.name, each.marker, refusals.removal(None, each.name)))
        elif each.marker and preflight.is_throwaway(each.marker.owner):
            objects.append(("database", each.name, each.marker, DropThrowaway(each.name).statements[0]))
    return [
        Marked(kind, name, marker.owner.stack, marker.owner.dataset_id, _undoing(kind, name, marker) or removal)
        for kind, name, marker, removal in sorted(objects, key=lambda found: found[:2])
        if marker and not marker.free and (marker.owner.account, marker.owner.region) == (stack.account, stack.region)
    ]


def _undoing(kind: str, name: str, marker: Marker) -> str | None:
    """An adopted object only loses its marker."""
    return statements.set_comment(kind, name, marker.found.comment) if marker.found else None
