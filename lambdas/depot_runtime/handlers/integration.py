"""Custom::DepotSnowflakeIntegration: a dataset's Lake Formation grants, catalog integration and linked database."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from depot_adapters import waiting
from depot_adapters.aws import cloudformation, ssm
from depot_adapters.aws.lake_formation import LakeFormation
from depot_adapters.aws.notes import Notes
from depot_adapters.log import log
from depot_adapters.snowflake import observe, read, verify
from depot_adapters.snowflake.apply import Applier
from depot_adapters.snowflake.session import Session, connect
from depot_core import names
from depot_core.access import lake
from depot_core.errors import REASON_LIMIT, Code, DepotError, shorten
from depot_core.ownership import recovery
from depot_core.snowflake import adoption, model, plan, refusals
from depot_core.snowflake.model import Actual
from depot_core.snowflake.shares import SetParameter
from depot_core.snowflake.steps import CreateDatabase, CreateIntegration
from depot_core.steps import Step, raise_refusals
from depot_core.stored.ids import IntegrationId
from depot_core.stored.login import Login
from depot_core.stored.marker import Marker, Owner, owned_by
from depot_core.stored.properties import Access, IntegrationProperties
from depot_core.stored.undo import Note
from depot_runtime.handlers import attempts, resource

Request = resource.Request[IntegrationProperties]
_SECONDS_TO_SHARE = 120


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    return resource.serve(
        event,
        context,
        IntegrationProperties,
        apply=_apply,
        delete=_delete,
        attributes=lambda request, physical_id: {"IntegrationName": _name(request)},
    )


def _name(request: Request) -> str:
    return request.properties.dataset.integration_name(request.stack.account, request.stack.region)


def _apply(request: Request) -> str:
    if request.rolling_back:
        # First, so that the role gets its old rights back even with Snowflake unreachable.
        try:
            _grant(request.properties)
            _revoke_previous(request, None)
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
        raise _whole_fix(explained if request.previous else recovery.with_retry_advice(explained)) from error


def _converge(session: Session, request: Request) -> IntegrationId:
    want, undoing, dataset = request.properties, request.rolling_back, request.properties.dataset
    first, issued = IntegrationId.first(session.account, dataset), IntegrationId.parse(request.physical_id)
    current = issued if issued and replace(issued, generation=0) == first else None
    if undoing and request.previous and request.previous.dataset.integration != dataset.integration:
        # The rollback of a replacement that never answered: no Delete will come for what it did.
        _undo(session, request, request.previous)
    have, creating = _observe(session, request, want), request.physical_id is None
    while not creating and (step := adoption.claim_to_undo(Owner.of(request.stack, dataset), have)):
        _undo_claim(session, request, step.claim)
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
        _note_caches(request, have)
    applier = _applier(session, request)
    with resource.undo_on_failure() as undo:
        has_new_role = creating or (issued and issued.adopted)
        if has_new_role and any(isinstance(step, CreateIntegration) for step in steps.integration):
            undo(lambda: _revoke(request, want, keep=None))
        # After a move to another account, the rollback logs in to the old one and could not clean up here.
        if current is None and dataset.integration:
            undo(lambda: _undo(session, request, want))
        elif current is None:
            undo(lambda: _unmake(applier))
        applier.apply([*steps.drops, *steps.adoptions])
        if not undoing:
            _grant(want)
        applier.apply(steps.integration)
        tables = [] if undoing else verify.integration(session, applier.integration, want)
        applier.apply(steps.database)
        if want.settings.database_name and not undoing:
            # Engines' tables are awaited only to share a new database, since one that is broken would slow each update.
            is_new = any(isinstance(step, CreateDatabase) for step in steps.database)
            declared, others = set(tables) & set(want.tables), tables if is_new and steps.shares else ()
            verify.discovery(session, dataset, want.settings.database_name, declared, others, applier.apply)
        elif want.settings.database_name and request.previous:
            # A table that gets its old name back is a new object in Snowflake, and has to be there to be granted.
            back = set(want.tables) - set(request.previous.tables) - set(have.shares.tables)
            with suppress(DepotError):
                verify.discovery(session, dataset, want.settings.database_name, (), back, applier.apply)
        _refresh(applier, steps.refreshes)
        applier.apply(steps.shares)
        marker = have.integration.marker if have.integration else None
        if undoing:
            _restore_caches(request, applier)
            if dataset.integration:
                _revoke_previous(request, marker)
            if request.previous and request.previous.settings.database_name != want.settings.database_name:
                _give_back(applier, request.previous.settings.database_name)
        # When the id changes, the old id's Delete revokes, so that a rollback has nothing to restore.
        elif current and steps.generation == current.generation:
            _revoke_previous(request, marker)
        if (claim := steps.claim) and claim.lender and claim.lender.lake_access:
            _revoke(request, replace(want, access=claim.lender.lake_access), keep=want.access, marker=claim)
    return replace(first, generation=steps.generation)


def _observe(session: Session, request: Request, want: IntegrationProperties) -> Actual:
    dataset, wishes = want.dataset, want.settings
    have = observe.objects(session, request.stack, dataset)
    if have.database and (wishes.database_name or have.database.marker.found):
        have = replace(have, shares=observe.sharing(session, have.database, dataset.namespace, wishes))
    have = observe.offer(session, request.stack, dataset, wishes, have, with_grants=True)
    if have.offer and want.lake_formation_admin:
        held = LakeFormation(want.lake_formation_admin).held(_target(want))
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


def _applier(session: Session, request: Request) -> Applier:
    return Applier(session, request.stack, request.properties.dataset, request.properties.settings.database_name)


def _notes(request: Request) -> Notes | None:
    """None if neither side of the event declares a cache, which spares most deploys a call."""
    if any(each and model.wanted_caches(each.settings) for each in (request.properties, request.previous)):
        return Notes(request.properties.dataset.environment, request.logical_id)
    return None


def _note_caches(request: Request, have: Actual) -> None:
    """Stores the cache settings that somebody made by hand, and that the dataset now declares."""
    if request.previous and (notes := _notes(request)):
        noted = model.noted_caches(have.database.marker) if have.database else []
        by_hand = {table: seconds for table, seconds in have.shares.caches.items() if table not in noted}
        notes.keep(Note(deploy=request.deploy, caches=by_hand))


def _restore_caches(request: Request, applier: Applier) -> None:
    database, namespace = request.properties.settings.database_name, request.properties.dataset.namespace
    if database and (notes := _notes(request)):
        stored = notes.read(request.deploy).caches
        applier.apply(SetParameter(database, namespace, table, None, seconds) for table, seconds in stored.items())
        notes.forget()


def _give_back(applier: Applier, name: str | None) -> None:
    if name:
        owner = Owner.of(applier.stack, applier.dataset)
        applier.apply(plan.give_back(owner, name, read.databases(applier.session)))


def _unmake(applier: Applier) -> None:
    """Drops what this event created, and nothing that it found."""
    try:
        have = observe.objects(applier.session, applier.stack, applier.dataset)
        applier.apply(plan.unmake(applier.stack, applier.dataset, have, applier.made))
        applier.made.clear()
        _give_back(applier, applier.database_name)
    except DepotError:
        if applier.made:
            names = (name if name in applier.made else None for name in (applier.integration, applier.database_name))
            advice = f"a retry replaces it. If you will not retry, {refusals.unseen_removal(applier.dataset, *names)}"
            log("may be left in Snowflake", level="WARN", removal=advice)
        raise


def _undo(session: Session, request: Request, attempt: IntegrationProperties) -> None:
    """Does what the Delete of a new physical id would do in a rollback."""
    request = replace(request, properties=attempt)
    _revoke(request, attempt, keep=_remove(session, request, None, [], undoing=True))


def _undo_claim(session: Session, request: Request, claim: Marker) -> None:
    """Does the Delete that an outage kept another stack from doing, in that stack's name."""
    want, gone = request.properties, request.stack.beside(claim.owner.stack)
    dataset = replace(want.dataset, integration=claim.owner.integration)
    attempt = replace(want, dataset=dataset, access=claim.lake_access or want.access, hand_over=claim.free)
    _undo(session, replace(request, stack=gone), attempt)


