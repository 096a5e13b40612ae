"""Whether AWS would let an integration's role make a catalog call, on each of the two routes to S3 Tables."""

import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any

from botocore.exceptions import ClientError
from ministack.core import iam_evaluator

from depot_local.snowflake import errors
from depot_local.snowflake.state import Integration, Volume

Clients = Callable[[str], Any]
"""Gives a boto3 client of the account's root for a service, in the catalog's account and region."""
TableSummary = dict[str, Any]
"""A table as S3 Tables lists it, with its `name`, `tableARN` and `modifiedAt`. Glue's are given the same keys."""


def unless_missing(call: Callable[..., Any], **arguments: object) -> Any:
    try:
        return call(**arguments)
    except ClientError as error:
        if error.response["Error"]["Code"] not in ("NoSuchEntity", "EntityNotFoundException", "NotFoundException"):
            raise
        return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class AssumedRole:
    """A role as IAM has it now. Making one is Snowflake's AssumeRole."""

    def __init__(self, iam: Any, user: Integration | Volume) -> None:
        if isinstance(user, Volume):
            keys = ("STORAGE_AWS_ROLE_ARN", "STORAGE_AWS_IAM_USER_ARN", "STORAGE_AWS_EXTERNAL_ID")
            self.arn, self._user_arn, self._external_id = (user.location[key] for key in keys)
        else:
            self.arn, self._user_arn, self._external_id = user.role_arn, user.iam_user_arn, user.external_id
        self._name, self._region = user.name, iam.meta.region_name
        name = {"RoleName": self.arn.rpartition("/")[2]}
        role = (unless_missing(iam.get_role, **name) or {}).get("Role")
        if not role or role["Arn"] != self.arn or not self._trusts(role["AssumeRolePolicyDocument"]):
            raise errors.cannot_assume(self._user_arn, self.arn)
        documents = [
            iam.get_role_policy(**name, PolicyName=policy)["PolicyDocument"]
            for policy in iam.list_role_policies(**name)["PolicyNames"]
        ]
        for attached in iam.list_attached_role_policies(**name)["AttachedPolicies"]:
            policy = {"PolicyArn": attached["PolicyArn"]}
            version = iam.get_policy(**policy)["Policy"]["DefaultVersionId"]
            documents.append(iam.get_policy_version(**policy, VersionId=version)["PolicyVersion"]["Document"])
        self._policies = [iam_evaluator.parse_policy_document(document) for document in documents]

    def _trusts(self, document: dict[str, Any]) -> bool:
        """Stricter than AWS, which would also take a trust in Snowflake's whole account or without an external id."""
        return any(
            statement["Effect"] == "Allow"
            and "sts:AssumeRole" in _listed(statement["Action"])
            and isinstance(statement["Principal"], dict)
            and _listed(statement["Principal"].get("AWS")) == [self._user_arn]
            and _listed(statement.get("Condition", {}).get("StringEquals", {}).get("sts:ExternalId"))
            == [self._external_id]
            for statement in _listed(document["Statement"])
        )

    def may(self, action: str, resource: str, namespace: str | None = None) -> bool:
        return self._may(action, resource, {"s3tables:namespace": namespace} if namespace else {})

    def may_on_file(self, action: str, file: str) -> bool:
        bucket, _, key = file.removeprefix("s3://").partition("/")
        resource = f"arn:aws:s3:::{bucket}" + f"/{key}" * (action != "s3:ListBucket")
        return self._may(action, resource, {"s3:prefix": key})

    def _may(self, action: str, resource: str, keys: dict[str, str]) -> bool:
        request = iam_evaluator.EvalContext(
            self.arn, "AssumedRole", self.arn.split(":")[4], action, resource, self._region, service_context=keys
        )
        return bool(iam_evaluator.evaluate(request, self._policies).decision == "Allow")

    def require(self, action: str, resources: Iterable[str], namespace: str | None = None) -> None:
        for resource in resources:
            if not self.may(action, resource, namespace):
                reason = f"Forbidden: {self.arn} is not authorized to perform: {action} on resource: {resource}"
                raise errors.catalog_refused(self._name, reason)


class _ToTableBucket:
    """What the bucket holds, whoever asks."""

    def __init__(self, client: Clients, integration: Integration, named: re.Match[str]) -> None:
        self.arn = f"arn:aws:s3tables:{integration.signing_region}:{named['account']}:bucket/{named['bucket']}"
        self._tables, self._role = client("s3tables"), AssumedRole(client("iam"), integration)

    def exists(self) -> bool:
        return bool(unless_missing(self._tables.get_table_bucket, tableBucketARN=self.arn))

    def namespaces(self) -> list[str]:
        pages = self._tables.get_paginator("list_namespaces").paginate(tableBucketARN=self.arn)
        return list(pages.search("namespaces[].namespace[0]"))

    def tables(self, namespace: str) -> list[TableSummary] | None:
        pages = self._tables.get_paginator("list_tables").paginate(tableBucketARN=self.arn, namespace=namespace)
        found: list[TableSummary] | None = unless_missing(lambda: list(pages.search("tables")))
        return found

    def find(self, namespace: str, name: str) -> TableSummary | None:
        address = {"tableBucketARN": self.arn, "namespace": namespace, "name": name}
        found: TableSummary | None = unless_missing(self._tables.get_table, **address)
        return found

    def accepts_table(self, namespace: str, name: str, folder: str) -> bool:
        raise errors.not_modelled("CREATE ICEBERG TABLE in S3 Tables")


