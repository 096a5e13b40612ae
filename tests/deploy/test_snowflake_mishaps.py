"""What goes wrong once a dataset is deployed: people change its objects by hand, and Snowflake stops answering."""

import pytest

from tests.deploy.snowflake_app import (
    DATABASE,
    ORDERS,
    Project,
    explains,
    only_integration,
    row_count,
    sql_in,
    write_row,
)


@pytest.fixture
def project(rig, snowflake):
    """Deployed, with a row in its table."""
    project = Project(rig, snowflake, config={"reader_roles": ["ANALYST"]})
    project.deploys()
    write_row(rig)
    return project


def test_the_next_change_mends_what_was_altered_or_dropped_by_hand(rig, snowflake, project):
    integration, database = only_integration(snowflake), snowflake.databases[DATABASE]
    snowflake.sql(
        f"""
        ALTER CATALOG INTEGRATION {integration.name} SET ENABLED = FALSE REFRESH_INTERVAL_SECONDS = 30;
        ALTER DATABASE {DATABASE} UPDATE LINKED_CATALOG SET ALLOWED_WRITE_OPERATIONS = ALL;
        ALTER DATABASE {DATABASE} UPDATE LINKED_CATALOG UNSET ALLOWED_NAMESPACES;
        ALTER DATABASE {DATABASE} SUSPEND DISCOVERY;
        REVOKE USAGE ON DATABASE {DATABASE} FROM ROLE ANALYST;
        ALTER DATABASE {DATABASE} RENAME TO ELSEWHERE
        """,
        role=snowflake.role,
    )

    project.but(tables=("orders", "returns")).deploys()

    options = database.link.options
    assert (only_integration(snowflake), snowflake.databases) == (integration, {DATABASE: database})
    assert (integration.enabled, integration.refresh_interval_seconds) == (True, 3600)
    assert (options["ALLOWED_WRITE_OPERATIONS"], options["ALLOWED_NAMESPACES"]) == ("NONE", ["sales"])
    assert snowflake.readable("ANALYST") == {ORDERS, f"{DATABASE}.sales.returns"}

    snowflake.sql(f"DROP DATABASE {DATABASE}; DROP CATALOG INTEGRATION {integration.name}", role=snowflake.role)
    project.deploys()
    assert snowflake.sql(f'SELECT * FROM {DATABASE}."sales"."orders"', role="ANALYST") == [{"id": 1}]


def test_objects_that_are_not_the_executors_are_refused_with_the_sql_that_mends_it(snowflake, project):
    integration, database = only_integration(snowflake), snowflake.databases[DATABASE]
    changed = project.with_config(refresh_interval_seconds=600)

    snowflake.sql(f"ALTER CATALOG INTEGRATION {integration.name} SET COMMENT = 'mine'", role=snowflake.role)
    fix = changed.is_refused(fix="set adopt", cause="exists and is not Depot's")
    snowflake.sql(sql_in(fix), role=snowflake.role)

    snowflake.sql(f"""
        CREATE ROLE SUCCESSOR; GRANT ROLE SUCCESSOR TO USER {snowflake.user};
        GRANT CREATE INTEGRATION, CREATE DATABASE ON ACCOUNT TO ROLE SUCCESSOR
    """)
    changed = changed.with_executor(role="SUCCESSOR")
    snowflake.sql(sql_in(changed.is_refused(fix="GRANT OWNERSHIP", cause="SUCCESSOR")), role="SECURITYADMIN")

    changed.deploys()
    assert (only_integration(snowflake), snowflake.databases) == (integration, {DATABASE: database})
    assert (integration.refresh_interval_seconds, snowflake.readable("ANALYST")) == (600, {ORDERS})


def test_an_outage_wedges_no_update_rollback_or_delete(rig, snowflake, project):
    changed = project.with_config(refresh_interval_seconds=600)
    outage = {"fix": "route to Snowflake", "cause": "cannot be reached"}

    snowflake.go_unreachable()
    changed.is_refused(**outage)

    snowflake.heal()
    snowflake.go_unreachable(at="SET SYNC_INTERVAL_SECONDS")
    explains(changed.rolls_back(), **outage)
    assert only_integration(snowflake).refresh_interval_seconds == 600, "the rollback could not have undone this"
    assert snowflake.readable("ANALYST") == {ORDERS}

    snowflake.heal()
    project.with_config(reader_roles=["LOADER"]).deploys()
    assert (only_integration(snowflake).refresh_interval_seconds, snowflake.readable("LOADER")) == (3600, {ORDERS})

    snowflake.go_unreachable()
    result = rig.destroy(project.app())
    assert result.status == "DELETE_FAILED", result
    fix = explains(result.reason, **outage)
    (resource,) = rig.resources("Data", "Custom::DepotSnowflakeIntegration")
    assert f"--retain-resources {resource.logical_id}" in fix

    stacks = rig.client("cloudformation")
    stacks.delete_stack(StackName="Data", RetainResources=[resource.logical_id])
    stacks.get_waiter("stack_delete_complete").wait(StackName="Data", WaiterConfig={"Delay": 0.2, "MaxAttempts": 600})
    snowflake.sql(sql_in(fix), role=snowflake.role)
    assert (snowflake.integrations, snowflake.databases, row_count(rig)) == ({}, {}, 1)
