import hashlib
import json

import aws_cdk as cdk
import jsii
import pytest
from aws_cdk import aws_sqs as sqs
from aws_cdk.assertions import Annotations, Match
from constructs import Construct

import depot_constructs as depot
from depot_constructs import DepotError, testing
from tests.constructs.builders import Lake, resources, tags, waits_for

NAMESPACE, TABLES, GUARD = "AWS::S3Tables::Namespace", "Custom::DepotTables", "Custom::DepotRenameGuard"
EXTERNAL = {"namespaceManagement": "EXTERNAL", "namespaceName": "existing_"}
DESTROY = cdk.RemovalPolicy.DESTROY


def declaration(lake):
    return lake.only(TABLES)["Properties"]["Declaration"]


@pytest.mark.parametrize(
    ("s3tables", "name"), [(None, "my_dataset"), ({}, "my_dataset"), ({"namespace_name": "given_"}, "given_")]
)
def test_a_managed_dataset_gets_a_retained_namespace_behind_its_guard(s3tables, name):
    lake = Lake()
    dataset = lake.dataset(name="My.Dataset", s3tables=s3tables)

    namespace = lake.only(NAMESPACE)
    assert namespace["Properties"]["Namespace"] == dataset.namespace_name == name
    assert (namespace["DeletionPolicy"], namespace["UpdateReplacePolicy"]) == ("Retain", "Retain")
    assert {*lake.resources(GUARD), *lake.resources("AWS::S3Tables::TableBucket")} <= set(namespace["DependsOn"])
    assert dataset.dataset_id == hashlib.sha256(f"prod/depot-prod-data/{name}".encode()).hexdigest()[:12]


def test_an_external_dataset_makes_no_namespace_and_no_guard():
    lake = Lake()
    lake.dataset(s3tables=EXTERNAL)

    assert lake.resources(NAMESPACE) == lake.resources(GUARD) == {}
    assert declaration(lake)["Dataset"]["Namespace"] == "existing_"
    assert lake.only(TABLES)["Properties"]["ManageTables"] is False


def test_nothing_retained_is_made_before_every_check_of_the_stack_has_passed():
    lake = Lake(snowflake={})
    lake.dataset()
    lake.dataset("Clicks", "clicks", location=lake.location("Own", table_bucket_name="own"))
    lake.location("Unused", table_bucket_name="unused")
    theirs = lake.location("Theirs", table_bucket_arn="arn:aws:s3tables:eu-west-1:111122223333:bucket/theirs")
    lake.dataset("Guest", "guest", location=theirs)

    found = lake.resources()
    checks = {*lake.resources(GUARD), *lake.resources("Custom::DepotSnowflakePreflight")}
    retained = [id for id, resource in found.items() if resource.get("DeletionPolicy") == "Retain"]
    assert (len(checks), len(retained)) == (4, 6)
    assert all(checks <= waits_for(found, id) for id in retained)


def test_a_refactor_changes_no_logical_id_but_the_guards():
    before = Lake(snowflake={})
    before.dataset()
    stack = cdk.Stack(testing.app(), "Lake")
    after = Lake(Construct(stack, "Wrapper"), snowflake={})
    after.dataset("Renamed", "new.alias", scope=Construct(stack, "Team"), s3tables={"namespace_name": "sales_orders"})

    assert before.resources().keys() ^ resources(stack).keys() == {*before.resources(GUARD), *resources(stack, GUARD)}
    assert before.resources(GUARD).keys() != resources(stack, GUARD).keys()


@pytest.mark.parametrize("id", ["Orders", "Default", "sales/orders"])
def test_the_record_has_the_construct_path(id):
    lake = Lake()
    dataset = lake.dataset(id, scope=Construct(lake.stack, "Team"))

    assert f"Lake/{declaration(lake)['Path']}" == dataset.node.path


