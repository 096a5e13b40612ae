import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk.assertions import Annotations, Match

import depot_constructs as depot
from depot_constructs import DepotError, testing
from tests.constructs.builders import Lake, actions, resources, waits_for

INTEGRATION, PREFLIGHT = "Custom::DepotSnowflakeIntegration", "Custom::DepotSnowflakePreflight"


def functions(lake):
    found = [resource["Properties"] for resource in lake.resources("AWS::Lambda::Function").values()]
    return {each["Handler"].split(".")[-2]: each for each in found if each["Handler"].startswith("depot")}


def role_of(lake, function):
    return lake.resources()[function["Role"]["Fn::GetAtt"][0]]


def snowflake_role(lake, dataset):
    return lake.resources()[f"DepotSnowflakeRole{dataset.dataset_id}"]


def test_without_an_executor_nothing_of_snowflake_is_synthesized():
    lake = Lake()
    dataset = lake.dataset(s3tables={"snowflake": {"refreshIntervalSeconds": 60, "readerRoles": ["ANALYST"]}})

    assert dataset.snowflake is None
    assert "snowflake" not in json.dumps(lake.resources()).lower()
    assert sorted(functions(lake)) == ["guard", "tables", "upkeep"]


def test_a_dataset_with_snowflake_adds_five_resources_and_polls_hourly():
    one, two = Lake(snowflake={}), Lake(snowflake={})
    dataset = one.dataset()
    two.dataset()
    two.dataset("Clicks", "clicks")

    assert len(two.resources()) - len(one.resources()) == 5
    settings = one.only(INTEGRATION)["Properties"]["Settings"]
    assert (settings["RefreshIntervalSeconds"], settings["CatalogApi"], settings["Writable"]) == (
        3600,
        "AWS_GLUE",
        False,
    )
    assert settings["DatabaseName"] == dataset.snowflake.database_name == "PROD_SALES_ORDERS"
    assert one.stack.resolve(dataset.snowflake.integration_name)["Fn::GetAtt"][1] == "IntegrationName"


def test_the_role_trusts_snowflakes_one_user_with_an_external_id():
    lake = Lake(snowflake={})
    dataset = lake.dataset()
    role = dataset.snowflake.role

    (trust,) = snowflake_role(lake, dataset)["Properties"]["AssumeRolePolicyDocument"]["Statement"]
    assert trust["Principal"] == {"AWS": {"Fn::GetAtt": [*lake.resources(PREFLIGHT), "IamUserArn"]}}
    assert trust["Condition"] == {
        "StringEquals": {"sts:ExternalId": lake.only(INTEGRATION)["Properties"]["ExternalId"]}
    }
    assert lake.stack.resolve(role.role_arn) == lake.only(INTEGRATION)["Properties"]["RoleArn"]


@pytest.mark.parametrize(
    ("route", "services", "added"),
    [
        ("AWS_GLUE", {"glue", "lakeformation"}, {"glue:CreateTable", "glue:UpdateTable"}),
        (
            "AWS_S3TABLES",
            {"s3tables"},
            {"s3tables:CreateTable", "s3tables:PutTableData", "s3tables:UpdateTableMetadataLocation"},
        ),
    ],
)
def test_writable_adds_only_the_rights_to_write(route, services, added):
    lake = Lake(snowflake={"catalog_api": route})
    datasets = lake.dataset(), lake.dataset("Open", "open", s3tables={"snowflake": {"writable": True}})

    reading, writing = (actions(snowflake_role(lake, dataset)) for dataset in datasets)
    assert {action.split(":")[0] for action in reading} == services
    assert all(action.split(":")[1].startswith(("Get", "List")) for action in reading)
    assert writing - reading == added


def test_the_preflight_holds_what_it_checks_and_waits_for_a_setup_declared_later():
    lake = Lake(snowflake={"skip_checks": ["FULL_TABLE_ACCESS"]})
    lake.dataset(s3tables={"snowflake": {"reader_roles": ["analyst", '"Mixed Case"'], "metadata_cache_seconds": 0}})
    depot.LakeFormationSetup(lake.stack, "LakeFormation")

    checked = lake.only(PREFLIGHT)["Properties"]
    assert (checked["Roles"], checked["UsesMetadataCache"]) == (["ANALYST", "Mixed Case"], True)
    assert [each["DatabaseName"] for each in checked["Datasets"]] == ["PROD_SALES_ORDERS"]
    assert checked["SkipChecks"] == ["FULL_TABLE_ACCESS"]
    assert "DepotLakeFormationSetup" in waits_for(lake.resources(), *lake.resources(PREFLIGHT))


