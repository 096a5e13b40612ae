"""A MANAGED dataset's namespace in a table bucket. It refuses the changes that its guard would not see."""

from typing import Any

from aws_cdk import CfnDeletionPolicy, CfnResource, RemovalPolicy
from aws_cdk import aws_s3tables as s3tables
from constructs import Construct

from depot_constructs import arguments
from depot_constructs._cdk import resources
from depot_core.errors import DepotError
from depot_core.stored.properties import Identity, Removal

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
    def __init__(self, scope: Construct, path: str, dataset: Identity, removal: RemovalPolicy) -> None:
        super().__init__(scope, "Namespace", namespace=dataset.namespace, table_bucket_arn=dataset.bucket_arn)
        self._path = path
        self.override_logical_id(f"DepotNamespace{dataset.dataset_id}")
        self.apply_removal_policy(removal)

    @property
    def resource(self) -> CfnResource:
        return self

    def add_override(self, path: str, value: Any) -> None:
        if path in _UNSEEN_OVERRIDES:
            raise self._unseen(path)
        super().add_override(path, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("namespace", "table_bucket_arn"):
            raise self._unseen(name)
        super().__setattr__(name, value)

    def effective_removal(self) -> Removal:
        if removal := _REMOVAL.get(resources.deletion_policy(self)):
            return removal
        raise arguments.snapshot_refused(self._path)

    def _unseen(self, what: str) -> DepotError:
        problem = f"a raw override of the namespace's {what} would be hidden from the guard and the dataset's record"
        return DepotError(self._path, problem, fix="use the Dataset's own arguments, or RemovalPolicies.of(...)")