def test_a_dataset_in_another_or_a_nested_stack_needs_no_export():
    stack = cdk.Stack(testing.app(), "Platform")
    setup = depot.LakeFormationSetup(stack, "LakeFormation")
    lake = Lake(stack, snowflake={}, lake_formation_admin=setup.admin_role)
    team, nested = cdk.Stack(lake.app, "Team"), cdk.NestedStack(stack, "Nested")
    lake.dataset(scope=team)
    lake.dataset("Clicks", "clicks", scope=nested)

    templates = [testing.snapshot(each) for each in (stack, team, nested)]
    assert [word for word in ("Export", "ImportValue", "GetStackOutput") if word in json.dumps(templates)] == []
    assert team.dependencies == [stack]
    assert {*lake.resources("AWS::S3Tables::TableBucket")} <= set(lake.only("AWS::CloudFormation::Stack")["DependsOn"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "aws.logs"}, 'Cannot derive a valid S3 Tables Namespace name from alias "aws.logs".*namespace_name'),
        ({"name": "日本"}, 'from alias "日本".*is empty'),
        ({"name": "a" * 256}, "from alias .*over 255"),
        ({"name": "a\nb"}, "control character"),
        ({"name": 7}, "name: 7 is not text"),
        ({"name": f"x{cdk.Aws.REGION}"}, "must be known at synth"),
        ({"name": "{{resolve:ssm:secret}}"}, "dynamic reference"),
        ({"s3tables": {"namespace_name": "Upper"}}, '"Upper" may hold only a-z'),
        ({"s3tables": {"namespace_name": ""}}, "is empty"),
        ({"s3tables": {"namespace_management": "EXTERNAL"}}, "needs the name of its existing namespace"),
        ({"s3tables": {"namespace_management": "EXTRENAL"}}, 'did you mean "EXTERNAL"'),
        ({"s3tables": {"namespaceNmae": "x"}}, 'did you mean "namespace_name"'),
        ({"s3tables": {"namespaceName": "x", "namespace_name": "x"}}, "namespace_name is given twice"),
        ({"s3tables": {"manage_tables": True}}, "always manages its tables"),
        ({"s3tables": {**EXTERNAL, "manage_tables": True}}, "no effect without a package"),
        ({"s3tables": EXTERNAL, "removal_policy": DESTROY}, "removal_policy would have no effect"),
        ({"s3tables": {"namespace_management": "ADOPTED"}, "removal_policy": DESTROY}, "no effect on an ADOPTED"),
        ({"s3tables": {"namespace_management": "ADOPTED", "manage_tables": False}}, "an ADOPTED dataset always"),
        ({"s3tables": "EXTERNAL"}, "is not a S3TablesConfig"),
        ({"removal_policy": cdk.RemovalPolicy.SNAPSHOT}, "SNAPSHOT"),
        ({"auto_delete_tables": True}, "needs removal_policy=RemovalPolicy.DESTROY"),
        (
            {"removal_policy": DESTROY, "auto_delete_tables": "false"},
            "is neither true nor false",
        ),
        ({"location": None}, "pass a depot.S3TablesLocation"),
        ({"environment": "prod"}, "pass a depot.Environment"),
    ],
)
def test_bad_input_fails_at_synth_naming_the_construct(options, words):
    with pytest.raises(DepotError, match=f"(?s)^Lake/Orders[:,] .*{words}"):
        Lake().dataset(**options)


def test_names_are_unique_across_the_stacks_of_one_place_only():
    lake = Lake()
    lake.dataset("First", "a.b")
    team = cdk.Stack(lake.app, "Team")

    with pytest.raises(DepotError, match=r'Team/Second: namespace "a_b" of "a-b".*"a\.b".*Lake/First'):
        lake.dataset("Second", "a-b", scope=team)
    with pytest.raises(DepotError, match=r'alias "a\.b"'):
        lake.dataset("Third", "a.b", scope=team, s3tables={"namespace_name": "other"})
    for elsewhere in (
        cdk.Stack(cdk.Stage(lake.app, "Stage"), "Lake"),
        cdk.Stack(lake.app, "Ireland", env={"region": "eu-west-1"}),
    ):
        assert Lake(elsewhere).dataset("First", "a.b").namespace_name == "a_b"
        with pytest.raises(DepotError, match="same stage, account and region"):
            lake.dataset("Away", "away", scope=elsewhere)


def test_a_dataset_and_its_location_share_an_environment():
    prod = Lake()
    with pytest.raises(DepotError, match=r'environment "prod", but its location .* is in "dev"'):
        prod.dataset(location=Lake(prod.stack, name="dev").lake)


def test_an_external_dataset_knows_its_namesake_in_another_environment():
    prod = Lake()
    prod.dataset(s3tables=EXTERNAL)
    dev = Lake(prod.stack, name="dev").dataset("Dev", removal_policy=DESTROY, auto_delete_tables=True)

    assert [r["Properties"]["Namesakes"] for r in prod.resources(TABLES).values()] == [[dev.dataset_id], []]


@jsii.implements(cdk.IAspect)
class RetainByHand:
    def visit(self, node):
        if isinstance(node, cdk.CfnResource):
            node.cfn_options.deletion_policy = cdk.CfnDeletionPolicy.RETAIN


@pytest.mark.parametrize(
    "retain",
    [
        lambda stack, dataset: cdk.RemovalPolicies.of(stack).retain(),
        lambda stack, dataset: cdk.RemovalPolicies.of(dataset).retain(),
        lambda stack, dataset: cdk.Aspects.of(stack).add(RetainByHand(), priority=900),
    ],
)
def test_retaining_everything_keeps_the_data_and_nothing_else(retain):
    lake = Lake(snowflake={})
    dataset = lake.dataset(removal_policy=DESTROY, auto_delete_tables=True)
    assert dataset.refresh_function_arn
    retain(lake.stack, dataset)

    kept = {r["Type"] for r in lake.resources().values() if r.get("DeletionPolicy", "Delete") != "Delete"}
    assert kept == {NAMESPACE, "AWS::S3Tables::TableBucket"}
    assert (declaration(lake)["Removal"], declaration(lake)["AutoDeleteTables"]) == ("RETAIN", False)


