"""The last part of a Create or an Update: masks, the grants that go table by table, and the queries."""

from collections.abc import Iterator, Sequence

from depot_adapters.log import log
from depot_adapters.snowflake import refresh
from depot_adapters.snowflake.apply import Applier
from depot_core.errors import Code, DepotError
from depot_core.snowflake import masks
from depot_core.snowflake.model import Shares
from depot_core.snowflake.named import Place
from depot_core.steps import Step
from depot_runtime.handlers import sharing
from depot_runtime.handlers.integration import notes
from depot_runtime.handlers.integration.event import Request


def converge(request: Request, applier: Applier, for_queries: Sequence[Step]) -> None:
    """A rollback does all that it can, and only logs what fails."""
    for error in _share(request, applier):
        # A suspect table is an engine's, and must not hold up the app's deploys.
        if error.code is not Code.UNSAFE_CHANGE and not request.rolling_back:
            raise error
        log("a table is not shared", level="WARN", reason=error.reason)
    for step in for_queries:
        try:
            applier.apply([step])
        except DepotError as error:
            if not request.rolling_back or error.code is Code.UNREACHABLE:
                raise
            log("left unfinished by the rollback", level="WARN", reason=error.reason)


def _share(request: Request, applier: Applier) -> list[DepotError]:
    want, wishes = request.properties, request.properties.settings
    former = request.previous.settings.masking_policies if request.previous else None
    if not (wishes.database_name and (wishes.masking_policies or wishes.limited_readers or former)):
        return []
    place = Place(wishes.database_name, want.dataset.namespace)

    def unmask(held: Shares) -> Iterator[Step]:
        by_hand = notes.masks_by_hand(request) if request.rolling_back else {}
        yield from masks.take_off(place, held, former, (wishes.masking_policies or {}) | by_hand, want)
        yield from masks.put_on(place, held, by_hand)

    database = refresh.linked(applier.session, request.stack, want.dataset, place.database)
    return sharing.share(applier, database, former=former, unmask=unmask)
