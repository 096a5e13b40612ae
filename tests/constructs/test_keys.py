import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

import depot_constructs as depot
from depot_constructs import testing


def location(stack, **keys):
    environment = depot.Environment(stack, "Environment", name="prod")
    return environment, depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake", **keys)


def test_a_previous_key_keeps_maintenance_the_tables_function_and_every_grantee():
    stack = cdk.Stack(testing.app(), "Lake")
    old, new = kms.Key(stack, "Old"), kms.Key(stack, "New")
    environment, lake = location(stack, encryption_key=new, previous_encryption_keys=[old, new, old])
    dataset = depot.Dataset(stack, "Orders", environment=environment, name="orders", location=lake)
    dataset.grant_read(iam.Role(stack, "Reader", assumed_by=iam.AccountRootPrincipal()))

    found, arns = testing.snapshot(stack)["Resources"], stack.resolve([new.key_arn, old.key_arn])

    documents = [
        each["Properties"]["PolicyDocument"]
        for each in found.values()
        if "PolicyDocument" in each.get("Properties", {})
    ]
    on_keys = [s["Resource"] for document in documents for s in document["Statement"] if "kms:Decrypt" in s["Action"]]
    assert on_keys == [arns, arns]
    keys = [json.dumps(each) for each in found.values() if each["Type"] == "AWS::KMS::Key"]
    assert ["maintenance.s3tables.amazonaws.com" in key for key in keys] == [True, True]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (lambda stack: kms.Key(stack, "Key"), "is not a list"),
        (lambda stack: ["arn:aws:kms:us-east-1:123456789012:key/1"], "pass a kms.Key"),
        (lambda stack: [kms.Alias.from_alias_name(stack, "Alias", "alias/old")], "is an alias"),
    ],
)
def test_what_is_no_list_of_keys_is_refused(given, words):
    stack = cdk.Stack(testing.app(), "Lake")

    with pytest.raises(depot.DepotError, match=words):
        location(stack, previous_encryption_keys=given(stack))
