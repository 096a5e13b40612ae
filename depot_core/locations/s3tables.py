"""A table bucket of S3 Tables: its addresses, and the two routes by which Snowflake reaches it."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from depot_core.stored.properties import ALL_TABLES, Access, CatalogApi, Reach
from depot_core.stored.records import StackId

GLUE_CATALOG = "s3tablescatalog"
"""The Glue catalog that shows every table bucket of an account and region."""


@dataclass(frozen=True)
class Route:
    """What a catalog integration must be told."""

    uri: str
    catalog_name: str
    region: str


@dataclass(frozen=True)
class TableBucket:
    arn: str

    noun = "table bucket"
    tag = "S3Tables"
    """The value of the cost tag `depot:location:type`."""

    @classmethod
    def beside(cls, stack: StackId, name: str) -> "TableBucket":
        """The bucket of that name in the stack's account and region."""
        return cls.at(stack.partition, stack.region, stack.account, name)

    @classmethod
    def at(cls, partition: str, region: str, account: str, name: str) -> "TableBucket":
        return cls(f"arn:{partition}:s3tables:{region}:{account}:bucket/{name}")

    @property
    def name(self) -> str:
        return self.arn.rpartition("/")[2]

    @property
    def glue_catalog_id(self) -> str:
        return f"{self.arn.split(':')[4]}:{GLUE_CATALOG}/{self.name}"

    def route(self, api: CatalogApi) -> Route:
        _, partition, _, region = self.arn.split(":")[:4]
        domain = "amazonaws.com.cn" if partition == "aws-cn" else "amazonaws.com"
        if api is CatalogApi.AWS_GLUE:
            return Route(f"https://glue.{region}.{domain}/iceberg", self.glue_catalog_id, region)
        return Route(f"https://s3tables.{region}.{domain}/iceberg", self.arn, region)

    def reading_actions(self, api: CatalogApi) -> tuple[str, ...]:
        """The least that Snowflake's role needs on a route."""
        if api is CatalogApi.AWS_GLUE:
            return ("glue:GetTable", "glue:GetTables", "lakeformation:GetDataAccess")
        return ("s3tables:ListTables", "s3tables:GetTableMetadataLocation", "s3tables:GetTableData")

    def reach_given(self, statement: Mapping[str, Any], namespace: str) -> Reach:
        """What one of the statements that Depot writes for a grantee allows in the namespace."""
        if namespace not in namespaces_in(statement) or "s3tables:GetTableData" not in statement["Action"]:
            return {}
        if not any(arn.endswith(f":bucket/{self.name}/table/*") for arn in statement["Resource"]):
            return {}
        marks = {"s3tables:DeleteTable": Access.DROP, "s3tables:PutTableData": Access.WRITE}
        access = next((access for action, access in marks.items() if action in statement["Action"]), Access.READ)
        return dict.fromkeys(self.tables_in(statement), access)

    def tables_in(self, statement: Mapping[str, Any]) -> list[str]:
        """Those to which an IAM statement's condition confines it, or else ALL_TABLES."""
        return _confined_to(statement, "s3tables:tableName") or [ALL_TABLES]

    @property
    def opening(self) -> dict[str, Any]:
        """What every grantee needs beside its rights on the namespace."""
        return {"Action": ["s3tables:GetTableBucket"], "Resource": [self.arn]}

    def covers(self, statement: Mapping[str, Any], namespace: str, table: str = ALL_TABLES) -> bool:
        """False if a condition confines the IAM statement to other namespaces or tables."""
        return all(
            any(fnmatchcase(name, pattern) for pattern in _confined_to(statement, key) or ["*"])
            for key, name in (("s3tables:namespace", namespace), ("s3tables:tableName", table))
        )

    def is_of_another(self, resource_arn: str, namespace: str) -> bool:
        """Whether an IAM statement's resource is another bucket, or another namespace of this one."""
        service, resource = ([*resource_arn.split(":", 5), *[""] * 5][index] for index in (2, 5))
        parts = resource.split("/")
        if service == "glue":
            return parts[2:4] not in ([], [self.name], [self.name, namespace])
        return service == "s3tables" and parts[1] != self.name

    def create_namespace_command(self, namespace: str) -> str:
        return f"aws s3tables create-namespace --table-bucket-arn {self.arn} --namespace {namespace}"

    def delete_table_command(self, namespace: str, table: str) -> str:
        return f"aws s3tables delete-table --table-bucket-arn {self.arn} --namespace {namespace} --name {table}"


def namespaces_in(statement: Mapping[str, Any]) -> list[str]:
    """Those to which an IAM statement's condition confines it."""
    return _confined_to(statement, "s3tables:namespace")


def _confined_to(statement: Mapping[str, Any], key: str) -> list[str]:
    conditions = statement.get("Condition", {})
    found = (conditions.get(test, {}).get(key, []) for test in ("StringEquals", "StringLike"))
    return [name for names in found for name in ([names] if isinstance(names, str) else names)]


def made_by(resource: Mapping[str, Any]) -> tuple[str, int | None] | None:
    """If a template's resource is a bucket: its name, and how many days it keeps a file that no snapshot refers to."""
    if resource["Type"] != "AWS::S3Tables::TableBucket":
        return None
    removal = resource["Properties"].get("UnreferencedFileRemoval", {})
    days = [removal.get("UnreferencedDays", 3), removal.get("NoncurrentDays", 10)]
    known = removal.get("Status") != "Disabled" and all(str(each).isdecimal() for each in days)
    return str(resource["Properties"]["TableBucketName"]), sum(map(int, days)) if known else None
