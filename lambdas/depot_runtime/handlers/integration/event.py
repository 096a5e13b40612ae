"""What the parts of this handler share."""

from depot_adapters.snowflake.apply import Applier
from depot_adapters.snowflake.session import Session
from depot_core.errors import REASON_LIMIT, DepotError, shorten
from depot_core.stored.properties import IntegrationProperties
from depot_runtime.handlers import resource

Request = resource.Request[IntegrationProperties]


def integration_name(request: Request) -> str:
    return request.properties.dataset.integration_name(request.stack.account, request.stack.region)


def applier_for(session: Session, request: Request) -> Applier:
    return Applier(session, request.stack, request.properties.dataset, request.properties.settings.database_name)


def whole_fix(error: DepotError) -> DepotError:
    """Shortens the problem rather than the fix, whose end says what to do next."""
    room = REASON_LIMIT - len(f"Fix: {error.fix}. Cause: {error.where}: ")
    return error.reworded(problem=shorten(error.problem, max(room, 100)))
