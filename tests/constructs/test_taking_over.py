"""What `adopt` and `hand_over` put in a template, and what they refuse at synth."""

import aws_cdk as cdk
import pytest

import depot_constructs as depot
from tests.constructs.builders import Lake

ROLE = "arn:aws:iam::111122223333:role/snowflake"
ADOPT = {"integration_name": "lake", "role_arn": ROLE}
DESTROY = {"removal_policy": cdk.RemovalPolicy.DESTROY}


def adopting(adopt=ADOPT):
    return {"s3tables": {"namespace_management": "ADOPTED", "snowflake": {"adopt": adopt}}}


def roles(lake):
    return [role for name, role in lake.resources("AWS::IAM::Role").items() if name.startswith("DepotSnowflakeRole")]


def test_an_adopted_role_is_neither_made_nor_edited():
    lake = Lake(snowflake={})
    role = lake.dataset(**adopting()).snowflake.role
    before = lake.resources()

    role.add_to_principal_policy(cdk.aws_iam.PolicyStatement(actions=["s3:GetObject"], resources=["*"]))

    properties = lake.only("Custom::DepotSnowflakeIntegration")["Properties"]
    assert (properties["Dataset"]["Integration"], properties["RoleArn"], role.role_arn) == ("LAKE", ROLE, ROLE)
    assert (roles(lake), lake.resources()) == ([], before)


def test_an_environment_without_snowflake_ignores_adopt():
    lake = Lake()
    lake.dataset(**adopting())

    assert "Integration" not in lake.only("Custom::DepotTables")["Properties"]["Declaration"]["Dataset"]


@pytest.mark.parametrize(
    ("adopt", "words"),
    [
        ({"integration_name": "lake"}, "role_arn"),
        (ADOPT | {"role": ROLE}, "role"),
        (ADOPT | {"role_arn": "snowflake"}, "not the ARN of an IAM role"),
        (ADOPT | {"integration_name": cdk.Aws.REGION}, "must be known at synth"),
        (True, "adopt"),
    ],
)
def test_a_malformed_adopt_is_refused(adopt, words):
    with pytest.raises(depot.DepotError, match=words):
        Lake().dataset(**adopting(adopt))


def test_two_datasets_cannot_adopt_one_integration():
    lake = Lake(snowflake={})
    lake.dataset(**adopting())

    with pytest.raises(depot.DepotError, match="let only one dataset adopt it"):
        lake.dataset("Other", "other", **adopting())


def test_a_hand_over_retains_the_role_and_not_the_integrations_resource_whatever_an_aspect_says():
    lake = Lake(snowflake={})
    lake.dataset(hand_over=True)
    cdk.RemovalPolicies.of(lake.stack).retain()

    assert [role["DeletionPolicy"] for role in roles(lake)] == ["RetainExceptOnCreate"]
    assert lake.only("Custom::DepotSnowflakeIntegration")["DeletionPolicy"] == "Delete"


@pytest.mark.parametrize(("bucket", "dataset", "what"), [({}, DESTROY, "namespace"), (DESTROY, {}, "table bucket")])
def test_a_hand_over_needs_the_namespace_and_the_bucket_retained(bucket, dataset, what):
    lake = Lake(**bucket)
    lake.dataset(hand_over=True, **dataset)

    with pytest.raises(Exception, match=f"its {what} is under DESTROY"):
        lake.resources()
