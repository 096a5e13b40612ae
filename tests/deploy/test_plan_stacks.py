"""`depot plan` on apps of several stacks, against what `cdk deploy --all` then does."""

import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam

import depot_constructs as depot
from tests.cli.apps import run
from tests.deploy import apps
from tests.deploy.deployment import account
from tests.deploy.test_plan import DESTROY, named


@pytest.fixture
def rig(_running_rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with account(_running_rig):
        yield _running_rig


def plan(app, *options):
    result = run("plan", "--app", app.synth().directory, "--json", *options)
    answer = json.loads(result.stdout)
    return result.exit_code, [step for step in answer["steps"] if step["kind"] != "note"], answer


def accept(app):
    assert run("check", "--app", app.synth().directory, "--accept").exit_code == 0


def moving(home, *, switch=None):
    """The dataset is in the stack Lake, in the stack Two that waits for it, or nowhere."""
    built = apps.Platform()
    built.dataset("Other", "other")
    if home:
        scope = built.stack if home == "Lake" else cdk.Stack(built.app, "Two")
        if switch:
            wanted = cdk.Fn.condition_equals(cdk.CfnParameter(scope, "On", default=switch).value_as_string, "yes")
            condition = cdk.CfnCondition(scope, "Wanted", expression=wanted)
        dataset = built.dataset(scope=scope, package=apps.package(t={"id": "long"}), **DESTROY)
        for each in dataset.node.find_all() if switch else ():
            if isinstance(each, cdk.CfnResource):
                each.cfn_options.condition = condition
    return built.app


def test_a_move_that_drops_the_rows_is_not_said_to_fail_and_a_stack_that_is_left_behind_is_named(rig):
    apps.deployed(rig, moving("Lake"))
    apps.write_row(rig, "orders.t")

    code, steps, _ = plan(moving("Two"))

    assert (code, steps[0]["kind"], steps[0]["rows"]) == (1, "move", 1)
    assert named(steps[1:]) == {("create-namespace", "orders", "safe"), ("create-table", "t", "safe")}
    apps.deployed(rig, moving("Two"))
    assert apps.count_rows(rig, "orders.t") == 0

    accept(moving("Two"))
    code, (step,), _ = plan(moving("Two", switch="no"))
    assert (code, "its CloudFormation condition is false" in step["summary"]) == (1, True)
    accept(moving("Two", switch="no"))
    assert plan(moving("Two", switch="no"))[0] == 0
    assert (
        'drops every table of "orders" if its condition'
        in run("plan", "--app", moving("Two", switch="yes").synth().directory).stdout
    )

    code, steps, answer = plan(moving(None))
    assert (code, steps) == (0, [])
    assert ["--stack-name Two`, which drops every table" in gap["fix"] for gap in answer["not_checked"]] == [True]

    rig.client("s3tables").delete_table(tableBucketARN=apps.BUCKET, namespace="orders", name="t")
    assert plan(moving("Two"))[2]["repair"] == "cdk deploy Two -c depot:repair=orders"


def granting(*, grants=True, migrates=None):
    """A role that CloudFormation names, in a stack that the dataset's waits for."""
    app = cdk.App()
    roles = cdk.Stack(app, "Roles")
    role = iam.Role(roles, "Bi", assumed_by=iam.AccountRootPrincipal())
    stack = cdk.Stack(app, "Lake")
    stack.add_stack_dependency(roles)
    if migrates is None:
        admin = None
        depot.GlueCatalog(stack, "Catalog")
    else:
        admin = depot.LakeFormationSetup(stack, "Setup", migrate_from_iam_mode=migrates).admin_role
    environment = depot.Environment(stack, "Environment", name="prod", lake_formation_admin=admin)
    lake = depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake")
    dataset = depot.Dataset(stack, "Orders", environment=environment, name="orders", location=lake)
    if grants:
        dataset.grant_read(role)
    return app


def test_leaving_iam_mode_is_risky_and_a_grant_is_followed_across_stacks(rig):
    apps.deployed(rig, granting())
    accept(granting())

    assert ("account", "Lake Formation", "refused") in named(plan(granting(migrates=False))[1])
    code, steps, _ = plan(granting(migrates=True))
    assert (code, [step["kind"] for step in steps if step["risk"] != "safe"]) == (1, ["migrate"])
    accept(granting(migrates=True))
    assert plan(granting(migrates=True))[0] == 0

    apps.deployed(rig, granting(migrates=True))

    assert plan(granting(migrates=True))[:2] == (0, [])
    code, steps, _ = plan(granting(migrates=True, grants=False), "--stack", "Roles")
    (loss,) = (step for step in steps if step["risk"] == "risky")
    assert (code, loss["kind"], loss["object"][:8]) == (1, "revoke-access", "Roles/Bi")
    assert all(step["object"].startswith("Roles-Bi") for step in steps if step is not loss)
