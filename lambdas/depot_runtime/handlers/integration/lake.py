"""What the dataset's role holds in Lake Formation."""

from depot_adapters.aws.lake_formation import LakeFormation
from depot_adapters.log import log
from depot_core import names
from depot_core.access import lake
from depot_core.errors import DepotError
from depot_core.snowflake import model
from depot_core.stored.marker import Marker
from depot_core.stored.properties import Access, IntegrationProperties
from depot_runtime.handlers.integration.event import Request


def grant(want: IntegrationProperties) -> None:
    if want.lake_formation_admin:
        LakeFormation(want.lake_formation_admin).apply(lake.plan(target(want), want.access))


def target(properties: IntegrationProperties) -> lake.Target:
    return lake.Target(properties.role_arn, properties.dataset.bucket, properties.dataset.namespace)


def revoke_previous(request: Request, marker: Marker | None) -> None:
    old, new = request.previous, request.properties
    if old and (old.dataset.dataset_id, old.dataset.integration) == (new.dataset.dataset_id, new.dataset.integration):
        revoke(request, old, keep=model.lake_access(new) if old.role_arn == new.role_arn else None, marker=marker)


def revoke(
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
        service.apply(lake.plan(target(old), keep, old.access, spared=lake.found(marker, leaving=leaving)))
        return
    # The role is about to go, or to lose its Glue rights, so these grants give nothing and are not worth a stuck stack.
    log("no admin can revoke the Lake Formation grants", level="WARN", role=old.role_arn)
