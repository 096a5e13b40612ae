"""`SnowflakeConfig(adopt=...)` on an integration, a role and a database that were made by hand."""

from dataclasses import replace

import pytest

from tests.faults import cloud as harness
from tests.faults import estate as estates
from tests.faults import permissions
from tests.faults.estate import BY_HAND, COMMENT, linked
from tests.faults.lake import Dataset, parameters
from tests.handlers.snowflake_stack import CHANGES, INTEGRATION, ROLE_ARN, sql_in

clock, cloud, estate = harness.clock, harness.cloud, estates.estate
ALL = {"orders", "salaries"}
SHARED = {"reader_roles": ("ANALYST", "INTERN"), "writer_roles": ("LOADER",), "writable": True}
LINK = "ALTER DATABASE SALES UPDATE LINKED_CATALOG"


def sql(script):
    return lambda snowflake: snowflake.sql(script, role=snowflake.role)


@pytest.fixture
def lake(estate):
    return estate.start().make_by_hand()


def test_removal_takes_back_only_what_depot_added(cloud, lake):
    before, stack = lake.everything(), cloud.stack()
    database = lake.snowflake.databases["SALES"]

    assert stack.deploy(linked(BY_HAND, **SHARED, refresh_interval_seconds=30, metadata_cache_seconds=5)) is None
    assert (lake.reads("INTERN"), lake.reads("LOADER"), lake.account.lake_grants()) == (ALL, ALL, {"ALL", "SELECT"})
    assert stack.destroy() is None

    assert (lake.reads("ANALYST"), lake.reads("INTERN"), lake.reads("LOADER")) == (ALL, {"orders"}, set())
    assert (lake.snowflake.databases["SALES"] is database, database.comment) == (True, COMMENT)
    # It stays narrowed, so that it never shows a retired table.
    sql(f"{LINK} UNSET ALLOWED_NAMESPACES")(lake.snowflake)
    assert (lake.everything(), cloud.warnings) == (before, [])


def test_a_rollback_also_restores_the_settings(cloud, lake):
    sql("ALTER DATABASE SALES SET ICEBERG_METADATA_CACHE_SECONDS = 77")(lake.snowflake)
    before = lake.everything()

    wanted = linked(BY_HAND, reader_roles=("INTERN", "LOADER"), metadata_cache_seconds=5)
    assert cloud.stack().deploy(wanted, then_fail=True) == "a later resource failed"

    assert (lake.everything(), cloud.warnings) == (before, [])


def test_a_role_that_the_app_stops_naming_keeps_what_it_had(cloud, lake):
    stack = cloud.stack()
    stack.deploy(linked(BY_HAND))
    stack.deploy(linked(BY_HAND, **SHARED))
    lake.snowflake.catalog.commit("sales", "later")
    lake.snowflake.discover()
    assert lake.reads("INTERN") == {*ALL, "later"}

    assert stack.deploy(linked(BY_HAND)) is None

    assert (lake.reads("ANALYST"), lake.reads("INTERN")) == ({*ALL, "later"}, {"orders"})
    assert lake.account.lake_grants() == {"DESCRIBE", "SELECT"}


def test_giving_up_the_database_leaves_it_and_it_can_be_adopted_again(cloud, lake):
    stack = cloud.stack()
    stack.deploy(linked(BY_HAND, reader_roles=("INTERN",)))

    assert stack.deploy(linked(BY_HAND, database_name=None)) is None
    assert (lake.snowflake.databases["SALES"].comment, lake.reads("INTERN")) == (COMMENT, {"orders"})
    before = lake.everything()
    assert stack.deploy(linked(BY_HAND, reader_roles=("INTERN",)), then_fail=True) == "a later resource failed"
    assert lake.everything() == before
    assert stack.deploy(linked(BY_HAND, reader_roles=("INTERN",))) is None
    assert (lake.reads("INTERN"), stack.ignored) == (ALL, [])


