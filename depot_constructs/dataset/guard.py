"""The guard that refuses to rename a MANAGED or ADOPTED dataset's namespace."""

from dataclasses import replace

from aws_cdk import CfnResource

from depot_constructs._cdk import resources
from depot_constructs._cdk.site import Site
from depot_core.stored import ids
from depot_core.stored.properties import GUARD_TYPE, GuardProperties, Identity


def create(site: Site, path: str, *, token: str, dataset: Identity, adopted: bool, hand_over: bool) -> CfnResource:
    """The guard's logical id follows the construct path, so it sees a new name as an update of the same dataset.

    The guard sits outside the dataset's construct. That lets the bucket wait for it while the dataset waits for the
    bucket.
    """
    id = ids.guards_logical_id(path.removeprefix(f"{site.path}/"))
    repair = site.repair.covers(dataset)
    properties = GuardProperties(
        **vars(replace(dataset, integration=None, folder=None)), adopted=adopted or None, hand_over=hand_over or None
    )
    guard = resources.custom_resource(site, id, type=GUARD_TYPE, token=token, properties=properties, repair=repair)
    site.checks.resources.append(guard)
    return guard
