import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_kms as kms
from aws_cdk.assertions import Annotations, Match

from depot_constructs import DepotError, testing
from tests.constructs.builders import Lake, actions, resources

BUCKET = "AWS::S3Tables::TableBucket"
ARN = "arn:aws:s3tables:eu-west-1:111122223333:bucket/theirs"


def test_locations_share_the_bucket_that_they_name():
    lake = Lake(removal_policy=cdk.RemovalPolicy.DESTROY)
    team = cdk.Stack(lake.app, "Team")
    lake.location("Default", team, name="second")
    lake.location("One", table_bucket_name="named")
    lake.location("Two", table_bucket_name="named", name="two")

    made = {r["Properties"]["TableBucketName"]: r["DeletionPolicy"] for r in lake.resources(BUCKET).values()}
    assert made == {"depot-prod-data": "Delete", "named": "Retain"}
    assert resources(team, BUCKET) == {}


def test_locations_that_share_a_bucket_must_agree_on_its_settings_and_stack():
    lake = Lake(location={"table_bucket_name": "named"})

    with pytest.raises(DepotError, match="with Lake/Lake-prod, but differs in storage_class"):
        lake.location("Other", table_bucket_name="named", storage_class="INTELLIGENT_TIERING")
    with pytest.raises(DepotError, match="already created in another stack"):
        lake.location("Other", cdk.Stack(lake.app, "Team"), table_bucket_name="named")


def test_an_existing_bucket_is_used_and_not_made():
    lake = Lake(location={"table_bucket_arn": ARN})
    lake.dataset()

    assert (lake.resources(BUCKET), lake.lake.table_bucket_name) == ({}, "theirs")
    assert lake.only("AWS::S3Tables::Namespace")["Properties"]["TableBucketARN"] == ARN


def test_a_key_is_given_to_the_bucket_its_maintenance_and_the_tables_function():
    stack = cdk.Stack(testing.app(), "Lake")
    lake = Lake(stack, location={"encryption_key": kms.Key(stack, "Key")})
    lake.dataset()

    assert lake.only(BUCKET)["Properties"]["EncryptionConfiguration"]["SSEAlgorithm"] == "aws:kms"
    assert "maintenance.s3tables.amazonaws.com" in json.dumps(lake.only("AWS::KMS::Key"))
    (policy,) = (
        r for id, r in lake.resources("AWS::IAM::Policy").items() if id in lake.only("Custom::DepotTables")["DependsOn"]
    )
    assert {"kms:Decrypt", "kms:GenerateDataKey"} <= actions(policy)


def test_maintenance_and_storage_class_reach_the_bucket():
    lake = Lake(location={"storage_class": "intelligent_tiering", "unreferenced_days": 7})

    assert lake.only(BUCKET)["Properties"] == {
        "TableBucketName": "depot-prod-data",
        "StorageClassConfiguration": {"StorageClass": "INTELLIGENT_TIERING"},
        "UnreferencedFileRemoval": {"Status": "Enabled", "UnreferencedDays": 7},
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"table_bucket_name": "Has_Upper"}, "may hold only a-z"),
        ({"table_bucket_name": "aws-lake"}, "reserved prefix"),
        ({"table_bucket_name": cdk.Aws.STACK_NAME}, "known at synth"),
        ({"table_bucket_arn": cdk.Fn.import_value("bucket")}, "a token hides the name"),
        ({"table_bucket_arn": ARN.replace("theirs", cdk.Aws.STACK_NAME)}, "known at synth"),
        ({"table_bucket_arn": "arn:aws:s3:::plain"}, "not a table bucket's ARN"),
        ({"table_bucket_arn": ARN.replace("eu-west-1", "us-east-1")}, "stack's account and region"),
        ({"table_bucket_arn": ARN, "table_bucket_name": "both"}, "table_bucket_name would have no effect"),
        ({"table_bucket_arn": ARN, "removal_policy": cdk.RemovalPolicy.RETAIN}, "removal_policy would have no effect"),
        ({"removal_policy": cdk.RemovalPolicy.DESTROY}, "set it on the Environment"),
        ({"unreferenced_file_removal": False, "noncurrent_days": 3}, "noncurrent_days would have no effect"),
        ({"unreferenced_days": 0}, "whole number from 1"),
        ({"encryption_key": "alias/key"}, "pass a kms.Key"),
        ({"name": " "}, "is empty"),
    ],
)
def test_bad_input_fails_at_synth_naming_the_construct(options, words):
    stack = cdk.Stack(testing.app(), "Lake", env={"account": "111122223333", "region": "eu-west-1"})

    with pytest.raises(DepotError, match=f"^Lake/Lake-prod[:,] .*{words}"):
        Lake(stack, location=options)


def test_a_bucket_is_created_before_a_location_refers_to_it_and_has_one_key():
    stack = cdk.Stack(testing.app(), "Lake")
    lake = Lake(stack, location={"table_bucket_arn": ARN})

    with pytest.raises(DepotError, match="declare this location first"):
        lake.location("Maker", table_bucket_name="theirs")
    with pytest.raises(DepotError, match="another encryption_key"):
        lake.location("Keyed", table_bucket_arn=ARN, encryption_key=kms.Key(stack, "Key"))


def test_an_imported_key_draws_a_warning_and_an_alias_is_refused():
    stack = cdk.Stack(testing.app(), "Lake")
    key = kms.Key.from_key_arn(stack, "Key", "arn:aws:kms:eu-west-1:111122223333:key/1")
    lake = Lake(stack, location={"encryption_key": key})

    with pytest.raises(DepotError, match="is an alias"):
        lake.location(
            "Other", table_bucket_name="other", encryption_key=kms.Alias.from_alias_name(stack, "A", "alias/a")
        )
    assert Annotations.from_stack(stack).find_warning("*", Match.string_like_regexp("maintenance.s3tables"))


def test_a_removal_policy_for_a_default_bucket_that_nobody_uses_is_refused():
    lake = Lake(removal_policy=cdk.RemovalPolicy.DESTROY, location={"table_bucket_name": "named"})

    with pytest.raises(RuntimeError, match="removal_policy has no effect"):
        lake.resources()
