"""Custom::DepotGrant: one grantee's Lake Formation permissions on the namespaces of one bucket."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from depot_adapters import aws
from depot_adapters.aws import cloudformation, iam, ssm
from depot_adapters.aws.lake_formation import LakeFormation
from depot_adapters.log import log
from depot_core.access import lake
from depot_core.errors import Code, DepotError
from depot_core.stored import claims, ids
from depot_core.stored.claims import Claim
from depot_core.stored.properties import GrantProperties, Reach
from depot_core.stored.records import Holder
from depot_runtime.handlers import resource

Request = resource.Request[GrantProperties]


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    return resource.serve(event, context, GrantProperties, apply=_apply, delete=_delete)


def _apply(request: Request) -> str:
    want, previous, physical_id = request.properties, request.previous, ids.of_grant(request.properties)
    service = LakeFormation(want.lake_formation_admin)
    # Another principal is a replacement, and the old one's Delete revokes its grants.
    same_id = previous is not None and ids.of_grant(previous) == physical_id
    with resource.undo_on_failure() as undo:
        if physical_id != request.physical_id:
            undo(partial(_give_up, request, service, want))
        _change(request, service, want, previous.reaches if previous and same_id else {})
    if previous and not same_id and physical_id == request.physical_id:
        _give_up(request, service, previous)  # The rollback of a replacement that never answered: no Delete will come.
    return physical_id


def _delete(request: Request) -> None:
    held = request.properties
    if request.physical_id != ids.of_grant(held) and not request.undoes_cancelled_create:
        return
    try:
        service = LakeFormation(held.lake_formation_admin)
    except DepotError as error:
        if error.code is not Code.NOT_SET_UP:
            raise
        # The grantee's IAM policy goes with this resource, so what is left gives nothing.
        log("no admin can revoke the Lake Formation grants", level="WARN", principal=held.principal_arn)
        ssm.delete(_claim_name(request, held))
    else:
        _give_up(request, service, held)


def _give_up(request: Request, service: LakeFormation, held: GrantProperties) -> None:
    _change(request, service, replace(held, namespaces={}, tables=None), held.reaches)


def _change(request: Request, service: LakeFormation, want: GrantProperties, before: Mapping[str, Reach]) -> None:
    """The claim comes first, so that another stack's revoke either sees it or is followed by this grant."""
    name, reaches = _claim_name(request, want), want.reaches
    if reaches:
        # The right to write it may be seconds old, if this deploy also upgrades Depot.
        aws.retry(partial(ssm.write, name, Claim.of(request.stack.arn, want)), settling=("AccessDeniedException",))
    else:
        ssm.delete(name)
    arn, shrinks = iam.real_arn(want.principal_arn), any(reaches.get(n) != held for n, held in before.items())
    others = _others(request, want) if shrinks else []
    targets = {namespace: lake.Target(arn, want.bucket, namespace) for namespace in sorted({*reaches, *before})}
    for namespace, target in targets.items():
        shared = [claim.reach(namespace, before.get(namespace, ())) for claim in others]
        service.apply(lake.plan(target, reaches.get(namespace), before.get(namespace), shared=shared))
    # Another stack may have claimed and granted between that reading and those revokes.
    for claim in _others(request, want) if shrinks else ():
        for namespace, held in before.items() if claim not in others else ():
            steps = lake.plan(targets[namespace], claim.reach(namespace, held))
            service.apply(step for step in steps if step.on in lake.permissions(held))


def _others(request: Request, grant: GrantProperties) -> list[Claim]:
    found = ssm.children(Claim, claims.folder(grant))
    found.pop(_claim_name(request, grant), None)
    return [claim for claim in found.values() if cloudformation.stack_exists(claim.stack_id)]


def _claim_name(request: Request, grant: GrantProperties) -> str:
    return claims.name(grant, Holder(stack_id=request.stack.arn, logical_id=request.logical_id))
