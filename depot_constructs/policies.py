"""IAM statements, as plain JSON."""

from collections.abc import Sequence
from typing import Any

from depot_constructs.registry import Site
from depot_runtime.core.names import GLUE_CATALOG
from depot_runtime.core.payloads import Access

Statement = dict[str, Any]

_S3TABLES = (
    ["GetNamespace", "ListTables", "GetTable", "GetTableMetadataLocation", "GetTableData"],
    ["CreateTable", "PutTableData", "UpdateTableMetadataLocation"],
    ["DeleteTable", "RenameTable"],
)
_GLUE = (
    ["GetCatalog", "GetDatabase", "GetDatabases", "GetTable", "GetTables"],
    ["CreateTable", "UpdateTable"],
    ["DeleteTable"],
)
_DEPTH = {Access.READ: 1, Access.READ_ALL: 1, Access.WRITE: 2, Access.DROP: 3}


def allow(actions: Sequence[str], resources: Sequence[str], condition: dict[str, Any] | None = None) -> Statement:
    statement = {"Effect": "Allow", "Action": list(actions), "Resource": list(resources)}
    return {**statement, "Condition": condition} if condition else statement


def document(statements: Sequence[Statement]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def trust(principal: dict[str, str], condition: dict[str, Any]) -> Statement:
    return {"Effect": "Allow", "Principal": principal, "Action": ["sts:AssumeRole"], "Condition": condition}


def includes(held: Access, wanted: Access) -> bool:
    return _DEPTH[held] >= _DEPTH[wanted]


def bucket(bucket_arn: str) -> Statement:
    """What an engine needs to open the bucket. IAM cannot narrow these two to a namespace."""
    return allow(["s3tables:GetTableBucket", "s3tables:ListNamespaces"], [bucket_arn])


def s3tables(bucket_arn: str, namespaces: Sequence[str], access: Access) -> Statement:
    # A table's ARN holds neither its name nor its namespace, so only the condition confines the wildcard.
    return allow(
        _actions("s3tables", _S3TABLES, access),
        [bucket_arn, f"{bucket_arn}/table/*"],
        {"StringEquals": {"s3tables:namespace": list(namespaces)}},
    )


def glue(site: Site, bucket_name: str, namespaces: Sequence[str], access: Access) -> Statement:
    catalog = f"{GLUE_CATALOG}/{bucket_name}"
    resources = ["catalog", f"catalog/{GLUE_CATALOG}", f"catalog/{catalog}"]
    for namespace in namespaces:
        resources += [f"database/{catalog}/{namespace}", f"table/{catalog}/{namespace}/*"]
    return allow(_actions("glue", _GLUE, access), [site.arn("glue", resource) for resource in resources])


def vended_credentials() -> Statement:
    return allow(["lakeformation:GetDataAccess"], ["*"])


def key(key_arn: str | None, access: Access) -> list[Statement]:
    actions = ["kms:Decrypt", "kms:GenerateDataKey"] if includes(access, Access.WRITE) else ["kms:Decrypt"]
    return [allow(actions, [key_arn])] if key_arn else []


def describe_stacks(site: Site) -> Statement:
    """A handler asks whether its stack is rolling back, and whether the stack that holds a pin or record exists."""
    return allow(["cloudformation:DescribeStacks"], [site.arn("cloudformation", "stack/*")])


def _actions(service: str, levels: Sequence[Sequence[str]], access: Access) -> list[str]:
    return [f"{service}:{action}" for level in levels[: _DEPTH[access]] for action in level]
