"""A MANAGED dataset's namespace, and the guard that it waits for."""

from typing import Any

from aws_cdk import CfnDeletionPolicy, RemovalPolicy
from aws_cdk import aws_s3tables as s3tables
from constructs import Construct

from depot_constructs import resources
from depot_constructs.bucket import Bucket
from depot_constructs.checks import Checks
from depot_constructs.functions import Functions
from depot_constructs.registry import Site
from depot_runtime.core import names
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import GUARD_TYPE, Identity, Removal

_REMOVAL = {
    None: Removal.DESTROY,
    CfnDeletionPolicy.DELETE: Removal.DESTROY,
    CfnDeletionPolicy.RETAIN: Removal.RETAIN,
    CfnDeletionPolicy.RETAIN_EXCEPT_ON_CREATE: Removal.RETAIN_ON_UPDATE_OR_DELETE,
}
_UNSEEN_OVERRIDES = (
    "DeletionPolicy",
    "UpdateReplacePolicy",
    "Properties",
    "Properties.Namespace",
    "Properties.TableBucketARN",
)


class Namespace(s3tables.CfnNamespace):
    def __init__(
        self,
        scope: Construct,
        *,
        site: Site,
        path: str,
        functions: Functions,
        dataset: Identity,
        bucket: Bucket,
        policy: RemovalPolicy,
    ) -> None:
        super().__init__(scope, "Namespace", namespace=dataset.namespace, table_bucket_arn=bucket.arn)
        self._path = path
        self.override_logical_id(f"DepotNamespace{dataset.dataset_id}")
        self.apply_removal_policy(policy)
        self._options = self.cfn_options

        # The guard follows the construct path, so that it sees a new name as an update of the same dataset. It sits
        # outside the dataset, so that the bucket can wait for it while the dataset waits for the bucket.
        guard_id = f"DepotGuard{names.digest(path.removeprefix(site.path))}"
        token = functions.guard.service_token()
        guard = resources.custom_resource(site, guard_id, type=GUARD_TYPE, token=token, properties=dataset)
        checks = Checks.of(site)
        checks.all.add(guard)
        self.node.add_dependency(guard, checks.gate, *bucket.resources)

    def add_override(self, path: str, value: Any) -> None:
        if path in _UNSEEN_OVERRIDES:
            raise self._unseen(path)
        super().add_override(path, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("namespace", "table_bucket_arn"):
            raise self._unseen(name)
        super().__setattr__(name, value)

    def effective_removal(self) -> Removal:
        """Read it late: an Aspect may change it."""
        if removal := _REMOVAL.get(self._options.deletion_policy):
            return removal
        raise resources.snapshot_refused(self._path)

    def _unseen(self, what: str) -> DepotError:
        problem = f"a raw override of the namespace's {what} would be hidden from the guard and the dataset's record"
        return DepotError(self._path, problem, fix="use the Dataset's own arguments, or RemovalPolicies.of(...)")