def test_a_dataset_trades_the_integration_that_depot_made_for_an_adopted_one_and_back(cloud, lake):
    permissions.make_roles(cloud.rig, "depots")
    own, stack = {"role_arn": permissions.role("depots"), "database_name": "OWN"}, cloud.stack()
    assert stack.deploy(linked(Dataset(external=True), **own)) is None
    before = lake.everything()

    assert stack.deploy(linked(BY_HAND), then_fail=True) == "a later resource failed"
    assert lake.everything() == before
    assert stack.deploy(linked(BY_HAND)) is None
    assert (set(lake.snowflake.integrations), set(lake.snowflake.databases)) == ({"LAKE"}, {"SALES"})
    assert not [name for name in permissions.grants(cloud.rig) if name.startswith("depots")]

    plain = replace(BY_HAND, integration=None)
    assert "keep adopt" in stack.deploy(linked(plain, role_arn=own["role_arn"]))
    assert stack.deploy(linked(plain, **own)) is None
    assert (set(lake.snowflake.integrations), lake.reads("ANALYST")) == ({"LAKE", INTEGRATION}, ALL)
    assert (lake.snowflake.integrations["LAKE"].comment, stack.ignored, cloud.warnings) == (COMMENT, [], [])


def test_the_role_that_the_stack_is_about_to_delete_cannot_be_adopted(cloud, lake):
    stack = cloud.stack()
    stack.deploy(linked(Dataset(adopted=True), database_name="OWN"))

    assert f"this stack still owns the role {ROLE_ARN}" in stack.deploy(linked(BY_HAND))
    assert set(lake.snowflake.databases) == {"OWN", "SALES"}


REFUSALS = {
    "also shows hr": (lambda snowflake: snowflake.catalog.commit("hr", "people"), {}),
    "also shows ops": (sql(f"{LINK} ADD ('sales', 'ops') TO ALLOWED_NAMESPACES"), {}),
    "database COPY uses": (sql("CREATE DATABASE COPY LINKED_CATALOG = (CATALOG = 'LAKE')"), {}),
    "set database_name to SALES": (sql("SHOW ROLES"), {"database_name": "PROD_SALES"}),
    "database SALES does not exist": (sql("DROP DATABASE SALES"), {}),
    "SALES exists and is not Depot's": (sql("CREATE OR REPLACE DATABASE SALES"), {}),
    "integration LAKE does not exist": (sql("DROP DATABASE SALES; DROP INTEGRATION LAKE"), {}),
    "SIGV4_IAM_ROLE is": (sql("SHOW ROLES"), {"role_arn": permissions.role("other")}),
    "CATALOG_API_TYPE is AWS_GLUE": (sql("SHOW ROLES"), {"glue": False}),
    "discovery is suspended": (sql("ALTER DATABASE SALES SUSPEND DISCOVERY"), {}),
    "blocks the namespace": (sql(f"{LINK} ADD ('sales') TO BLOCKED_NAMESPACES"), {}),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_the_preflight_refuses_what_cannot_be_adopted(cloud, lake, cause):
    lake.snowflake.discovery_delay, (prepare, settings) = None, REFUSALS[cause]
    prepare(lake.snowflake)

    assert cause in cloud.stack().deploy(linked(BY_HAND, **settings))

    assert (lake.snowflake.sent(CHANGES), parameters(cloud.rig)) == ([], {})
    assert "s3tables:GetNamespace" not in cloud.calls


@pytest.mark.parametrize(
    ("what", "sees_all"),
    [
        ("INTEGRATION LAKE", True),
        ("DATABASE SALES", False),
        ("DATABASE SALES", True),
        ("ALL SCHEMAS IN DATABASE SALES", False),
        ('ICEBERG TABLE SALES."sales"."orders"', True),
    ],
)
def test_the_refusal_of_another_roles_object_has_the_sql_that_mends_it(cloud, lake, what, sees_all):
    lake.snowflake.manage_grants, lake.snowflake.discovery_delay = sees_all, None
    lake.snowflake.sql(f"GRANT OWNERSHIP ON {what} TO ROLE LOADER COPY CURRENT GRANTS")
    stack = cloud.stack()

    lake.snowflake.sql(sql_in(stack.deploy(linked(BY_HAND))))

    assert stack.deploy(linked(BY_HAND, reader_roles=("INTERN",))) is None
    assert (lake.reads("ANALYST"), lake.reads("INTERN")) == (ALL, ALL)


def test_a_second_stack_cannot_adopt_what_the_first_has(cloud, lake):
    cloud.stack("One").deploy(linked(BY_HAND))

    assert "stack One still owns integration LAKE" in cloud.stack("Two").deploy(
        linked(replace(BY_HAND, environment="b"))
    )
