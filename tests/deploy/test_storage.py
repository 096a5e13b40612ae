"""What a bucket's life and a package's size do to a deploy."""

from types import SimpleNamespace

import aws_cdk as cdk
import pytest
from aws_cdk import aws_kms as kms

import depot_constructs as depot
from tests.cli.apps import run_json
from tests.deploy.apps import BUCKET, Platform, buckets, deployed, one_dataset, package, parameters, refused, tables
from tests.deploy.deployment import forget_clients


@pytest.fixture
def plan(rig, monkeypatch):
    def steps(app):
        _, answer = run_json("plan", "--app", app.synth().directory)
        return [(step["kind"], step["object"], step["risk"]) for step in answer["steps"] if step["kind"] != "note"]

    monkeypatch.chdir(rig.folder)
    forget_clients()
    yield steps
    forget_clients()


@pytest.mark.parametrize("policy", [None, cdk.RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE], ids=["retained", "deleted"])
def test_a_first_deploy_that_fails_late_leaves_nothing_and_the_retry_waits_for_the_buckets_name(rig, policy):
    rig.configure(skip_sleeps=True)
    options = {"removal_policy": policy, "platform": {"bucket_policy": policy}, "package": package(a={"id": "long"})}

    refused(rig, one_dataset(fail=True, **options))
    assert (buckets(rig), parameters(rig, "pins"), parameters(rig, "datasets")) == ([], {}, {})
    deployed(rig, one_dataset(**options))

    assert "AWS blocks a bucket's name for ten minutes" in rig.logs()
    assert (tables(rig, "orders"), parameters(rig, "_buckets")) == (["a"], {})


def test_a_dataset_in_a_nested_stack_leaves_nothing_after_a_failed_first_deploy(rig):
    built = Platform()
    nested = cdk.NestedStack(built.stack, "Nested")
    built.dataset(scope=nested, package=package(a={"id": "long"}))
    built.fail_after(nested)

    refused(rig, built.app)

    assert buckets(rig) == []


def encrypted(current, *previous, names="a", fail=False):
    """The keys and the bucket are in one stack, and the dataset is in another."""
    stack = cdk.Stack(cdk.App(), "Platform")
    keys = {name: kms.Key(stack, name) for name in ("Old", "New")}
    environment = depot.Environment(stack, "Environment", name="prod")
    given = {"encryption_key": keys.get(current), "previous_encryption_keys": [keys[name] for name in previous]}
    lake = depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake", **given)
    held, team = package(**{name: {"id": "long"} for name in names}), cdk.Stack(stack.node.root, "Team")
    dataset = depot.Dataset(team, "Orders", environment=environment, name="orders", location=lake, package=held)
    if fail:
        Platform.fail_after(SimpleNamespace(stack=team), dataset)
    return stack.node.root


def test_no_deploy_cuts_a_table_off_from_its_key(rig, plan):
    deployed(rig, encrypted("Old"))

    assert ("encryption", "depot-prod-data", "refused") in plan(encrypted("New"))
    refused(rig, encrypted("New"), 'table bucket "depot-prod-data"', "which these tables need: orders.a")
    assert plan(encrypted("New", "Old")) == [("encryption", "depot-prod-data", "risky")]
    refused(rig, encrypted("New", "Old", names="ab", fail=True))
    assert tables(rig, "orders") == ["a"]
    deployed(rig, encrypted("New", "Old"))

    assert plan(encrypted("New", "Old")) == []
    assert ("encryption", "depot-prod-data", "refused") in plan(encrypted("New"))
    rig.client("s3tables").delete_table(tableBucketARN=BUCKET, namespace="orders", name="a")
    deployed(rig, encrypted("New"))

    # Somebody makes a table with a key of its own.
    client, key = rig.client("s3tables"), {"sseAlgorithm": "aws:kms", "kmsKeyArn": "arn:aws:kms:us-east-1:1:key/other"}
    client.create_table(
        tableBucketARN=BUCKET, namespace="orders", name="c", format="ICEBERG", encryptionConfiguration=key
    )
    assert ("uncovered-key", "depot-prod-data", "safe") in plan(encrypted("New"))


def test_a_package_too_large_for_a_template_is_deployed_planned_and_changed(rig, plan):
    columns = {f"column_{number:040}": "long" for number in range(100)}
    large = {f"t{number:02}": columns for number in range(21)}
    deployed(rig, one_dataset(package=package(**large)))
    wider = one_dataset(package=package(**large | {"t20": columns | {"more": "int"}}))

    assert plan(wider) == [("add-column", "t20.more", "safe")]
    # As a lifecycle rule of the asset bucket would.
    address = rig.custom_requests()[-1]["ResourceProperties"]["Package"]
    rig.client("s3").delete_object(**dict(zip(("Bucket", "Key"), address[5:].split("/", 1), strict=True)))
    assert plan(wider) == [("add-column", "t20.more", "safe")]
    deployed(rig, wider)

    assert tables(rig, "orders") == sorted(large)
    assert "more" in rig.iceberg(BUCKET).load_table("orders.t20").schema().column_names
    assert {"Tables": [], "ManageTables": "true"}.items() <= rig.custom_requests()[-1]["ResourceProperties"].items()
