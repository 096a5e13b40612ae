"""The local services refuse what the real ones refuse, and real engines can use the tables."""

import base64
import contextlib
import hashlib
import json

import duckdb
import pyarrow
import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError
from pyiceberg.exceptions import CommitFailedException, ForbiddenError
from pyiceberg.schema import Schema
from pyiceberg.types import ListType, LongType, NestedField, StringType

from tests.duckdb_client import duckdb_on

SCHEMA = Schema(NestedField(1, "id", LongType()), NestedField(2, "tags", ListType(3, StringType(), False)))
READ = ["s3tables:GetTableMetadataLocation", "s3tables:GetTableData", "s3tables:GetTable", "s3tables:ListTables"]


@contextlib.contextmanager
def refused(code):
    with pytest.raises(ClientError) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code


def allow(actions, resources="*", **more):
    return {"Effect": "Allow", "Action": actions, "Resource": resources, **more}


def make_role(rig, name, *statements, path="/", trusting=None, **trust):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": trusting or rig.account}, **trust}
    iam = rig.client("iam")
    role = iam.create_role(RoleName=name, Path=path, AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))
    if statements:
        iam.put_role_policy(RoleName=name, PolicyName="own", PolicyDocument=json.dumps({"Statement": statements}))
    return role["Role"]["Arn"]


@pytest.fixture
def bucket(rig):
    arn = rig.client("s3tables").create_table_bucket(name="lake")["arn"]
    for namespace in ("sales", "other"):
        rig.client("s3tables").create_namespace(tableBucketARN=arn, namespace=[namespace])
        rig.iceberg(arn).create_table(f"{namespace}.orders", SCHEMA)
    return arn


def test_s3_tables_refuses_bad_names_taken_names_and_deletes_that_would_lose_something(rig, bucket):
    api = rig.client("s3tables")
    for name, code in {
        "aws_data": "BadRequestException",
        "_x": "BadRequestException",
        "sales": "ConflictException",
    }.items():
        with refused(code):
            api.create_namespace(tableBucketARN=bucket, namespace=[name])
    with refused("BadRequestException"):
        api.delete_namespace(tableBucketARN=bucket, namespace="sales")
    with refused("BadRequestException"):
        api.delete_table_bucket(tableBucketARN=bucket)
    with refused("ConflictException"):
        api.delete_table(tableBucketARN=bucket, namespace="sales", name="orders", versionToken="stale")
    with refused("NotFoundException"):
        api.list_tables(tableBucketARN=bucket, namespace="missing")


def test_tables_come_in_pages_and_a_tag_write_moves_modified_at_but_not_the_version(rig, bucket):
    api = rig.client("s3tables")
    for number in range(11):
        api.create_table(tableBucketARN=bucket, namespace="sales", name=f"t{number}", format="ICEBERG")
    pages = api.get_paginator("list_tables").paginate(tableBucketARN=bucket, namespace="sales")
    assert [len(page["tables"]) for page in pages] == [10, 2]

    before = api.get_table(tableBucketARN=bucket, namespace="sales", name="orders")
    api.tag_resource(resourceArn=before["tableARN"], tags={"depot:dataset:id": "1"})
    after = api.get_table(tableArn=before["tableARN"])
    assert after["modifiedAt"] > before["modifiedAt"]
    assert after["versionToken"] == before["versionToken"]
    with refused("BadRequestException"):
        api.tag_resource(resourceArn=before["tableARN"], tags={"team": "a,b"})


def test_engines_read_each_others_writes_across_a_schema_change(rig, bucket):
    table, stale = (rig.iceberg(bucket).load_table("sales.orders") for _ in range(2))
    table.append(pyarrow.Table.from_pylist([{"id": 1, "tags": ["a"]}], table.schema().as_arrow()))
    table.update_schema().add_column("note", StringType()).commit()
    with pytest.raises(CommitFailedException):
        stale.update_schema().add_column("late", StringType()).commit()

    engine = duckdb_on(rig, bucket)
    engine.execute("INSERT INTO lake.sales.orders VALUES (2, ['b'], 'new')")
    engine.execute("CREATE TABLE lake.sales.made (id BIGINT)")

    assert engine.execute("FROM lake.sales.orders ORDER BY id").fetchall() == [(1, ["a"], None), (2, ["b"], "new")]
    assert table.refresh().scan().to_arrow().num_rows == 2
    assert rig.iceberg(bucket).list_tables("sales") == [("sales", "orders"), ("sales", "made")]


def test_a_reader_of_one_namespace_can_neither_write_it_nor_read_another(rig, bucket):
    within = {"StringEquals": {"s3tables:namespace": "sales"}}
    reader = make_role(
        rig,
        "reader",
        allow(["s3tables:GetTableBucket", "s3tables:ListNamespaces"], bucket),
        allow([*READ, "s3tables:GetNamespace"], [bucket, f"{bucket}/table/*"], Condition=within),
    )
    duckdb_on(rig, bucket).execute("INSERT INTO lake.sales.orders VALUES (1, [])")

    assert duckdb_on(rig, bucket, reader).execute("SELECT id FROM lake.sales.orders").fetchall() == [(1,)]
    assert rig.client("s3tables", reader).get_table(tableBucketARN=bucket, namespace="sales", name="orders")
    with pytest.raises(duckdb.Error, match="403"):
        duckdb_on(rig, bucket, reader).execute("INSERT INTO lake.sales.orders VALUES (2, [])")
    with pytest.raises(ForbiddenError):
        rig.iceberg(bucket, reader).load_table("other.orders")
    with refused("AccessDeniedException"):
        rig.client("s3tables", reader).list_tables(tableBucketARN=bucket, namespace="other")