def _remove(
    session: Session, request: Request, issued: IntegrationId | None, left: list[Step], *, undoing: bool
) -> Access | None:
    """Returns what the role must still hold in Lake Formation. If it fails, `left` has the steps that remain."""
    old, dataset, applier = request.properties, request.properties.dataset, _applier(session, request)
    have = observe.objects(session, request.stack, dataset)
    if have.database and have.database.marker.found:
        nothing = replace(old.settings, reader_roles=(), writer_roles=())
        have = replace(have, shares=observe.sharing(session, have.database, dataset.namespace, nothing))
    marker = have.integration.marker if have.integration else None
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
        _revoke(request, old, keep=teardown.lake_access, marker=marker, leaving=True)
        if teardown.lent_access:
            _grant(replace(old, access=teardown.lent_access))
    while left:
        applier.apply(left[:1])
        del left[0]
    if undoing:
        _give_back(applier, applier.database_name)
    return teardown.lake_access


def _delete(request: Request) -> None:
    issued, old = IntegrationId.parse(request.physical_id), request.properties
    if issued is None and not request.undoes_cancelled_create:
        return
    left: list[Step] = []
    try:
        with connect(Login.from_variables(os.environ)) as session:
            account, keep = session.account, _remove(session, request, issued, left, undoing=request.rolling_back)
    except DepotError as error:
        raise _whole_fix(error.reworded(fix=f"{error.fix}. {_logged(_abandoning(request, left))}")) from error
    _revoke(request, old, keep=keep)
    if not old.hand_over:  # By now the note may be that of the stack which has claimed the dataset.
        Notes(old.dataset.environment, request.logical_id).forget()
    if issued and account != issued.account:
        # An update's cleanup goes on past this failure, which is the only way to put the words in the stack's events.
        problem = f"its objects are left in Snowflake account {issued.account}; the executor now logs in to {account}"
        removal = refusals.unseen_removal(old.dataset, _name(request), old.settings.database_name)
        fix = _logged(f"in {issued.account}, as the old executor's role, {removal}")
        raise _whole_fix(DepotError(old.dataset.label, problem, fix=fix, code=Code.NOT_OURS))


