"""Stores what a deploy overwrites in Snowflake, and restores it in a rollback."""

from collections.abc import Sequence

from depot_adapters.aws.notes import Notes
from depot_adapters.snowflake.apply import Applier
from depot_core import names
from depot_core.snowflake import masks, model, named, views
from depot_core.snowflake.model import Actual
from depot_core.snowflake.shares import SetParameter
from depot_core.steps import Step
from depot_core.stored.undo import Note
from depot_runtime.handlers.integration.event import Request


def _notes(request: Request) -> Notes | None:
    """None if neither side of the event declares a cache, a mask or a query, which spares most deploys a call."""
    sides = filter(None, (request.properties, request.previous))
    if any(model.wanted_caches(each.settings) or each.settings.masking_policies or each.queries for each in sides):
        return Notes(request.properties.dataset.environment, request.logical_id)
    return None


def keep(request: Request, have: Actual, for_queries: Sequence[Step]) -> None:
    """Stores the cache settings, masks and grants that somebody made by hand, and that the deploy would lose."""
    if not (request.previous and (notes := _notes(request))):
        return
    marker, columns = have.database.marker if have.database else None, have.shares.columns
    noted, depots = (model.noted_caches(marker), marker.masks or {}) if marker else ([], {})
    caches = {table: seconds for table, seconds in have.shares.caches.items() if table not in noted}
    policies = {
        f"{table}.{column}": policy
        for table, wanted in masks.by_table(request.properties.settings.masking_policies).items()
        for column in wanted
        if (policy := columns.get(table, {}).get(column)) and not depots.get(f"{table}.{column}")
    }
    dropped = [step.name for step in for_queries if isinstance(step, views.DropView)]
    readers = views.granted_by_hand(have.views, dropped) if have.views else None
    notes.keep(Note(deploy=request.deploy, caches=caches, masks=policies or None, view_readers=readers or None))


def masks_by_hand(request: Request) -> dict[str, str]:
    return (notes.read(request.deploy).masks or {}) if (notes := _notes(request)) else {}


def restore(request: Request, applier: Applier) -> None:
    database, namespace = request.properties.settings.database_name, request.properties.dataset.namespace
    if not (database and (notes := _notes(request))):
        return
    note, place = notes.read(request.deploy), named.Place(names.queries_database(database), namespace, "VIEW")
    applier.apply(SetParameter(database, namespace, table, None, seconds) for table, seconds in note.caches.items())
    for view, roles in (note.view_readers or {}).items():
        applier.apply(named.Grant(place, role, (view,), if_exists=True, with_usage=False) for role in roles)
    notes.forget()
