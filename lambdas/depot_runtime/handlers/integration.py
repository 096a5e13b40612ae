"""Custom::DepotSnowflakeIntegration: a dataset's Lake Formation grants, catalog integration and linked database."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from depot_runtime.adapters.lake_formation import LakeFormation
from depot_runtime.adapters.log import log
from depot_runtime.adapters.snowflake import verify
from depot_runtime.adapters.snowflake.objects import Objects
from depot_runtime.adapters.snowflake.session import Session, connect
from depot_runtime.core import names, recovery
from depot_runtime.core.errors import REASON_LIMIT, DepotError, shorten
from depot_runtime.core.login import Login
from depot_runtime.core.payloads import Access, IntegrationProperties
from depot_runtime.core.snowflake import plan, refusals
from depot_runtime.core.snowflake.ids import IntegrationId
from depot_runtime.handlers import resource

Request = resource.Request[IntegrationProperties]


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
            _revoke_previous(request)
        except Exception as error:
            log("could not restore the grants", level="WARN", reason=resource.explain(error, "rollback").reason)
    try:
        with connect(Login.from_variables(os.environ)) as session:
            return str(_converge(session, request))
    except Exception as error:
        raise _whole_fix(recovery.with_retry_advice(resource.explain(error, request.logical_id))) from error


def _converge(session: Session, request: Request) -> IntegrationId:
    want, undoing = request.properties, request.rolling_back
    objects = Objects(session, request.stack, want)
    first, issued = IntegrationId(session.account, want.dataset.dataset_id), IntegrationId.parse(request.physical_id)
    current = issued if issued and replace(issued, generation=0) == first else None
    have = objects.read()
    generation, creating = (current or first).generation, request.physical_id is None
    steps = plan.converge(request.stack, want, have, generation=generation, rolling_back=undoing, creating=creating)
    with resource.undo_on_failure() as undo:
        if creating and have.integration is None:
            undo(lambda: _revoke(request, want, keep=None))
        # After a move to another account, the rollback logs in to the old one and could not clean up here.
        if current is None:
            undo(lambda: _unmake(objects))
        objects.make_integration(steps, have, grant_lake=lambda: None if undoing else _grant(want))
        tables = [] if undoing else verify.integration(session, objects.name, want)
        objects.make_database(steps, have, tables)
        if undoing and request.previous and request.previous.settings.database_name != want.settings.database_name:
            objects.give_back(request.previous.settings.database_name)
        # When the id changes, the old id's Delete revokes, so that a rollback has nothing to restore.
        if not undoing and current and steps.generation == current.generation:
            _revoke_previous(request)
    return replace(first, generation=steps.generation)


def _unmake(objects: Objects) -> None:
    try:
        objects.unmake()
    except DepotError:
        database = objects.properties.settings.database_name
        sql = refusals.removal(*(name if name in objects.made else None for name in (objects.name, database)))
        if sql:
            log("may be left in Snowflake, where it would stand in the way of a retry", level="WARN", removal=sql)
        raise


def _delete(request: Request) -> None:
    issued, old = IntegrationId.parse(request.physical_id), request.properties
    if issued is None and not request.undoes_cancelled_create:
        return
    try:
        with connect(Login.from_variables(os.environ)) as session:
            objects, account = Objects(session, request.stack, old), session.account
            issued = issued or IntegrationId(account, old.dataset.dataset_id)
            if account == issued.account:
                keep = objects.remove(issued.generation, rolling_back=request.rolling_back)
            else:
                # Nothing here is this id's. If the dataset lives on here, it goes on using the role's grants.
                keep = objects.lake_access()
    except DepotError as error:
        fix = (
            f"{error.fix}. Or abandon the objects: delete the stack with --retain-resources {request.logical_id} "
            f"(an update goes on by itself), and later, as the executor's role, run {_removal(request)}"
        )
        raise _whole_fix(DepotError(error.where, error.problem, fix=fix)) from error
    _revoke(request, old, keep=keep)
    if account != issued.account:
        # An update's cleanup goes on past this failure, which is the only way to put the words in the stack's events.
        problem = f"its objects are left in Snowflake account {issued.account}; the executor now logs in to {account}"
        fix = f"in {issued.account}, as the old executor's role, run {_removal(request)}"
        raise _whole_fix(DepotError(old.dataset.label, problem, fix=fix))


def _removal(request: Request) -> str:
    sql = refusals.removal(_name(request), request.properties.settings.database_name)
    # Long names can push it out of the reason.
    log("left in Snowflake", level="WARN", removal=sql)
    return sql


def _grant(want: IntegrationProperties) -> None:
    if want.lake_formation_admin:
        lake = LakeFormation(want.lake_formation_admin)
        lake.change(want.role_arn, want.dataset.bucket, want.dataset.namespace, want=want.access)


def _revoke_previous(request: Request) -> None:
    old, new = request.previous, request.properties
    if old and old.dataset.dataset_id == new.dataset.dataset_id:
        _revoke(request, old, keep=plan.lake_access(new) if old.role_arn == new.role_arn else None)


def _revoke(request: Request, old: IntegrationProperties, *, keep: Access | None) -> None:
    """Revokes what `old` granted and `keep` does not need."""
    if plan.lake_access(old) in (None, keep):
        return
    stack = request.stack
    default = f"arn:{stack.partition}:iam::{stack.account}:role/{names.LAKE_FORMATION_ADMIN_PREFIX}{stack.region}"
    # The function may assume only the admin that is configured now, and the default one.
    for admin in dict.fromkeys([request.properties.lake_formation_admin or old.lake_formation_admin, default]):
        try:
            lake = LakeFormation(admin)
        except DepotError:
            continue
        lake.change(old.role_arn, old.dataset.bucket, old.dataset.namespace, want=keep, before=old.access)
        return
    # The role is about to go, or to lose its Glue rights, so these grants give nothing and are not worth a stuck stack.
    log("no admin can revoke the Lake Formation grants", level="WARN", role=old.role_arn)


def _whole_fix(error: DepotError) -> DepotError:
    """Shortens the problem rather than the fix, whose end says what to do next."""
    room = REASON_LIMIT - len(f"Fix: {error.fix}. Cause: {error.where}: ")
    return DepotError(error.where, shorten(error.problem, max(room, 100)), fix=error.fix)