def test_only_an_admin_grants_and_glue_serves_only_what_was_granted(rig, bucket):
    admin = make_role(rig, "admin", allow("lakeformation:*"))
    reader = make_role(rig, "reader", allow(["glue:Get*", "lakeformation:*"]))
    root, everything = rig.client("lakeformation"), bucket.replace("/lake", "/*")
    with refused("InvalidInputException"):
        root.put_data_lake_settings(DataLakeSettings={"DataLakeAdmins": [{"DataLakePrincipalIdentifier": f"{admin}2"}]})
    admins = [{"DataLakePrincipalIdentifier": admin}]
    root.put_data_lake_settings(DataLakeSettings={"DataLakeAdmins": admins, "AllowFullTableExternalDataAccess": True})
    root.register_resource(ResourceArn=everything, RoleArn=admin, WithFederation=True)
    federation = {"Identifier": everything, "ConnectionName": "aws:s3tables"}
    rig.client("glue").create_catalog(Name="s3tablescatalog", CatalogInput={"FederatedCatalog": federation})
    tables = {"CatalogId": f"{rig.account}:s3tablescatalog/lake", "DatabaseName": "sales", "TableWildcard": {}}
    grant = {
        "Principal": {"DataLakePrincipalIdentifier": reader},
        "Resource": {"Table": tables},
        "Permissions": ["SELECT"],
    }
    catalog, as_admin = rig.iceberg(bucket, reader, service="glue"), rig.client("lakeformation", admin)

    with refused("AccessDeniedException"):
        rig.client("lakeformation", reader).grant_permissions(**grant)
    with refused("EntityNotFoundException"):
        as_admin.grant_permissions(**grant | {"Resource": {"Table": tables | {"DatabaseName": "missing"}}})
    as_admin.grant_permissions(**grant)
    assert catalog.load_table("sales.orders").schema() == SCHEMA
    as_admin.revoke_permissions(**grant)
    with pytest.raises(ForbiddenError, match="Lake Formation"):
        catalog.load_table("sales.orders")
    with refused("InvalidInputException"):
        as_admin.revoke_permissions(**grant)


def test_a_trust_policy_is_checked_when_stored_and_when_used(rig):
    with refused("MalformedPolicyDocument"):
        make_role(rig, "bad", trusting="arn:aws:iam::999999999999:user/*")
    on_path = {"ArnLike": {"aws:PrincipalArn": f"arn:aws:iam::{rig.account}:role/depot/*"}}
    target = make_role(rig, "target", trusting=f"arn:aws:iam::{rig.account}:root", Condition=on_path)
    inside = make_role(rig, "inside", allow("sts:AssumeRole"), path="/depot/")
    outside = make_role(rig, "outside", allow("sts:AssumeRole"))
    user = "arn:aws:iam::999999999999:user/snowflake"
    shared = make_role(rig, "shared", trusting=user, Condition={"StringEquals": {"sts:ExternalId": "right"}})

    assert rig.client("sts", inside).assume_role(RoleArn=target, RoleSessionName="test")
    assert rig.client("sts", user).assume_role(RoleArn=shared, RoleSessionName="test", ExternalId="right")
    with refused("AccessDenied"):
        rig.client("sts", outside).assume_role(RoleArn=target, RoleSessionName="test")
    with refused("AccessDenied"):
        rig.client("sts", user).assume_role(RoleArn=shared, RoleSessionName="test", ExternalId="wrong")


@pytest.mark.parametrize(
    ("value", "tier"), [("{{a}}", "Standard"), ("x" * 4097, "Standard"), ("x" * 8193, "Advanced")], ids=len
)
def test_ssm_refuses_references_and_values_past_the_tier(rig, value, tier):
    with refused("ValidationException"):
        rig.client("ssm").put_parameter(Name="/a", Value=value, Type="String", Tier=tier)


def test_throttling_and_planned_failures_show_in_the_log_and_end_with_a_reset(rig):
    ssm = rig.client("ssm")
    rig.configure(throttle=True)
    rig.fail("ssm:PutParameter", "TooManyUpdates", after=1)
    for number in range(20):
        with contextlib.suppress(ClientError):
            ssm.put_parameter(Name=f"/p{number}", Value="v", Type="String")

    errors = [call.error for call in rig.calls("ssm:PutParameter")]
    assert errors[0] == ""
    assert "TooManyUpdates" in errors[1]
    assert any("ThrottlingException" in error for error in errors)
    rig.reset()
    assert rig.calls("ssm:") == []
    assert [each["Name"] for each in ssm.describe_parameters()["Parameters"]] == ["/cdk-bootstrap/hnb659fds/version"]


def test_a_body_hash_sent_in_base64_as_java_does_is_accepted_and_a_changed_body_is_not(rig):
    keys = rig.credentials(make_role(rig, "writer", allow("s3tables:*")))
    body = b'{"name": "from-java"}'

    class JavaSigner(SigV4Auth):
        def canonical_request(self, request):
            return super().canonical_request(request).rsplit("\n", 1)[0] + "\n" + hashlib.sha256(body).hexdigest()

    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    request = AWSRequest("PUT", f"{rig.url}/buckets", {"x-amz-content-sha256": digest}, body)
    JavaSigner(Credentials(*keys.values()), "s3tables", rig.region).add_auth(request)

    def send(content):
        return requests.put(request.url, content, headers=dict(request.headers), timeout=60).status_code

    assert (send(b'{"name": "changed"}'), send(body)) == (403, 200)
