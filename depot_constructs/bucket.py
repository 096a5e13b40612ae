"""A table bucket, which several locations may share."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING

from aws_cdk import Annotations, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3tables as s3tables
from constructs import Construct

from depot_constructs.checks import Checks
from depot_constructs.registry import Site
from depot_runtime.core import names

if TYPE_CHECKING:
    from aws_cdk import aws_kms as kms


@dataclass(frozen=True, kw_only=True)
class BucketSettings:
    """By the names of `S3TablesLocation`'s arguments."""

    encryption_key: kms.IKey | None
    removal_policy: RemovalPolicy
    storage_class: str | None
    unreferenced_file_removal: bool | None
    unreferenced_days: int | None
    noncurrent_days: int | None

    def differences(self, other: BucketSettings) -> list[str]:
        return [field.name for field in fields(self) if self._value(field.name) != other._value(field.name)]

    def _value(self, name: str) -> object:
        value = getattr(self, name)
        return value.key_arn if name == "encryption_key" and value else value


@dataclass(frozen=True, kw_only=True)
class Bucket:
    name: str
    arn: str
    """Computed from the name, so that no stack exports it and no guard waits for the bucket."""
    key: kms.IKey | None
    resources: tuple[s3tables.CfnTableBucket, ...] = ()
    """What to wait for: nothing for a bucket made elsewhere."""
    site: Site | None = None

    @cached_property
    def key_arn(self) -> str | None:
        return self.key.key_arn if self.key else None


def create(scope: Construct, name: str, settings: BucketSettings) -> Bucket:
    site = Site.of(scope)
    arn, key = site.arn("s3tables", f"bucket/{name}"), settings.encryption_key
    resource = s3tables.CfnTableBucket(scope, "Bucket", table_bucket_name=name)
    resource.override_logical_id(f"DepotBucket{names.digest(name)}")
    resource.apply_removal_policy(settings.removal_policy)
    resource.node.add_dependency(Checks.of(site).all)
    if key:
        resource.encryption_configuration = s3tables.CfnTableBucket.EncryptionConfigurationProperty(
            sse_algorithm="aws:kms", kms_key_arn=key.key_arn
        )
        result = key.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("maintenance.s3tables.amazonaws.com")],
                actions=["kms:Decrypt", "kms:GenerateDataKey"],
                resources=["*"],
                conditions={"StringLike": {"kms:EncryptionContext:aws:s3:arn": f"{arn}/*"}},
            )
        )
        if not result.statement_added:
            Annotations.of(scope).add_warning_v2(
                "depot:imported-key",
                "Depot cannot edit an imported key's policy. Unless that allows kms:Decrypt and kms:GenerateDataKey to "
                "maintenance.s3tables.amazonaws.com, S3 Tables can neither create nor maintain tables in this bucket.",
            )
    if settings.storage_class:
        resource.storage_class_configuration = s3tables.CfnTableBucket.StorageClassConfigurationProperty(
            storage_class=settings.storage_class
        )
    if settings.unreferenced_file_removal is not None or settings.unreferenced_days or settings.noncurrent_days:
        resource.unreferenced_file_removal = s3tables.CfnTableBucket.UnreferencedFileRemovalProperty(
            status="Disabled" if settings.unreferenced_file_removal is False else "Enabled",
            unreferenced_days=settings.unreferenced_days,
            noncurrent_days=settings.noncurrent_days,
        )
    return Bucket(name=name, arn=arn, key=key, resources=(resource,), site=site)
