import json
import re

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs

import depot_constructs as depot
from depot_constructs import DepotError, testing
from tests.constructs.builders import Lake, actions, resources, statements, tags, waits_for

POLICY, GRANT = "AWS::IAM::ManagedPolicy", "Custom::DepotGrant"
ENV = {"account": "111122223333", "region": "ap-southeast-2"}


def role(scope):
    return iam.Role(scope, "Role", assumed_by=iam.AccountRootPrincipal())


def with_lake_formation():
    stack = cdk.Stack(testing.app(), "Lake", env=ENV)
    return Lake(stack, lake_formation_admin=depot.LakeFormationSetup(stack, "LakeFormation").admin_role)


def test_dropping_needs_its_own_flag_and_a_key_is_covered():
    stack = cdk.Stack(testing.app(), "Lake")
    lake = Lake(stack, location={"encryption_key": kms.Key(stack, "Key")})
    dataset, stacks = lake.dataset(), [cdk.Stack(lake.app, name) for name in ("Read", "Write", "Drop")]
    assert dataset.grant_read(role(stacks[0])).success
    dataset.grant_write(role(stacks[1]))
    dataset.grant_write(role(stacks[2]), allow_drop=True)

    read, write, drop = (actions(*resources(each, POLICY).values()) for each in stacks)
    assert {"s3tables:GetTableData", "glue:GetTable", "kms:Decrypt"} <= read < write
    assert {"s3tables:CreateTable", "glue:UpdateTable", "kms:GenerateDataKey"} <= write - read
    assert drop - write == {"s3tables:DeleteTable", "s3tables:RenameTable", "glue:DeleteTable"}
    assert resources(stacks[0], GRANT) == {}


@pytest.mark.parametrize(
    "grantee",
    [
        role,
        lambda scope: iam.User(scope, "User"),
        lambda scope: lambda_.Function(
            scope, "Job", runtime=lambda_.Runtime.PYTHON_3_13, handler="a.b", code=lambda_.Code.from_inline("#")
        ),
    ],
)
def test_a_grant_lives_with_its_grantee_and_can_be_waited_for(grantee):
    lake = with_lake_formation()
    jobs = cdk.Stack(lake.app, "Jobs", env=ENV)
    queue = sqs.Queue(jobs, "Queue")
    lake.dataset().grant_read(grantee(jobs)).apply_before(queue)

    assert len(resources(jobs, POLICY)) == len(resources(jobs, GRANT)) == 1
    assert {*resources(jobs, POLICY)} <= waits_for(resources(jobs), jobs.get_logical_id(queue.node.default_child))
    assert "Outputs" not in testing.snapshot(lake.stack)


def test_fifty_datasets_fit_one_role_in_one_grant():
    lake = with_lake_formation()
    reader = role(lake.stack)
    names = sorted(f"team_{number}_customer_order_history" for number in range(50))
    for name in names:
        dataset = lake.dataset(name, name)
        dataset.grant_read(reader)
        dataset.grant_write(reader)
        dataset.grant_read(reader)

    assert lake.only(GRANT)["Properties"]["Namespaces"] == dict.fromkeys(names, "WRITE")
    policies = list(lake.resources(POLICY).values())
    writing = [s for policy in policies for s in statements(policy) if "s3tables:PutTableData" in s["Action"]]
    assert sorted(name for s in writing for name in s["Condition"]["StringEquals"]["s3tables:namespace"]) == names
    assert len(policies) <= 4
    for policy in policies:
        text = json.dumps(policy["Properties"]["PolicyDocument"], separators=(",", ":"))
        assert len(re.sub(r'\{"Fn::Sub":"arn:\$\{AWS::Partition\}(.*?)"\}', r'"arn:aws\1"', text)) <= 6144


def test_grants_past_iams_limits_fail_at_synth():
    lake = Lake()
    reader = role(lake.stack)

    def grant_many():
        for number in range(80):
            lake.dataset(str(number), f"{number}{'x' * 250}").grant_read(reader)

    with pytest.raises(DepotError, match="no longer fit IAM's 10 managed policies"):
        grant_many()


