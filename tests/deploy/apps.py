"""Small apps without Snowflake, and ways to look at what they left in the rig."""

import aws_cdk as cdk
import pyarrow as pa

import depot_constructs as depot
from depot_local.environment import ACCOUNT, REGION
from tests.faults.lake import lasting

BUCKET = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/depot-prod-data"
DESTROY = cdk.RemovalPolicy.DESTROY


class Platform:
    def __init__(
        self, stack="Lake", *, environment="prod", lake_formation=False, bucket_policy=None, app=None, **location
    ):
        self.app = app or cdk.App()
        self.stack = cdk.Stack(self.app, stack)
        admin = depot.LakeFormationSetup(self.stack, "LakeFormation").admin_role if lake_formation else None
        self.environment = depot.Environment(
            self.stack, "Environment", name=environment, lake_formation_admin=admin, removal_policy=bucket_policy
        )
        self.lake = depot.S3TablesLocation(self.stack, "Lake", environment=self.environment, name="lake", **location)

    def dataset(self, id="Orders", name="orders", *, scope=None, namespace=None, external=False, **options):
        s3tables = {"namespace_name": namespace, "namespace_management": "EXTERNAL" if external else "MANAGED"}
        options["s3tables"] = s3tables | options.get("s3tables", {})
        return depot.Dataset(
            scope or self.stack, id, environment=self.environment, name=name, location=self.lake, **options
        )

    def fail_after(self, construct):
        """Adds a resource that fails once everything in the construct is deployed."""
        properties = {"TableBucketARN": BUCKET, "Namespace": "aws_refuses_this"}
        failing = cdk.CfnResource(self.stack, "Failing", type="AWS::S3Tables::Namespace", properties=properties)
        failing.node.add_dependency(construct)


def one_dataset(*args, platform=None, fail=False, **options):
    built = Platform(**(platform or {}))
    dataset = built.dataset(*args, **options)
    if fail:
        built.fail_after(dataset)
    return built.app


def package(**tables):
    return depot.Package(name="p", version="1", tables=[depot.Table(name=n, columns=c) for n, c in tables.items()])


def deployed(rig, app):
    result = rig.deploy(app)
    assert result.ok, result
    return result


def refused(rig, app, *words):
    result = rig.deploy(app)
    assert result.status in ("UPDATE_ROLLBACK_COMPLETE", "ROLLBACK_COMPLETE"), result
    assert [word for word in words if word not in result.reason] == [], result
    return result


def namespaces(rig):
    pages = rig.client("s3tables").get_paginator("list_namespaces").paginate(tableBucketARN=BUCKET)
    return sorted(each["namespace"][0] for page in pages for each in page["namespaces"])


def buckets(rig):
    return sorted(bucket["name"] for bucket in rig.client("s3tables").list_table_buckets()["tableBuckets"])


def tables(rig, namespace):
    return sorted(name for _, name in rig.iceberg(BUCKET).list_tables(namespace))


def parameters(rig, kind):
    pages = rig.client("ssm").get_paginator("get_parameters_by_path").paginate(Path="/depot", Recursive=True)
    found = [parameter for page in pages for parameter in page["Parameters"]]
    return {p["Name"]: lasting(p["Value"]) for p in found if f"/{kind}/" in p["Name"]}


def table_tags(rig, namespace, table):
    client = rig.client("s3tables")
    arn = client.get_table(tableBucketARN=BUCKET, namespace=namespace, name=table)["tableARN"]
    return client.list_tags_for_resource(resourceArn=arn)["tags"]


def write_row(rig, name, role=None):
    """Appends a row, to a table that it makes if need be."""
    rows = pa.table({"id": pa.array([1], pa.int64())})
    rig.iceberg(BUCKET, role).create_table_if_not_exists(name, rows.schema).append(rows)


def count_rows(rig, name, role=None):
    return rig.iceberg(BUCKET, role).load_table(name).scan().to_arrow().num_rows
