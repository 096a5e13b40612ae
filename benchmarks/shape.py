"""The properties that Depot writes for a dataset, so that the other ways write as much."""

import hashlib
from typing import Any

import aws_cdk as cdk

Json = dict[str, Any]

BUCKET = "depot-prod-data"
PROVIDERS = ("Guard", "Tables", "Snowflake")
FUNCTIONS = (*PROVIDERS, "Transaction", "Upkeep")


class Arns:
    def __init__(self, stack: cdk.Stack) -> None:
        partition, region, account = stack.partition, stack.region, stack.account
        self.bucket = f"arn:{partition}:s3tables:{region}:{account}:bucket/{BUCKET}"
        self.glue = f"arn:{partition}:glue:{region}:{account}"
        self.parameters = f"arn:{partition}:ssm:{region}:{account}:parameter/depot/prod/*"
        self.stacks = f"arn:{partition}:cloudformation:{region}:{account}:stack/*"
        self.admin = f"arn:{partition}:iam::{account}:role/depot-lake-formation-admin-{region}"
        self._uuid = cdk.Fn.select(2, cdk.Fn.split("/", cdk.Aws.STACK_ID))

    def external_id(self, name: str) -> str:
        return f"depot-{name}-{self._uuid}"


def identity(arn: Arns, name: str) -> Json:
    return {"Environment": "prod", "Alias": name, "Bucket": BUCKET, "BucketArn": arn.bucket, "Namespace": name}


def tags(name: str) -> dict[str, str]:
    location = {"depot:location:id": "0123456789ab", "depot:location:name": "lake", "depot:location:type": "S3Tables"}
    return {
        "depot:dataset:id": hashlib.sha256(f"prod/{BUCKET}/{name}".encode()).hexdigest()[:12],
        "depot:dataset:alias": name,
        **location,
    }


def function_rights(arn: Arns, name: str) -> list[tuple[list[str], list[str]]]:
    rights = [(["ssm:GetParameter", "ssm:PutParameter", "ssm:DeleteParameter"], [arn.parameters])]
    if name in PROVIDERS:
        rights.append((["cloudformation:DescribeStacks"], [arn.stacks]))
    if name == "Snowflake":
        rights.append((["sts:AssumeRole"], [arn.admin]))
    elif name != "Guard":
        rights.append((["s3tables:ListTables", "s3tables:TagResource"], [arn.bucket, f"{arn.bucket}/table/*"]))
    return rights


def preflight(arn: Arns, names: list[str]) -> Json:
    return {"Datasets": [{"Dataset": identity(arn, name), "DatabaseName": name.upper()} for name in names]}


def tables(arn: Arns, name: str) -> Json:
    declaration = {
        "Dataset": identity(arn, name),
        "Path": name,
        "Management": "MANAGED",
        "Removal": "RETAIN",
        "AutoDeleteTables": False,
        "Tags": tags(name),
        "Snowflake": _settings(name),
        "TransactionFunction": "depot-prod-transaction",
    }
    return {"FormatVersion": 1, "Declaration": declaration, "Tables": [], "ManageTables": True, "Namesakes": []}


def integration(arn: Arns, name: str, role_arn: str) -> Json:
    return {
        "FormatVersion": 1,
        "Dataset": identity(arn, name),
        "Executor": "myorg-myaccount/DEPOT/DEPLOYER",
        "Settings": _settings(name),
        "RoleArn": role_arn,
        "ExternalId": arn.external_id(name),
        "Tables": [],
        "LakeFormationAdmin": arn.admin,
        "Access": "READ",
    }


def rights(arn: Arns, name: str) -> list[tuple[list[str], list[str]]]:
    catalog = f"s3tablescatalog/{BUCKET}"
    names = ["catalog", "catalog/s3tablescatalog", f"catalog/{catalog}"]
    names += [f"database/{catalog}/{name}", f"table/{catalog}/{name}/*"]
    actions = [f"glue:Get{what}" for what in ("Catalog", "Database", "Databases", "Table", "Tables")]
    return [(actions, [f"{arn.glue}:{each}" for each in names]), (["lakeformation:GetDataAccess"], ["*"])]


def _settings(name: str) -> Json:
    return {
        "CatalogApi": "AWS_GLUE",
        "RefreshIntervalSeconds": 3600,
        "DatabaseName": name.upper(),
        "Writable": False,
        "ReaderRoles": [],
        "WriterRoles": [],
        "TableCacheSeconds": {},
        "RefreshOnCommit": False,
    }
