"""A dataset's life in Snowflake when nothing goes wrong: one deploy, its changes, and its end."""

import json

import pytest
from pyiceberg.exceptions import ForbiddenError

from depot_local.snowflake import SqlError
from tests.deploy.snowflake_app import (
    BUCKET_ARN,
    DATABASE,
    DIRECT,
    GLUE,
    ORDERS,
    Project,
    lake_formation,
    lake_grants,
    only_integration,
    row_count,
    write_row,
)

AWKWARD_ALIAS = "Zoë's \"größte\" 売上 \\' $$; --\\"
CACHE = "ICEBERG_METADATA_CACHE_SECONDS"
READING = [("Database", "DESCRIBE"), ("Table", "DESCRIBE"), ("Table", "SELECT")]


@pytest.mark.parametrize("route", [GLUE, DIRECT])
def test_one_deploy_lets_a_reader_query_and_destroy_leaves_only_the_rows(rig, snowflake, route):
    project = Project(rig, snowflake, route=route, setup={} if route is GLUE else None, alias=AWKWARD_ALIAS)
    project = project.with_config(reader_roles=["analyst"])
    untouched = lake_formation(rig)
    snowflake.verify_failures = 1

    project.deploys()

    integration, link = only_integration(snowflake), snowflake.databases[DATABASE].link
    assert rig.outputs("Data")["Integration"] == integration.name
    assert (integration.rest_config["CATALOG_API_TYPE"], integration.refresh_interval_seconds) == (route, 3600)
    assert json.loads(integration.comment.removeprefix("depot:"))["Alias"] == AWKWARD_ALIAS
    assert len(snowflake.sent("VERIFY_CATALOG_INTEGRATION")) == 2
    assert link.options["ALLOWED_NAMESPACES"] == ["sales"]
    assert (link.options["ALLOWED_WRITE_OPERATIONS"], link.options["SYNC_INTERVAL_SECONDS"]) == ("NONE", 3600)
    assert (snowflake.readable("ANALYST"), snowflake.readable("LOADER")) == ({ORDERS}, set())
    assert lake_grants(rig) == (READING if route is GLUE else [])
    assert (lake_formation(rig) == untouched) == (route is DIRECT)

    write_row(rig)
    snowflake.pass_interval()
    assert snowflake.sql(f'SELECT * FROM {DATABASE}."sales"."orders"', role="ANALYST") == [{"id": 1}]

    rig.iceberg(BUCKET_ARN).create_namespace("payroll")
    with pytest.raises(SqlError, match=r"not authorized to perform: \w+:Get"):
        snowflake.sql(
            f"SELECT SYSTEM$LIST_ICEBERG_TABLES_FROM_CATALOG('{integration.name}', 'payroll')", role=snowflake.role
        )

    write_row(rig, "returns")
    snowflake.discover()
    assert snowflake.readable("ANALYST") == {ORDERS}
    rig.fire("Data", "rate(1 hour)")
    assert snowflake.readable("ANALYST") == {ORDERS, f"{DATABASE}.sales.returns"}

    logins = len(snowflake.logins)
    project.deploys()
    assert len(snowflake.logins) == logins

    project.is_destroyed()
    assert (snowflake.integrations, snowflake.databases, lake_grants(rig)) == ({}, {}, [])
    assert (row_count(rig), row_count(rig, "returns")) == (1, 1)
    assert not snowflake.sent(r"OR REPLACE|DROP (SCHEMA|(ICEBERG )?TABLE)|PURGE|EXTERNAL.VOLUME|BASE_LOCATION")
    assert snowflake.private_key_pem.splitlines()[1] not in rig.logs()