def _abandoning(request: Request, left: list[Step]) -> str:
    """How to finish a failed Delete by hand. `left` has no statements if Snowflake could not be read."""
    dataset, database = request.properties.dataset, request.properties.settings.database_name
    if request.properties.hand_over and not left:
        return f"Drop nothing: the dataset was handed over. A stack's deletion may retain {request.logical_id}"
    seen = "; ".join(statement for step in left for statement in step.statements)
    if not (request.rolling_back or cloudformation.is_cleaning_up(request.stack.arn)):
        removal = f"run {seen}" if seen else refusals.unseen_removal(dataset, _name(request), database)
        return (
            f"Or abandon the objects: delete the stack with --retain-resources {request.logical_id}, and later, as the "
            f"executor's role, {removal}"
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


def _grant(want: IntegrationProperties) -> None:
    if want.lake_formation_admin:
        LakeFormation(want.lake_formation_admin).apply(lake.plan(_target(want), want.access))


def _target(properties: IntegrationProperties) -> lake.Target:
    return lake.Target(properties.role_arn, properties.dataset.bucket, properties.dataset.namespace)


def _revoke_previous(request: Request, marker: Marker | None) -> None:
    old, new = request.previous, request.properties
    if old and (old.dataset.dataset_id, old.dataset.integration) == (new.dataset.dataset_id, new.dataset.integration):
        _revoke(request, old, keep=model.lake_access(new) if old.role_arn == new.role_arn else None, marker=marker)


def _revoke(
    request: Request,
    old: IntegrationProperties,
    *,
    keep: Access | None,
    marker: Marker | None = None,
    leaving: bool = False,
) -> None:
    """Revokes what `old` granted and `keep` does not need. An adopted role loses nothing without its `marker`."""
    if model.lake_access(old) in (None, keep) or (old.dataset.integration and marker is None):
        return
    stack = request.stack
    default = f"arn:{stack.partition}:iam::{stack.account}:role/{names.LAKE_FORMATION_ADMIN_PREFIX}{stack.region}"
    # The function may assume only the admin that is configured now, and the default one.
    for admin in dict.fromkeys([request.properties.lake_formation_admin or old.lake_formation_admin, default]):
        try:
            service = LakeFormation(admin)
        except DepotError:
            continue
        service.apply(lake.plan(_target(old), keep, old.access, spared=lake.found(marker, leaving=leaving)))
        return
    # The role is about to go, or to lose its Glue rights, so these grants give nothing and are not worth a stuck stack.
    log("no admin can revoke the Lake Formation grants", level="WARN", role=old.role_arn)


def _whole_fix(error: DepotError) -> DepotError:
    """Shortens the problem rather than the fix, whose end says what to do next."""
    room = REASON_LIMIT - len(f"Fix: {error.fix}. Cause: {error.where}: ")
    return error.reworded(problem=shorten(error.problem, max(room, 100)))
