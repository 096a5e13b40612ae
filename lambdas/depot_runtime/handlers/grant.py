"""Custom::DepotGrant: one grantee's Lake Formation permissions on the namespaces of one bucket."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from depot_runtime.adapters.lake_formation import LakeFormation
from depot_runtime.core.payloads import GrantProperties
from depot_runtime.handlers.resource import Request, serve, undo_on_failure


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    return serve(event, context, GrantProperties, apply=_apply, delete=_delete)


def _apply(request: Request[GrantProperties]) -> str:
    want, previous = request.properties, request.previous
    lake = LakeFormation(want.lake_formation_admin)
    change = partial(lake.change, want.principal_arn, want.bucket)
    # Another principal is a replacement, and the old one's Delete revokes its grants.
    before = previous.namespaces if previous and _physical_id(previous) == _physical_id(want) else {}
    with undo_on_failure() as undo:
        for namespace in sorted(want.namespaces.keys() | before.keys()):
            access = want.namespaces.get(namespace)
            if _physical_id(want) != request.physical_id:
                undo(partial(change, namespace, want=None, before=access))
            change(namespace, want=access, before=before.get(namespace))
    if previous and _physical_id(previous) != _physical_id(want) == request.physical_id:
        _revoke(lake, previous)  # The rollback of a replacement that never answered: no Delete will come for it.
    return _physical_id(want)


def _delete(request: Request[GrantProperties]) -> None:
    held = request.properties
    if request.physical_id == _physical_id(held) or request.undoes_cancelled_create:
        _revoke(LakeFormation(held.lake_formation_admin), held)


def _revoke(lake: LakeFormation, held: GrantProperties) -> None:
    for namespace, access in held.namespaces.items():
        lake.change(held.principal_arn, held.bucket, namespace, want=None, before=access)


def _physical_id(grant: GrantProperties) -> str:
    return f"depot-grant:1:{grant.bucket}:{grant.principal_arn}"
