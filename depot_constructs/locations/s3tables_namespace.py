"""A MANAGED dataset's namespace in a table bucket. It refuses the changes that its guard would not see."""

from typing import Any

from aws_cdk import CfnResource, RemovalPolicy
from aws_cdk import aws_s3tables as s3tables
from constructs import Construct

from depot_constructs.locations.location import removal_of, unseen_override
from depot_core.stored.properties import Identity, Removal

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
            raise unseen_override(path, self._path)
        super().add_override(path, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("namespace", "table_bucket_arn"):
            raise unseen_override(name, self._path)
        super().__setattr__(name, value)

    def effective_removal(self) -> Removal:
        return removal_of(self, self._path)