def test_only_deploy_time_functions_can_grant_in_the_lake_or_drop_a_table():
    lake = Lake(snowflake={})
    lake.dataset(s3tables={"snowflake": {"refresh_on_commit": True}})

    roles = {name: role_of(lake, function) for name, function in functions(lake).items()}
    assert [name for name, role in roles.items() if "sts:AssumeRole" in actions(role)] == ["snowflake"]
    assert [name for name, role in roles.items() if role["Properties"].get("Path") == "/depot/deploy/"] == ["snowflake"]
    dropping = [r for r in lake.resources("AWS::IAM::Policy").values() if "s3tables:DeleteTable" in actions(r)]
    assert [r["Properties"]["Roles"][0]["Ref"] for r in dropping] == [
        functions(lake)["tables"]["Role"]["Fn::GetAtt"][0]
    ]
    assert sorted(roles) == ["guard", "snowflake", "tables", "transaction", "upkeep", "watch"]


def test_workload_identity_stores_no_key_and_runs_in_a_vpc_on_arm():
    stack = cdk.Stack(testing.app(), "Lake")
    identity = iam.Role(stack, "Identity", assumed_by=iam.ServicePrincipal("ec2.amazonaws.com"))
    login = {"auth": depot.SnowflakeAuth.workload_identity(identity), "endpoint": "https://a.privatelink.example"}
    lake = Lake(stack, snowflake=login, vpc=ec2.Vpc(stack, "Vpc"), architecture=lambda_.Architecture.ARM_64)
    lake.dataset()

    found = lake.resources()
    assert "secretsmanager" not in json.dumps(found)
    assert "role/depot/runtime/*" in json.dumps(found[stack.get_logical_id(identity.node.default_child)])
    variables = functions(lake)["snowflake"]["Environment"]["Variables"]
    assert variables["DEPOT_SNOWFLAKE_IDENTITY_ROLE_ARN"] == stack.resolve(identity.role_arn)
    assert all("VpcConfig" in r["Properties"] for r in lake.resources("AWS::Lambda::Function").values())
    assert {function["Architectures"][0] for function in functions(lake).values()} == {"arm64"}


def test_a_users_own_layers_replace_the_built_ones():
    stack = cdk.Stack(testing.app(), "Lake")
    arn = "arn:aws:lambda:eu-west-1:111122223333:layer:own:1"
    layer = lambda_.LayerVersion.from_layer_version_arn(stack, "Layer", arn)
    lake = Lake(stack, snowflake={}, snowflake_layer=layer, iceberg_layer=layer)
    lake.dataset()

    assert lake.resources("AWS::Lambda::LayerVersion") == {}
    assert functions(lake)["snowflake"]["Layers"] == functions(lake)["tables"]["Layers"] == [arn]


def test_grant_refresh_reaches_one_alias_from_another_stack_without_an_export():
    lake = Lake(snowflake={})
    dataset, jobs = lake.dataset(), cdk.Stack(lake.app, "Jobs")
    dataset.grant_refresh(iam.Role(jobs, "Pipeline", assumed_by=iam.AccountRootPrincipal()))

    name, alias = functions(lake)["transaction"]["FunctionName"], lake.only("AWS::Lambda::Alias")["Properties"]["Name"]
    assert f':function:{name}:{alias}"' in json.dumps(resources(jobs, "AWS::IAM::Policy"))
    assert "Outputs" not in testing.snapshot(lake.stack)


def test_a_short_interval_draws_a_warning_with_its_cost():
    lake = Lake(snowflake={})
    lake.dataset(s3tables={"snowflake": {"refresh_interval_seconds": 30}})
    lake.dataset("Calm", "calm", s3tables={"snowflake": {"refresh_interval_seconds": 300}})

    (warning,) = Annotations.from_stack(lake.stack).find_warning("*", Match.string_like_regexp("poll"))
    assert "2,880 times a day" in warning.entry.data


def test_database_names_are_unique_in_an_account_however_it_is_spelt():
    lake = Lake(snowflake={})
    lake.dataset(s3tables={"snowflake": {"database_name": "sales"}})
    dev = Lake(lake.stack, name="dev", snowflake={"account": "https://MyOrg-MyAccount.snowflakecomputing.com/"})

    with pytest.raises(DepotError, match=r'Snowflake database "SALES" collides .* at Lake/Orders'):
        dev.dataset("Dev", s3tables={"snowflake": {"database_name": "SALES"}})


