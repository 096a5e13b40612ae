"""A Create or an Update, also the one that a rollback sends."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from depot_adapters import waiting
from depot_adapters.aws.lake_formation import LakeFormation
from depot_adapters.log import log
from depot_adapters.snowflake import observe, verify
from depot_adapters.snowflake.apply import Applier
from depot_adapters.snowflake.session import Session, connect
from depot_core.errors import DepotError
from depot_core.ownership import recovery
from depot_core.snowflake import adoption, plan, refusals
from depot_core.snowflake.model import Actual
from depot_core.snowflake.steps import CreateDatabase, CreateIntegration
from depot_core.steps import Step, raise_refusals
from depot_core.stored.ids import IntegrationId
from depot_core.stored.login import Login
from depot_core.stored.marker import Owner
from depot_core.stored.properties import IntegrationProperties
from depot_runtime.handlers import attempts, resource
from depot_runtime.handlers.integration import contents, lake, notes, removal
from depot_runtime.handlers.integration.event import Request, applier_for, whole_fix

_SECONDS_TO_SHARE = 120


def apply(request: Request) -> str:
    if request.rolling_back:
        # First, so that the role gets its old rights back even with Snowflake unreachable.
        try:
            lake.grant(request.properties)
            lake.revoke_previous(request, None)
        except Exception as error:
            log("could not restore the grants", level="WARN", reason=resource.explain(error, "rollback").reason)
    try:
        with (
            attempts.remembered(request, request.properties.dataset.environment),
            connect(Login.from_variables(os.environ)) as session,
        ):
            return str(_converge(session, request))
    except Exception as error:
        explained = resource.explain(error, request.logical_id)
        advised = explained if request.previous else recovery.with_retry_advice(explained, request.properties.dataset)
        raise whole_fix(advised) from error


def _converge(session: Session, request: Request) -> IntegrationId:
    want, undoing, dataset = request.properties, request.rolling_back, request.properties.dataset
    first, issued = IntegrationId.first(session.account, dataset), IntegrationId.parse(request.physical_id)
    current = issued if issued and replace(issued, generation=0) == first else None
    if undoing and request.previous and request.previous.dataset.integration != dataset.integration:
        # The rollback of a replacement that never answered: no Delete will come for what it did.
        removal.undo(session, request, request.previous)
    have, creating = _observe(session, request, want), request.physical_id is None
    while not creating and (step := adoption.claim_to_undo(Owner.of(request.stack, dataset), have)):
        removal.undo_claim(session, request, step.claim)
        before, have = have, _observe(session, request, want)
        if have == before:
            raise refusals.must_adopt(dataset, step.name, want.role_arn).error
    steps = plan.converge(
        request.stack,
        want,
        have,
        generation=(current or first).generation,
        previous=request.previous,
        coming=want.tables,
        rolling_back=undoing,
        creating=creating,
    )
    raise_refusals(steps.steps)
    if not undoing:
        notes.keep(request, have, steps.views)
    applier = applier_for(session, request)
    with resource.undo_on_failure() as undo:
        has_new_role = creating or (issued and issued.adopted)
        if has_new_role and any(isinstance(step, CreateIntegration) for step in steps.integration):
            undo(lambda: lake.revoke(request, want, keep=None))
        # After a move to another account, the rollback logs in to the old one and could not clean up here.
        if current is None and dataset.integration:
            undo(lambda: removal.undo(session, request, want))
        elif current is None:
            undo(lambda: removal.unmake(applier))
        applier.apply([*steps.drops, *steps.adoptions])
        if not undoing:
            lake.grant(want)
        applier.apply(steps.integration)
        tables = [] if undoing else verify.integration(session, applier.integration, want)
        applier.apply(steps.database)
        if want.settings.database_name and not undoing:
            # Engines' tables are awaited only to share a new database, since one that is broken would slow each update.
            is_new = any(isinstance(step, CreateDatabase) for step in steps.database)
            declared, others = (
                set(tables) & set(want.tables),
                tables if is_new and (steps.shares or want.settings.roles or want.settings.has_volume) else (),
            )
            verify.discovery(session, dataset, want.settings.database_name, declared, others, applier.apply)
            if is_new and want.settings.has_volume and not declared:
                verify.reading(session, dataset, want.settings.database_name)
        elif want.settings.database_name and request.previous:
            # A table that gets its old name back is a new object in Snowflake, and has to be there to be granted.
            back = set(want.tables) - set(request.previous.tables) - set(have.shares.tables)
            with suppress(DepotError):
                verify.discovery(session, dataset, want.settings.database_name, (), back, applier.apply)
        _refresh(applier, steps.refreshes)
        applier.apply(steps.shares)
        undo(lambda: removal.unmake_queries(applier))
        contents.converge(request, applier, steps.views)
        marker = have.integration.marker if have.integration else None
        if undoing:
            notes.restore(request, applier)
            if dataset.integration:
                lake.revoke_previous(request, marker)
            if request.previous and request.previous.settings.database_name != want.settings.database_name:
                removal.give_back(applier, request.previous.settings.database_name)
        # When the id changes, the old id's Delete revokes, so that a rollback has nothing to restore.
        elif current and steps.generation == current.generation:
            lake.revoke_previous(request, marker)
        if (claim := steps.claim) and claim.lender and claim.lender.lake_access:
            lake.revoke(request, replace(want, access=claim.lender.lake_access), keep=want.access, marker=claim)
    return replace(first, generation=steps.generation)


def _observe(session: Session, request: Request, want: IntegrationProperties) -> Actual:
    dataset, wishes = want.dataset, want.settings
    have = observe.objects(session, request.stack, dataset, volume_name=wishes.volume_name)
    if have.database and (wishes.database_name or have.database.marker.found):
        have = replace(have, shares=observe.sharing(session, have.database, dataset.namespace, wishes))
    have = observe.offer(session, request.stack, dataset, wishes, have, with_grants=True)
    old = request.previous
    former = old.settings.database_name if old and old.dataset.integration == dataset.integration else None
    have = observe.with_queries(session, request.stack, dataset, have, former, wishes.database_name)
    if have.offer and want.lake_formation_admin:
        held = LakeFormation(want.lake_formation_admin).held(lake.target(want))
        have = replace(have, offer=replace(have.offer, lake={on: tuple(sorted(each)) for on, each in held.items()}))
    return have


def _refresh(applier: Applier, steps: Sequence[Step]) -> None:
    """Hundreds of tables may take longer than the function has, and then every retry would fail in the same way."""
    for done, step in enumerate(steps):
        if waiting.seconds_left() < _SECONDS_TO_SHARE:
            message = "out of time: Snowflake still shows the old columns; run `depot refresh`"
            log(message, level="WARN", tables=len(steps) - done)
            return
        applier.apply([step])