@pytest.mark.parametrize("holder", ["Lake", "Keys", "Governance"])
def test_a_role_in_a_stack_that_the_datasets_waits_for_makes_no_cycle(holder):
    app = testing.app()
    stacks = {name: cdk.Stack(app, name, env=ENV) for name in ("Governance", "Keys", "Lake", "Team")}
    admin = depot.LakeFormationSetup(stacks["Governance"], "Setup").admin_role
    key = kms.Key(stacks["Keys"], "Key")
    lake = Lake(stacks["Lake"], snowflake={}, lake_formation_admin=admin, location={"encryption_key": key})
    lake.dataset(scope=stacks["Team"]).grant_read(role(stacks[holder]))

    assert len(resources(stacks["Team"], GRANT)) == 1
    assert stacks["Team"] not in stacks[holder].dependencies


def test_a_dataset_may_depend_on_its_own_grantee():
    lake = with_lake_formation()
    dataset, writer = lake.dataset(), role(lake.stack)
    dataset.grant_write(writer)
    dataset.node.add_dependency(writer)

    assert f"DepotTables{dataset.dataset_id}" in waits_for(lake.resources(), *lake.resources(GRANT))


def test_roles_with_one_logical_id_in_two_stacks_keep_their_grants_apart():
    lake = with_lake_formation()
    team = cdk.Stack(lake.app, "Team", env=ENV)
    lake.dataset("Open", "open", scope=team).grant_read(role(lake.stack))
    lake.dataset("Secret", "secret", scope=team).grant_write(role(team))

    granted = [grant["Properties"]["Namespaces"] for grant in resources(team, GRANT).values()]
    assert granted == [{"open": "READ"}, {"secret": "WRITE"}]


def test_an_imported_role_has_one_grant_however_and_wherever_it_is_imported():
    before, after = with_lake_formation(), with_lake_formation()
    before.dataset().grant_read(iam.Role.from_role_name(before.stack, "Before", "analysts"))
    dataset, stacks = after.dataset(), [cdk.Stack(after.app, name, env=ENV) for name in ("One", "Two")]
    for stack in stacks:
        dataset.grant_read(iam.Role.from_role_arn(stack, "After", "arn:aws:iam::111122223333:role/analysts"))

    assert list(before.resources(GRANT)) == list(after.resources(GRANT)) != []
    assert [(len(resources(stack, POLICY)), len(resources(stack, GRANT))) for stack in stacks] == [(1, 0), (1, 0)]


def test_an_immutable_role_gets_lake_formation_grants_and_no_policy():
    lake = with_lake_formation()
    lake.dataset().grant_read(iam.Role.from_role_name(lake.stack, "Role", "analysts", mutable=False))

    assert (lake.resources(POLICY), len(lake.resources(GRANT))) == ({}, 1)


@pytest.mark.parametrize(
    ("grantee", "words"),
    [
        (lambda scope: iam.AccountPrincipal("444455556666"), "not an IAM role, user or group"),
        (lambda scope: iam.Role.from_role_arn(scope, "R", "arn:aws:iam::444455556666:role/r"), "another account"),
        (lambda scope: iam.Group(scope, "Group"), "Lake Formation cannot grant"),
    ],
)
def test_a_grant_that_could_not_work_fails_at_synth(grantee, words):
    lake = with_lake_formation()

    with pytest.raises(DepotError, match=words):
        lake.dataset().grant_read(grantee(lake.stack))


def test_the_lake_formation_admin_trusts_depots_functions_and_cannot_change_settings():
    lake = with_lake_formation()

    admin = lake.resources()["DepotLakeFormationAdminRole"]
    assert admin["Properties"]["RoleName"] == "depot-lake-formation-admin-ap-southeast-2"
    (trust,) = admin["Properties"]["AssumeRolePolicyDocument"]["Statement"]
    assert ":role/depot/deploy/*" in json.dumps(trust["Condition"]["ArnLike"]["aws:PrincipalArn"])
    assert "lakeformation:GrantPermissions" in actions(admin)
    assert not any("Put" in action or "Register" in action for action in actions(admin))
    with pytest.raises(DepotError, match="keep one LakeFormationSetup or one GlueCatalog"):
        depot.GlueCatalog(cdk.Stack(lake.app, "Other", env=ENV), "Catalog")


