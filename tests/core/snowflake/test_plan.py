"""The planner's decisions in the histories that are hard to stage with a connection."""

from dataclasses import replace

import pytest

from depot_runtime.core.errors import REASON_LIMIT, DepotError
from depot_runtime.core.payloads import CatalogApi, Identity, IntegrationProperties, SnowflakeSettings
from depot_runtime.core.snowflake import model, plan, refusals
from depot_runtime.core.snowflake.marker import Owner
from depot_runtime.core.state import StackId

STACK = StackId("arn:aws:cloudformation:eu-west-1:111122223333:stack/Data/1")
BUCKET = "arn:aws:s3tables:eu-west-1:111122223333:bucket/lake"
SALES = Identity(environment="prod", alias="sales", bucket="lake", bucket_arn=BUCKET, namespace="sales")
SETTINGS = SnowflakeSettings(catalog_api=CatalogApi.AWS_GLUE, refresh_interval_seconds=3600, database_name="SALES")
LINKED = IntegrationProperties(dataset=SALES, executor="x", settings=SETTINGS, role_arn="role", external_id="id")
PLAIN = replace(LINKED, settings=replace(SETTINGS, database_name=None))
OWNER = Owner.of(STACK, SALES)


def deployed():
    steps = plan.converge(STACK, LINKED, plan.Actual(), generation=0)
    return plan.Actual(integration=steps.integration, database=steps.database)


def given_up():
    return replace(deployed(), integration=plan.converge(STACK, PLAIN, deployed(), generation=0).integration)


@pytest.mark.parametrize(
    ("api", "uri", "catalog"),
    [
        (CatalogApi.AWS_GLUE, "https://glue.eu-west-1.amazonaws.com/iceberg", "111122223333:s3tablescatalog/lake"),
        (CatalogApi.AWS_S3TABLES, "https://s3tables.eu-west-1.amazonaws.com/iceberg", BUCKET),
    ],
)
def test_each_route_names_its_catalog(api, uri, catalog):
    fixed = model.wanted_integration(STACK, SALES, replace(SETTINGS, catalog_api=api)).fixed

    assert (fixed["CATALOG_URI"], fixed["CATALOG_NAME"], fixed["SIGV4_SIGNING_REGION"]) == (uri, catalog, "eu-west-1")


@pytest.mark.parametrize("generation", [0, 1])
def test_no_delete_in_a_rollback_drops_a_database_that_was_being_given_up(generation):
    steps = plan.teardown(OWNER, given_up(), generation=generation, rolling_back=True)

    assert (steps.drop_database, steps.drop_integration) == (None, False)


def test_a_rollback_sent_as_an_update_of_the_new_id_returns_to_the_old_one():
    assert plan.converge(STACK, LINKED, given_up(), generation=1, rolling_back=True).generation == 0


def test_a_database_that_a_failed_cleanup_left_goes_with_the_next_update_or_the_delete():
    assert plan.converge(STACK, PLAIN, given_up(), generation=1).generation == 2
    assert plan.teardown(OWNER, given_up(), generation=1) == plan.Teardown(drop_database="SALES", drop_integration=True)


def test_giving_up_the_database_and_changing_the_role_take_two_deploys():
    with pytest.raises(DepotError, match="on its own"):
        plan.converge(STACK, replace(PLAIN, role_arn="other"), deployed(), generation=0)


def test_a_database_on_another_integration_is_never_replaced():
    have = replace(deployed(), database=replace(deployed().database, integration="OTHER"))

    with pytest.raises(DepotError, match="linked to OTHER"):
        plan.converge(STACK, LINKED, have, generation=0)


def test_an_account_that_hides_the_external_id_causes_no_remake():
    have = deployed()
    del have.integration.fixed["SIGV4_EXTERNAL_ID"]

    assert plan.converge(STACK, LINKED, have, generation=0).alter_integration == []


def test_the_handover_fits_a_reason_whole():
    name = "PRODUCTION_CUSTOMER_ORDER_HISTORY"
    error = refusals.hidden_database(SALES, "DEPOT_DEPLOYER", f"DEPOT_{name}_0123456789AB", name)

    assert error.fix in error.reason
    assert len(error.reason) <= REASON_LIMIT
