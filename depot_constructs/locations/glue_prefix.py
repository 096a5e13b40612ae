"""What lies behind an `S3Location`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from aws_cdk import CfnResource, RemovalPolicy
from constructs import Construct, IConstruct

from depot_constructs import arguments
from depot_constructs._cdk import resources
from depot_constructs._cdk.site import Site
from depot_constructs._cdk.stacks import weak_reference
from depot_constructs.functions.stack_functions import StackFunctions
from depot_constructs.locations import glue_limits, glue_resources
from depot_constructs.locations.location import Fittings
from depot_core import names
from depot_core.errors import DepotError, shorten
from depot_core.locations.glue import DataCatalog
from depot_core.locations.glue_rights import FolderRights
from depot_core.stored.properties import Access, Folder, Identity, StorageAccess
from depot_core.tables.spec import TableSpec

if TYPE_CHECKING:
    from aws_cdk import aws_kms as kms
    from aws_cdk import aws_s3 as s3


@dataclass(frozen=True, kw_only=True)
class GluePrefix:
    """A `location.Bucket`."""

    bucket: s3.IBucket
    prefix: str
    key: kms.IKey | None
    previous_keys: tuple[kms.IKey, ...]
    site: Site
    path: str
    ready: tuple[CfnResource, ...]

    noun, name, argument = DataCatalog.noun, DataCatalog.name, DataCatalog.service
    tagged_type = "AWS::Glue::Database"
    grants_in_lake_formation = False

    @property
    def arn(self) -> str:
        return self.site.arn("glue", "catalog")

    @cached_property
    def rights(self) -> FolderRights:
        keys = list(filter(None, (self.key_arn, *self.previous_key_arns)))
        return FolderRights(name=self.path, key_arns=keys, arn=self.site.arn, partition=self.site.partition)

    def rights_in(self, site: Site) -> FolderRights:
        return replace(self.rights, key_arns=[weak_reference(arn, site) for arn in self.rights.key_arns])

    @cached_property
    def key_arn(self) -> str | None:
        return self.key.key_arn if self.key else None

    @cached_property
    def previous_key_arns(self) -> tuple[str, ...]:
        return tuple(key.key_arn for key in self.previous_keys)

    @property
    def inputs(self) -> list[IConstruct]:
        return [self.bucket, *filter(None, (self.key, *self.previous_keys))]

    def is_retained(self) -> bool:
        return True

    def namespace_name(self, given: object, environment: str, alias: str, path: str) -> str:
        """A database's name is unique in the account and region, so a derived one starts with the environment's."""
        if given is not None:
            name = arguments.literal_name(given, f"{path}, namespace_name", names.namespace_problems)
        else:
            name = f"{names.derive_namespace(environment)}_{(stem := names.derive_namespace(alias))}"
            if problems := names.namespace_problems(name if stem else stem):
                problem = f'the alias "{shorten(alias)}" gives no valid database name: it {"; ".join(problems)}'
                raise DepotError(path, problem, fix='set namespace_name: glue=GlueConfig(namespace_name="...")')
        if name.startswith(names.RETIRED_PREFIX):
            problem = f"names that start with {names.RETIRED_PREFIX} are kept for retired tables"
            raise DepotError(path, problem, fix="set another namespace_name")
        return name

    def folder(self, given: object, namespace: str, path: str) -> Folder:
        return Folder(
            self._bucket_name, self.prefix + arguments.folder(namespace if given is None else given, f"{path}, folder")
        )

    def storage_access(self, given: StorageAccess | None, path: str) -> StorageAccess:
        return given or StorageAccess.EXTERNAL_VOLUME

    def check(self, tables: Sequence[TableSpec], released: Sequence[str], namespace: str, path: str) -> None:
        for problem, fix in glue_limits.problems(tables, released, namespace):
            raise DepotError(path, problem, fix=fix)

    def check_single_grant(self, table: str, base_location: str | None, path: str) -> None:
        if base_location is None:
            problem = f'S3 rights cover a folder, and the app does not say which is that of the table "{table}"'
            raise DepotError(path, problem, fix="declare the table with its base_location, or grant the whole dataset")

    def bind(
        self, scope: Construct, path: str, dataset: Identity, removal: RemovalPolicy, after: Sequence[CfnResource]
    ) -> glue_resources.Database:
        database = glue_resources.Database(scope, Site.of(scope), path, dataset, removal)
        database.node.add_dependency(*after)
        return database

    def fit(
        self, scope: Construct, path: str, dataset: Identity, functions: StackFunctions, *, manage: bool
    ) -> Fittings:
        site = Site.of(scope)
        rights, key = self.rights_in(site), names.location_id(dataset.environment, self.path.removeprefix(site.path))
        files = rights.to_use_files([Folder(self._bucket_name, self.prefix)], Access.WRITE)
        role = glue_resources.maintenance_role(scope, site, dataset, rights) if manage else None
        return Fittings(
            resources=[role] if role else [], policies=[functions.serve_files(key, files, path)], maintenance_role=role
        )

    def vend(self, scope: Construct, dataset: Identity, admin_arn: str, *, make: bool, keep: bool) -> list[CfnResource]:
        site = Site.of(scope)
        made = glue_resources.registration(scope, site, dataset, self.rights_in(site)) if make else []
        for resource in made:
            resources.dispose(site, resource, keep=keep)
        return [*made, *glue_resources.admin_rights(site, admin_arn, self.rights)]

    @cached_property
    def _bucket_name(self) -> str:
        return self.bucket.bucket_name
