"""App-wide settings for IAM roles either work with Depot's roles, or are named at synth."""

import json

import aws_cdk as cdk
import jsii
import pytest
from aws_cdk import aws_iam as iam
from aws_cdk.assertions import Annotations, Match

import depot_constructs as depot
from depot_constructs import DepotError, testing
from tests.constructs.builders import Lake, statements


@jsii.implements(cdk.IAspect)
class Move:
    def __init__(self, skip):
        self.skip = skip

    def visit(self, node):
        if isinstance(node, iam.CfnRole) and self.skip not in node.node.path:
            node.path = "/custom/"


def moved(*, skip="nothing", route="AWS_GLUE", **setup):
    lake = Lake(snowflake={"catalog_api": route})
    depot.LakeFormationSetup(lake.stack, "Setup", **setup)
    lake.dataset()
    cdk.Aspects.of(lake.app).add(Move(skip))
    return lake


@pytest.mark.parametrize(
    ("skip", "words"),
    [("nothing", "AdminRole.*lake_formation_admin="), ("AdminRole", "SnowflakeFunction.*trusted_principal_arns")],
)
def test_moving_a_role_whose_path_matters_fails_at_synth(skip, words):
    with pytest.raises(RuntimeError, match=words):
        moved(skip=skip).resources()


def test_roles_may_move_where_no_path_matters():
    assert moved(route="AWS_S3TABLES").resources()
    assert moved(skip="AdminRole", trusted_principal_arns=["arn:aws:iam::111122223333:role/custom/*"]).resources()


def test_customize_roles_is_refused_for_the_setup_and_draws_a_warning_elsewhere():
    app = testing.app()
    iam.Role.customize_roles(app)
    lake = Lake(cdk.Stack(app, "Lake"))
    lake.dataset()

    assert Annotations.from_stack(lake.stack).find_warning("*", Match.string_like_regexp("customize_roles covers"))
    with pytest.raises(DepotError, match=r"iam\.Role\.customize_roles"):
        depot.LakeFormationSetup(cdk.Stack(app, "Governance"), "Setup")


def test_the_setup_reads_no_rows_and_passes_its_role_to_both_services():
    lake = Lake()
    depot.LakeFormationSetup(lake.stack, "Setup")

    found = [statement for role in lake.resources("AWS::IAM::Role").values() for statement in statements(role)]
    vending = [each["Condition"] for each in found if "lakeformation:GetDataAccess" in each["Action"]]
    assert vending == [{"Bool": {"lakeformation:EnabledOnlyForMetaDataAccess": "true"}}] * 2
    (passing,) = (each["Condition"] for each in found if "iam:PassRole" in each["Action"])
    assert "glue.amazonaws.com" in json.dumps(passing)