@pytest.mark.parametrize(
    "depend",
    [
        lambda team, dataset, reader: team.add_stack_dependency(cdk.Stack.of(reader)),
        lambda team, dataset, reader: team.node.add_dependency(cdk.Stack.of(reader)),
        lambda team, dataset, reader: dataset.node.add_dependency(reader),
    ],
)
def test_a_dependency_declared_after_the_grant_moves_it_and_aspects_still_reach_it(depend):
    lake = with_lake_formation()
    roles, team = (cdk.Stack(lake.app, name, env=ENV) for name in ("Roles", "Team"))
    reader, dataset = role(roles), lake.dataset(scope=team)
    dataset.grant_read(reader)
    depend(team, dataset, reader)
    cdk.Tags.of(team).add("team", "sales")

    assert (len(resources(roles, GRANT)), len(resources(team, GRANT))) == (0, 1)
    assert tags(resources(team)["DepotGrantFunction"]) == {"team": "sales"}


def test_a_cycle_that_only_a_reference_shows_names_the_line_that_breaks_it():
    lake = with_lake_formation()
    roles, team = (cdk.Stack(lake.app, name, env=ENV) for name in ("Roles", "Team"))
    reader = role(roles)
    lake.dataset(scope=team).grant_read(reader)
    cdk.CfnOutput(team, "Reader", value=reader.role_name)

    with pytest.raises(RuntimeError, match=r"Team comes later: .*add_stack_dependency\(<Roles>\)"):
        lake.app.synth()


def test_a_grant_imports_nothing_and_keeps_the_exports_that_release_1_imported():
    stack = cdk.Stack(testing.app(), "Lake", env=ENV)
    admin = depot.LakeFormationSetup(stack, "Setup").admin_role
    lake = Lake(stack, lake_formation_admin=admin, location={"encryption_key": kms.Key(stack, "Key")})
    team, jobs = (cdk.Stack(lake.app, name, env=ENV) for name in ("Team", "Jobs"))
    dataset = lake.dataset(scope=team)
    dataset.grant_read(role(stack))
    dataset.grant_read(role(jobs))
    dataset.grant_read(role(nested := cdk.NestedStack(jobs, "Nested")))

    assert "ImportValue" not in json.dumps([resources(team, GRANT), resources(jobs), resources(nested)])
    exported = [each["Export"]["Name"] for each in testing.snapshot(stack)["Outputs"].values() if "Export" in each]
    assert sum(name.startswith("Lake:ExportsOutputFnGetAttRole1ABCC5F0Arn") for name in exported) == 1


@pytest.mark.parametrize("method", ["grant_read", "grant_refresh"])
@pytest.mark.parametrize("imported", [iam.Role.from_role_name, iam.User.from_user_name])
def test_an_imported_grantees_inline_policy_is_named_after_the_deployed_stack(imported, method):
    lake = Lake(snowflake={})
    jobs = cdk.Stack(lake.app, "Jobs")
    getattr(lake.dataset(), method)(imported(jobs, "Analysts", "analysts"))

    (policy,) = (each for id, each in resources(jobs, "AWS::IAM::Policy").items() if id.startswith("Analysts"))
    assert "AWS::StackId" in json.dumps(policy["Properties"]["PolicyName"])


@pytest.mark.parametrize("environment_waits", [False, True])
def test_a_grantees_policy_waits_for_the_guard_unless_that_could_close_a_cycle(environment_waits):
    stack = cdk.Stack(testing.app(), "Lake")
    reader, environment = role(stack), depot.Environment(stack, "Environment", name="prod")
    location = depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake")
    depot.Dataset(stack, "Orders", environment=environment, name="orders", location=location).grant_read(reader)
    if environment_waits:
        environment.node.add_dependency(reader)

    (policy,), (guard,) = resources(stack, POLICY), resources(stack, "Custom::DepotRenameGuard")
    assert (guard in waits_for(resources(stack), policy)) is not environment_waits
