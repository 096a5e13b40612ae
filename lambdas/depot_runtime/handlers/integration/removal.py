"""A Delete, and the undoing of a Create or a claim."""

import os
from dataclasses import replace

from depot_adapters.aws import cloudformation, ssm
from depot_adapters.aws.notes import Notes
from depot_adapters.log import log
from depot_adapters.snowflake import observe, read
from depot_adapters.snowflake.apply import Applier
from depot_adapters.snowflake.session import Session, connect
from depot_core import names
from depot_core.errors import Code, DepotError
from depot_core.snowflake import plan, refusals, views
from depot_core.snowflake.steps import DropThrowaway
from depot_core.steps import Step, raise_refusals
from depot_core.stored.ids import IntegrationId
from depot_core.stored.login import Login
from depot_core.stored.marker import Marker, Owner, owned_by
from depot_core.stored.properties import Access, IntegrationProperties, SnowflakeSettings
from depot_runtime.handlers.integration import lake
from depot_runtime.handlers.integration.event import Request, applier_for, integration_name, whole_fix


def delete(request: Request) -> None:
    issued, old = IntegrationId.parse(request.physical_id), request.properties
    if issued is None and not request.undoes_cancelled_create:
        return
    left: list[Step] = []
    try:
        with connect(Login.from_variables(os.environ)) as session:
            account, keep = session.account, _remove(session, request, issued, left, undoing=request.rolling_back)
    except DepotError as error:
        raise whole_fix(error.reworded(fix=f"{error.fix}. {_logged(_abandoning(request, left))}")) from error
    lake.revoke(request, old, keep=keep)
    if not old.hand_over:  # By now the note may be that of the stack which has claimed the dataset.
        Notes(old.dataset.environment, request.logical_id).forget()
    if issued and account != issued.account:
        # An update's cleanup goes on past this failure, which is the only way to put the words in the stack's events.
        problem = f"its objects are left in Snowflake account {issued.account}; the executor now logs in to {account}"
        by_hand = refusals.unseen_removal(old.dataset, integration_name(request), old.settings.database_name)
        fix = _logged(f"in {issued.account}, as the old executor's role, {by_hand}")
        raise whole_fix(DepotError(old.dataset.label, problem, fix=fix, code=Code.NOT_OURS))


def give_back(applier: Applier, name: str | None) -> None:
    if name:
        owner = Owner.of(applier.stack, applier.dataset)
        listing = read.databases(applier.session)
        for step in plan.give_back(owner, name, listing):
            applier.apply([step, *views.follow(applier.dataset, step, listing)])


def unmake_queries(applier: Applier) -> None:
    """Drops the queries' database if this event created it, since nobody can have put anything there yet."""
    if applier.database_name and (name := names.queries_database(applier.database_name)) in applier.made:
        if views.find(applier.stack, applier.dataset, read.databases(applier.session, name), [applier.database_name]):
            applier.apply([DropThrowaway(name)])
        applier.made.remove(name)


def unmake(applier: Applier) -> None:
    """Drops what this event created, and nothing that it found."""
    try:
        have = observe.objects(applier.session, applier.stack, applier.dataset)
        if have.database and have.database.name in applier.made:
            applier.apply(
                views.remove(
                    applier.dataset, observe.with_queries(applier.session, applier.stack, applier.dataset, have).views
                )
            )
        applier.apply(plan.unmake(applier.stack, applier.dataset, have, applier.made))
        applier.made.clear()
        give_back(applier, applier.database_name)
    except DepotError:
        if applier.made:
            made = (name if name in applier.made else None for name in (applier.integration, applier.database_name))
            advice = f"a retry replaces it. If you will not retry, {refusals.unseen_removal(applier.dataset, *made)}"
            log("may be left in Snowflake", level="WARN", removal=advice)
        raise


def undo(session: Session, request: Request, attempt: IntegrationProperties) -> None:
    """Does what the Delete of a new physical id would do in a rollback."""
    request = replace(request, properties=attempt)
    lake.revoke(request, attempt, keep=_remove(session, request, None, [], undoing=True))


def undo_claim(session: Session, request: Request, claim: Marker) -> None:
    """Does the Delete that an outage kept another stack from doing, in that stack's name."""
    want, gone = request.properties, request.stack.beside(claim.owner.stack)
    dataset = replace(want.dataset, integration=claim.owner.integration)
    attempt = replace(want, dataset=dataset, access=claim.lake_access or want.access, hand_over=claim.free)
    undo(session, replace(request, stack=gone), attempt)


def _remove(
    session: Session, request: Request, issued: IntegrationId | None, left: list[Step], *, undoing: bool
) -> Access | None:
    """Returns what the role must still hold in Lake Formation. If it fails, `left` has the steps that remain."""
    old, dataset, applier = request.properties, request.properties.dataset, applier_for(session, request)
    have = observe.objects(session, request.stack, dataset)
    if have.database and have.database.marker.found:
        nothing = SnowflakeSettings(catalog_api=old.settings.catalog_api, refresh_interval_seconds=0)
        have = replace(have, shares=observe.sharing(session, have.database, dataset.namespace, nothing))
    marker = have.integration.marker if have.integration else None
    have = observe.with_queries(session, request.stack, dataset, have, old.settings.database_name)
    ours = owned_by(marker, Owner.of(request.stack, dataset))
    if issued and issued.account != session.account:
        # Nothing here is this id's. If the dataset lives on here, it goes on using the role's grants.
        return marker.lake_access if marker and ours else None
    if have.integration and not ours and not (old.hand_over or dataset.integration):
        log("spared, as it lacks this dataset's marker", level="WARN", integration=applier.integration)
    generation = issued.generation if issued else 0
    lenders = [each.stack.name for each in ssm.lenders(dataset)] if marker and marker.lender else []
    teardown = plan.teardown(request.stack, old, have, generation=generation, rolling_back=undoing, lenders=lenders)
    left += teardown.steps
    if dataset.integration and ours:
        # Now, because only the marker says what the role held before.
        raise_refusals(teardown.steps)
        lake.revoke(request, old, keep=teardown.lake_access, marker=marker, leaving=True)
        if teardown.lent_access:
            lake.grant(replace(old, access=teardown.lent_access))
    while left:
        applier.apply(left[:1])
        del left[0]
    if undoing:
        give_back(applier, applier.database_name)
    return teardown.lake_access


def _abandoning(request: Request, left: list[Step]) -> str:
    """How to finish a failed Delete by hand. `left` has no statements if Snowflake could not be read."""
    dataset, database = request.properties.dataset, request.properties.settings.database_name
    if request.properties.hand_over and not left:
        return f"Drop nothing: the dataset was handed over. A stack's deletion may retain {request.logical_id}"
    seen = "; ".join(statement for step in left for statement in step.statements)
    if not (request.rolling_back or cloudformation.is_cleaning_up(request.stack.arn)):
        by_hand = f"run {seen}" if seen else refusals.unseen_removal(dataset, integration_name(request), database)
        return (
            f"Or abandon the objects: delete the stack with --retain-resources {request.logical_id}, and later, as the "
            f"executor's role, {by_hand}"
        )
    if seen:
        return f"The deploy goes on. To remove what is left, as the executor's role, run {seen}"
    # The stack lives on, and so may the integration. Another dataset may have taken over the database's name.
    return (
        "The deploy goes on. Later, `depot doctor` lists what is left. Drop nothing by its old name: this dataset's "
        f"objects are those with {dataset.dataset_id} in their comment"
    )


def _logged(advice: str) -> str:
    """Long names can push the advice out of the reason."""
    log("left in Snowflake", level="WARN", removal=advice)
    return advice
