"""The S3 Tables adapter: the basics against moto, and what moto lacks against the rig."""

from functools import cache

import pytest
from moto import mock_aws

from depot_adapters import aws
from depot_adapters.catalogs.s3tables import Namespace
from depot_core.tags import ChangeTags


def filled(**tables):
    client = aws.client("s3tables")
    arn = client.create_table_bucket(name="lake")["arn"]
    for namespace, count in tables.items():
        client.create_namespace(tableBucketARN=arn, namespace=[namespace])
        for number in range(count):
            client.create_table(tableBucketARN=arn, namespace=namespace, name=f"t{number}", format="ICEBERG")
    return Namespace(arn, "sales")


@pytest.fixture
def on_rig(rig, monkeypatch):
    monkeypatch.setattr(aws, "client", rig.client)


@pytest.fixture(params=["moto", "rig"])
def on_either(request, monkeypatch):
    if request.param == "rig":
        yield request.getfixturevalue("on_rig")
        return
    monkeypatch.setattr(aws, "client", cache(aws.client.__wrapped__))
    with mock_aws():
        yield


def test_a_namespace_sees_all_its_own_tables_and_no_others(on_rig):
    # moto lists tables without their ARNs.
    sales = filled(sales=12, sales_2=1)

    assert sales.exists()
    assert not Namespace(sales.bucket_arn, "missing").exists()
    assert {table.name for table in sales.tables()} == {f"t{number}" for number in range(12)}


def test_a_drop_takes_one_table_and_can_be_repeated(on_either):
    sales = filled(sales=2)

    for _ in range(2):
        sales.drop("t0", "retired")

    assert (sales.describe("t0"), sales.table_names()) == (None, ["t1"])


def test_tags_are_put_and_removed_and_a_table_that_is_gone_has_none(on_rig):
    sales = filled(sales=1)
    ((name, arn),) = sales.tagged().items()
    sales.change_tags(arn, ChangeTags((), {"a": "1", "b": "2"}, ()))
    sales.change_tags(arn, ChangeTags((), {"c": ""}, ("a",)))
    assert sales.read_tags(arn) == {"b": "2", "c": ""}

    sales.drop(name, "retired")
    sales.change_tags(arn, ChangeTags((), {"a": "1"}, ("b",)))
    assert sales.read_tags(arn) is None