class DirectRoute(_ToTableBucket):
    """S3 Tables' own endpoint, where IAM decides everything."""

    service = "s3tables"
    catalog_name = re.compile(
        r"arn:aws[a-z-]*:s3tables:(?P<region>[a-z0-9-]+):(?P<account>\d{12}):bucket/(?P<bucket>[a-z0-9-]+)"
    )

    def __init__(self, client: Clients, integration: Integration, named: re.Match[str]) -> None:
        super().__init__(client, integration, named)
        self._role.require("s3tables:GetTableBucket", [self.arn])

    def list_namespaces(self) -> None:
        self._role.require("s3tables:ListNamespaces", [self.arn])

    def shows(self, namespace: str) -> bool:
        return True

    def list_tables(self, namespace: str) -> None:
        for action in ("s3tables:GetNamespace", "s3tables:ListTables"):
            self._role.require(action, [self.arn], namespace)

    def load(self, namespace: str, table: TableSummary) -> None:
        for action in ("s3tables:GetTable", "s3tables:GetTableMetadataLocation"):
            self._role.require(action, [table["tableARN"]], namespace)

    def vends(self, namespace: str, table: TableSummary) -> bool:
        return self._role.may("s3tables:GetTableData", table["tableARN"], namespace)

    def accepts_commits(self, namespace: str, table: TableSummary) -> bool:
        actions = ("s3tables:PutTableData", "s3tables:UpdateTableMetadataLocation")
        return all(self._role.may(action, table["tableARN"], namespace) for action in actions)


class GlueRoute(_ToTableBucket):
    """Glue's endpoint, where IAM and Lake Formation must both agree."""

    service = "glue"
    catalog_name = re.compile(r"(?P<account>\d{12}):s3tablescatalog/(?P<bucket>[a-z0-9-]+)")

    def __init__(self, client: Clients, integration: Integration, named: re.Match[str]) -> None:
        super().__init__(client, integration, named)
        _, self._partition, _, self._region, self._account, resource = self.arn.split(":")
        self._bucket, self._lake = resource.removeprefix("bucket/"), client("lakeformation")
        self._held_on_tables = cache(self._read_held_on_tables)
        self._role.require("glue:GetCatalog", self._arns())
        self._catalog = unless_missing(client("glue").get_catalog, CatalogId="s3tablescatalog")
        if not self._catalog:
            raise errors.catalog_refused(integration.name, "Catalog not found: s3tablescatalog")

    def _arns(self, namespace: str | None = None, table: TableSummary | None = None) -> list[str]:
        """Glue checks a call against its object and everything above it."""
        child = f"s3tablescatalog/{self._bucket}"
        resources = ["catalog", "catalog/s3tablescatalog", f"catalog/{child}"]
        resources += [f"database/{child}/{namespace}"] if namespace else []
        resources += [f"table/{child}/{namespace}/{table['name']}"] if table else []
        return [f"arn:{self._partition}:glue:{self._region}:{self._account}:{resource}" for resource in resources]

    def _held(self, kind: str, **resource: object) -> set[str]:
        answer = unless_missing(
            self._lake.list_permissions,
            Principal={"DataLakePrincipalIdentifier": self._role.arn},
            Resource={kind: {"CatalogId": f"{self._account}:s3tablescatalog/{self._bucket}", **resource}},
        )
        entries = answer["PrincipalResourcePermissions"] if answer else []
        return {permission for entry in entries for permission in entry["Permissions"]}

    def _read_held_on_tables(self, namespace: str) -> set[str]:
        return self._held("Table", DatabaseName=namespace, TableWildcard={})

    def list_namespaces(self) -> None:
        self._role.require("glue:GetDatabases", self._arns())

    def shows(self, namespace: str) -> bool:
        return bool(self._held("Database", Name=namespace))

    def list_tables(self, namespace: str) -> None:
        self._role.require("glue:GetDatabase", self._arns(namespace))
        self._role.require("glue:GetTables", self._arns(namespace, {"name": "*"}))
        if not self.shows(namespace):
            raise errors.lake_formation_refused(namespace)

    def load(self, namespace: str, table: TableSummary) -> None:
        self._role.require("glue:GetTable", self._arns(namespace, table))
        if not self._held_on_tables(namespace):
            raise errors.lake_formation_refused(table["name"])

    def vends(self, namespace: str, table: TableSummary) -> bool:
        return bool(self._held_on_tables(namespace) & {"SELECT", "ALL"}) and self._lake_vends

    @cached_property
    def _lake_vends(self) -> bool:
        covering = (self.arn, self.arn.rpartition("/")[0] + "/*")
        registrations = [unless_missing(self._lake.describe_resource, ResourceArn=arn) for arn in covering]
        return bool(
            self._role.may("lakeformation:GetDataAccess", "*")
            and any(found and found["ResourceInfo"].get("WithFederation") for found in registrations)
            and self._lake.get_data_lake_settings()["DataLakeSettings"].get("AllowFullTableExternalDataAccess")
            and self._catalog["Catalog"].get("AllowFullTableExternalDataAccess") == "True"
        )

    def accepts_commits(self, namespace: str, table: TableSummary) -> bool:
        allowed = all(self._role.may("glue:UpdateTable", arn) for arn in self._arns(namespace, table))
        return allowed and "ALL" in self._held_on_tables(namespace)