def test_datasets_that_ask_for_one_name_in_what_may_be_one_account_know_of_each_other():
    lake = Lake(snowflake={})
    dev = Lake(lake.stack, name="dev", snowflake={"account": "xy12345.eu-west-3"})
    one, two = (
        each.dataset(id, s3tables={"snowflake": {"database_name": "SALES"}}) for each, id in ((lake, "A"), (dev, "B"))
    )
    lake.dataset("Clicks", "clicks")

    rivals = {id[-12:]: each["Properties"].get("Rivals") for id, each in lake.resources(INTEGRATION).items()}

    assert (rivals.pop(one.dataset_id), rivals.pop(two.dataset_id)) == ([two.dataset_id], [one.dataset_id])
    assert list(rivals.values()) == [None]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        *(({"refresh_interval_seconds": bad}, "from 30 to 86400") for bad in (29, 86401, 60.0, "60", True)),
        ({"metadata_cache_seconds": -2}, "from -1 to 86400"),
        ({"reader_roles": "ANALYST"}, "reader_roles: .* is not a list"),
        ({"writer_roles": ["LOADER"]}, "set writable=True"),
        ({"linked_database": False, "reader_roles": ["A"]}, "reader_roles would have no effect"),
        ({"database_name": "x; DROP DATABASE y"}, "must start with a letter and hold only"),
        ({"refreshInterval": 60}, 'did you mean "refresh_interval_seconds"'),
    ],
)
def test_bad_settings_fail_at_synth(settings, words):
    with pytest.raises(DepotError, match=f"^Lake/Orders[:,] .*{words}"):
        Lake(snowflake={}).dataset(s3tables={"snowflake": settings})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "Prod"}, "must be 1 to 32 of a-z"),
        ({"name": cdk.Aws.STACK_NAME}, "known at synth"),
        ({"vpc_subnets": ec2.SubnetSelection()}, "no effect without vpc"),
        ({"architecture": "sparc"}, "X86_64 or ARM_64"),
        ({"lake_formation_admin": "admin"}, "must be a role"),
        ({"snowflake": {"account": "my account"}}, "not a Snowflake account"),
        ({"snowflake": {"auth": "hunter2"}}, "auth must hold either(?!.*hunter2)"),
        ({"snowflake": {"password": "hunter2"}}, '"password" is not a key(?!.*hunter2)'),
        ({"snowflake": {"endpoint": "http://example.com"}}, "only to loopback"),
        ({"snowflake": {"endpoint": "http://127.0.0.1.example.com"}}, "only to loopback"),
        ({"snowflake": {"iam_user_arn": "arn:aws:iam::111122223333:root"}}, "one IAM user"),
        ({"snowflake": {"catalog_api": "AWS_S3TABLES", "grant_all_for_reading": True}}, "no effect"),
    ],
)
def test_a_bad_environment_fails_at_synth(options, words):
    with pytest.raises(DepotError, match=f"^Lake/Environment-.*{words}"):
        Lake(**options)


def test_a_secret_whose_name_ends_like_a_random_suffix_is_read_by_name():
    stack = cdk.Stack(testing.app(), "Lake")
    secret = secretsmanager.Secret.from_secret_name_v2(stack, "Secret", "depot/snowflake-secret")
    lake = Lake(stack, snowflake={"auth": depot.SnowflakeAuth.key_pair(secret)})
    lake.dataset()

    assert (
        functions(lake)["snowflake"]["Environment"]["Variables"]["DEPOT_SNOWFLAKE_SECRET_ID"]
        == "depot/snowflake-secret"
    )


def with_table(**settings):
    lake = Lake(snowflake={})
    lake.dataset(package=depot.Package(name="sales", version="1.0.0", tables=[depot.Table(name="t", **settings)]))
    return lake


def test_a_change_of_columns_updates_the_integration_and_a_change_of_maintenance_does_not():
    first, wider, compacted = (
        with_table(**settings).only(INTEGRATION)
        for settings in (
            {"columns": {"id": "int"}},
            {"columns": {"id": "long"}},
            {"columns": {"id": "int"}, "target_file_size_mb": 64},
        )
    )

    assert compacted == first != wider


def test_snapshots_that_may_expire_between_two_refreshes_are_warned_of():
    lake = with_table(columns={"id": "int"}, max_snapshot_age_hours=1)

    Annotations.from_stack(lake.stack).has_warning("*", Match.string_like_regexp("automatic refresh may stop"))
