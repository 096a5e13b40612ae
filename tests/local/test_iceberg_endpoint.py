"""The Iceberg endpoint takes what Java's clients send, and guards a table's files as S3 Tables does."""

import json
from urllib.parse import quote

import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.local.test_services import READ, allow, make_role, refused

ID = {"id": 1, "name": "id", "type": "long", "required": False}
BY_ID = {"source-id": 1, "transform": "identity", "direction": "asc", "null-order": "nulls-first"}
ORDERS = "sales/tables/orders"
IN_SALES = {"StringEquals": {"s3tables:namespace": "sales"}}


@pytest.fixture
def send(rig):
    """Sends a signed request to a path below `namespaces/`. The table sales.orders exists, and is sorted."""
    bucket = rig.client("s3tables").create_table_bucket(name="lake")["arn"]

    def send(path, body=None, role=None):
        url = f"{rig.url}/iceberg/v1/{quote(bucket, safe='')}/namespaces/{path}"
        request = AWSRequest("POST" if body else "GET", url, data=json.dumps(body) if body else None)
        keys = (rig.credentials(role).get(f"aws_{k}") for k in ("access_key_id", "secret_access_key", "session_token"))
        SigV4Auth(Credentials(*keys), "s3tables", rig.region).add_auth(request)
        return requests.request(request.method, url, data=request.body, headers=dict(request.headers)).json()

    table = {"name": "orders", "schema": {"type": "struct", "fields": [ID]}}
    for namespace in ("sales", "other"):
        rig.client("s3tables").create_namespace(tableBucketARN=bucket, namespace=[namespace])
        send(f"{namespace}/tables", {**table, "write-order": {"order-id": 1, "fields": [BY_ID]}})
    return send


def commit(send, *updates):
    return send(ORDERS, {"requirements": [], "updates": updates})


def test_the_last_added_sort_order_comes_into_force_though_its_id_is_not_the_highest(send):
    unordered = {"action": "add-sort-order", "sort-order": {"order-id": 0, "fields": []}}

    answer = commit(send, unordered, {"action": "set-default-sort-order", "sort-order-id": -1})

    assert answer["metadata"]["default-sort-order-id"] == 0


@pytest.mark.parametrize(("name", "ids"), [("id", [0]), ("key", [0, 1])])
def test_a_schema_under_a_taken_id_is_reused_if_it_is_the_same_and_else_gets_a_new_id(send, name, ids):
    schema = {"type": "struct", "schema-id": 0, "fields": [{**ID, "name": name}]}

    answer = commit(send, {"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1})

    metadata = answer["metadata"]
    assert [each["schema-id"] for each in metadata["schemas"]] == ids
    assert metadata["schemas"][metadata["current-schema-id"]]["fields"] == schema["fields"]


def test_statistics_are_kept_replaced_and_removed(send):
    def statistics(path):
        return {"action": "set-statistics", "statistics": {"snapshot-id": 7, "statistics-path": path}}

    assert commit(send, statistics("old"), statistics("new"))["metadata"]["statistics"] == [
        statistics("new")["statistics"]
    ]
    assert commit(send, {"action": "remove-statistics", "snapshot-id": 7})["metadata"]["statistics"] == []


@pytest.mark.parametrize(
    "update",
    [
        {"action": "add-encryption-key"},
        {"action": "assign-uuid", "uuid": "another"},
        {"action": "set-current-schema", "schema-id": 5},
        {"action": "set-default-spec", "spec-id": -1},
    ],
    ids=lambda update: update["action"],
)
def test_an_update_that_cannot_be_applied_refuses_the_whole_commit(send, update):
    answer = commit(send, {"action": "set-properties", "updates": {"a": "b"}}, update)

    assert answer["error"]["code"] == 400
    assert send(ORDERS)["metadata"]["properties"] == {}


def test_the_nested_name_that_spark_tries_before_a_metadata_table_is_no_such_table(rig, send):
    reader = make_role(rig, "reader", allow(READ, Condition=IN_SALES))

    for role in (None, reader):
        assert send("sales%1Forders/tables/snapshots", role=role)["error"]["type"] == "NoSuchTableException"
    assert send("other/tables/snapshots", role=reader)["error"]["code"] == 403


def test_a_tables_files_need_rights_on_the_table_and_s3_rights_do_not_help(rig, send):
    def file(namespace):
        bucket, key = send(f"{namespace}/tables/orders")["metadata-location"].removeprefix("s3://").split("/", 1)
        return {"Bucket": bucket, "Key": key}

    reader = rig.client("s3", make_role(rig, "reader", allow(READ, Condition=IN_SALES), allow("s3:*")))
    writer = rig.client("s3", make_role(rig, "writer", allow("s3tables:PutTableData", Condition=IN_SALES)))
    new = {**file("sales"), "Key": "data/new"}

    writer.put_object(**new, Body=b"rows")

    assert reader.get_object(**new)["Body"].read() == b"rows"
    with refused("AccessDenied"):
        reader.put_object(**new, Body=b"other rows")
    with refused("AccessDenied"):
        reader.get_object(**file("other"))