def test_the_record_sees_a_policy_that_an_aspect_sets():
    lake = Lake()
    lake.dataset()
    cdk.RemovalPolicies.of(lake.stack).destroy()

    assert (lake.only(NAMESPACE)["DeletionPolicy"], declaration(lake)["Removal"]) == ("Delete", "DESTROY")


def test_a_raw_override_that_the_guard_would_miss_is_refused():
    namespace = Lake().dataset().node.find_child("Namespace")

    with pytest.raises(DepotError, match="raw override of the namespace's DeletionPolicy"):
        namespace.add_override("DeletionPolicy", "Delete")
    with pytest.raises(RuntimeError, match=r"raw override of the namespace's Properties\.Namespace"):
        namespace.add_property_override("Namespace", "renamed")
    with pytest.raises(DepotError, match="raw override of the namespace's namespace"):
        namespace.namespace = "renamed"


def test_a_tag_that_refers_to_another_stack_reaches_the_tables():
    lake = Lake()
    queue = sqs.Queue(cdk.Stack(lake.app, "Other"), "Queue")
    cdk.Tags.of(lake.dataset()).add("queue", queue.queue_name)

    assert "Other" in json.dumps(declaration(lake)["Tags"]["queue"])
    assert lake.stack.dependencies == [cdk.Stack.of(queue)]


def test_functions_wait_for_what_their_environment_waits_for():
    lake = Lake(snowflake={})
    queue = sqs.Queue(lake.stack, "Queue")
    lake.environment.node.add_dependency(queue)
    lake.dataset()

    first = lake.stack.get_logical_id(queue.node.default_child)
    assert all(first in function["DependsOn"] for function in lake.resources("AWS::Lambda::Function").values())


def test_cost_tags_cover_the_datasets_scope_and_win_over_the_stacks():
    lake = Lake(cdk.Stack(testing.app(), "Lake", tags={"stage": "prod, eu"}), snowflake={})
    dataset = lake.dataset(name="sales,orders")
    sqs.Queue(dataset, "Queue")
    cdk.Tags.of(lake.stack).add("depot:dataset:id", "wrong")
    cdk.Tags.of(lake.stack).add("team", "sales")
    cdk.Tags.of(lake.stack).add("compute", "yes", exclude_resource_types=["AWS::S3Tables::Table", "aws:cdk:stack"])

    cost = {
        "depot:dataset:id": dataset.dataset_id,
        "depot:dataset:alias": "sales_orders",
        "depot:location:id": lake.lake.location_id,
        "depot:location:name": "lake",
        "depot:location:type": "S3Tables",
    }
    taggable = [r for r in lake.resources().values() if "Properties" in r]
    tagged = [r["Type"] for r in taggable if cost.items() <= tags(r).items()]
    assert sorted(tagged) == ["AWS::IAM::Role", "AWS::SQS::Queue"]
    assert sum("depot:location:type" in tags(r) for r in taggable) == 2
    assert declaration(lake)["Tags"] == {**cost, "team": "sales", "stage": "prod_ eu"}


@pytest.mark.parametrize(("count", "length", "words"), [(46, 1, "would get 51 tags"), (40, 250, "its SSM record")])
def test_tags_past_an_aws_limit_fail_at_synth(count, length, words):
    lake = Lake()
    dataset = lake.dataset()
    for number in range(count):
        cdk.Tags.of(dataset).add(f"tag{number}", "x" * length)

    with pytest.raises(RuntimeError, match=f"(?s)^ValidationFailed.*{words}"):
        lake.resources()


def test_a_table_that_shuts_out_an_engine_draws_a_warning_that_can_be_acknowledged():
    lake = Lake()
    package = {"name": "p", "version": "1", "tables": [{"name": "t", "columns": {"id": "long"}, "sortBy": ["id"]}]}
    lake.dataset(package=package)
    quiet = lake.dataset("Quiet", "quiet", package=package)
    cdk.Annotations.of(quiet).acknowledge_warning("depot:table:sortOrder")

    warnings = Annotations.from_stack(lake.stack).find_warning("*", Match.string_like_regexp("DuckDB"))
    assert [warning.id for warning in warnings] == ["/Lake/Orders"]


def test_a_package_too_large_for_the_tables_function_is_refused(monkeypatch):
    monkeypatch.setattr("depot_constructs.dataset.tables_resource.PACKAGE_LIMIT", 100_000)
    columns = {f"column_{number}": "long" for number in range(1500)}
    package = depot.Package(
        name="p", version="1", tables=[depot.Table(name=f"t{n}", columns=columns) for n in range(4)]
    )

    with pytest.raises(DepotError, match="split the package"):
        Lake().dataset(package=package)


def test_metrics_name_the_dataset():
    dataset = Lake().dataset()

    metric = dataset.metric_refresh_failures(statistic="Maximum")

    assert (metric.namespace, metric.metric_name, metric.statistic) == ("Depot", "RefreshFailures", "Maximum")
    assert metric.dimensions == {"Environment": "prod", "DatasetId": dataset.dataset_id}