def test_settings_change_in_place_and_a_rollback_puts_them_back(rig, snowflake):
    snowflake.manage_grants = snowflake.preview = True
    first = Project(rig, snowflake, route=GLUE, setup={})
    first = first.with_config(reader_roles=["ANALYST"], metadata_cache_seconds=60)
    first.deploys()
    integration, database = only_integration(snowflake), snowflake.databases[DATABASE]
    assert database.parameters == {CACHE: 60}
    snowflake.sql(f"CREATE ROLE AUDITOR; GRANT MONITOR ON DATABASE {DATABASE} TO ROLE AUDITOR")

    write_row(rig, "returns")
    snowflake.discover()
    assert snowflake.readable("ANALYST") == {ORDERS, f"{DATABASE}.sales.returns"}

    second = first.with_config(refresh_interval_seconds=600, database_name="Sales", metadata_cache_seconds=0)
    second = second.with_config(reader_roles=[], writable=True, writer_roles=["LOADER"])
    assert "function:missing" in second.but(fails_last=True).changes_nothing()

    second.deploys()
    both = {"SALES.sales.orders", "SALES.sales.returns"}
    assert (only_integration(snowflake), snowflake.databases) == (integration, {"SALES": database})
    assert (integration.refresh_interval_seconds, database.link.options["SYNC_INTERVAL_SECONDS"]) == (600, 600)
    assert database.parameters == {CACHE: 0}
    assert (snowflake.readable("ANALYST"), snowflake.writable("LOADER")) == (set(), both)
    assert {role for _, _, role in database.future_grants} == {"LOADER"}
    _can_write_and_not_drop(rig, integration.role_arn, "glue")

    second.with_config(metadata_cache_seconds=None, writable=False, writer_roles=[]).deploys()
    assert (database.parameters, database.future_grants, database.grants) == ({}, set(), {("MONITOR", "AUDITOR")})
    assert database.link.options["ALLOWED_WRITE_OPERATIONS"] == "NONE"
    assert lake_grants(rig) == READING
    assert not snowflake.catalog.accepts_commits(integration, "sales", "orders")


def test_a_new_route_waits_until_nothing_uses_the_integration(rig, snowflake):
    on_glue = Project(rig, snowflake, route=GLUE, setup={}, config={"reader_roles": ["ANALYST"]})
    on_glue.deploys()
    write_row(rig)
    old = only_integration(snowflake)

    on_glue.but(route=DIRECT).is_refused(fix="deploy linked_database=False first", cause=DATABASE)

    bare = on_glue.but(config={"linked_database": False})
    assert "function:missing" in bare.but(fails_last=True).changes_nothing()
    bare.deploys()
    assert (only_integration(snowflake), snowflake.databases) == (old, {})

    snowflake.sql(f"""
        GRANT USAGE ON INTEGRATION {old.name} TO ROLE SYSADMIN; USE ROLE SYSADMIN; CREATE DATABASE MART;
        CREATE ICEBERG TABLE MART.PUBLIC.ORDERS CATALOG = '{old.name}' CATALOG_TABLE_NAME = 'orders'
    """)
    bare.but(route=DIRECT).is_refused(fix="drop what uses the integration", cause=old.name)
    assert snowflake.readable("SYSADMIN") == {"MART.PUBLIC.ORDERS"}

    snowflake.sql("DROP DATABASE MART")
    direct = on_glue.but(route=DIRECT).with_config(writable=True, writer_roles=["LOADER"])
    direct.deploys()
    new = only_integration(snowflake)
    assert (new.rest_config["CATALOG_API_TYPE"], new.grants) == (DIRECT, {("USAGE", "SYSADMIN")})
    assert (snowflake.readable("ANALYST"), snowflake.writable("LOADER")) == ({ORDERS}, {ORDERS})
    assert (snowflake.writable("ANALYST"), lake_grants(rig), row_count(rig)) == (set(), [], 1)
    _can_write_and_not_drop(rig, new.role_arn, "s3tables")

    direct.is_destroyed()
    assert "ALLOWED_WRITE_OPERATIONS = NONE" in snowflake.sent(f'DATABASE (IF EXISTS )?"{DATABASE}"')[-2]


def test_a_stack_for_arm_a_vpc_and_a_private_account_deploys(rig, snowflake):
    project = Project(rig, snowflake, in_vpc_on_arm=True, config={"reader_roles": ["ANALYST"]})
    project.with_executor(account="https://myorg-myaccount.privatelink.snowflakecomputing.com").deploys()

    # The rig has no networks and one kind of processor, so this shows only that such a stack deploys.
    resources = rig.client("cloudformation").get_template(StackName="Data")["TemplateBody"]["Resources"]
    functions = [each["Properties"] for each in resources.values() if each["Type"] == "AWS::Lambda::Function"]
    assert all(function["VpcConfig"]["SubnetIds"] for function in functions)
    assert {each["Architectures"][0] for each in functions if "Layers" in each} == {"arm64"}
    assert snowflake.readable("ANALYST") == {ORDERS}


def _can_write_and_not_drop(rig, role_arn, service):
    catalog = rig.iceberg(BUCKET_ARN, role_arn, service=service)
    catalog.load_table("sales.orders").transaction().set_properties(written_by="snowflake").commit_transaction()
    with pytest.raises(ForbiddenError):
        catalog.purge_table("sales.orders")
