"""Stores what a deploy overwrites in Snowflake, and restores it in a rollback."""

from depot_adapters.aws.notes import Notes
from depot_adapters.snowflake.apply import Applier
from depot_core.snowflake import model
from depot_core.snowflake.model import Actual
from depot_core.snowflake.shares import SetParameter
from depot_core.stored.undo import Note
from depot_runtime.handlers.integration.event import Request


def _notes(request: Request) -> Notes | None:
    """None if neither side of the event declares a cache, which spares most deploys a call."""
    if any(each and model.wanted_caches(each.settings) for each in (request.properties, request.previous)):
        return Notes(request.properties.dataset.environment, request.logical_id)
    return None


def keep(request: Request, have: Actual) -> None:
    """Stores the cache settings that somebody made by hand, and that the dataset now declares."""
    if request.previous and (notes := _notes(request)):
        noted = model.noted_caches(have.database.marker) if have.database else []
        by_hand = {table: seconds for table, seconds in have.shares.caches.items() if table not in noted}
        notes.keep(Note(deploy=request.deploy, caches=by_hand))


def restore(request: Request, applier: Applier) -> None:
    database, namespace = request.properties.settings.database_name, request.properties.dataset.namespace
    if database and (notes := _notes(request)):
        stored = notes.read(request.deploy).caches
        applier.apply(SetParameter(database, namespace, table, None, seconds) for table, seconds in stored.items())
        notes.forget()
