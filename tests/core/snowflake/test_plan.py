"""The planner's decisions in the histories that are hard to stage with a connection."""

from dataclasses import replace

import pytest

from depot_core.errors import REASON_LIMIT, DepotError
from depot_core.snowflake import model, plan, refusals
from depot_core.steps import raise_refusals
from depot_core.stored.marker import Marker
from depot_core.stored.properties import CatalogApi, Identity, IntegrationProperties, SnowflakeSettings
from depot_core.stored.records import StackId

STACK = StackId("arn:aws:cloudformation:eu-west-1:111122223333:stack/Data/1")
BUCKET = "arn:aws:s3tables:eu-west-1:111122223333:bucket/lake"
SALES = Identity(environment="prod", alias="sales", bucket="lake", bucket_arn=BUCKET, namespace="sales")
SETTINGS = SnowflakeSettings(catalog_api=CatalogApi.AWS_GLUE, refresh_interval_seconds=3600, database_name="SALES")
LINKED = IntegrationProperties(dataset=SALES, executor="x", settings=SETTINGS, role_arn="role", external_id="id")
PLAIN = replace(LINKED, settings=replace(SETTINGS, database_name=None))


def deployed():
    return plan.as_deployed(STACK, LINKED)


def given_up():
    return replace(deployed(), integration=model.wanted_integration(STACK, PLAIN, generation=1))


def kinds(planned):
    return [step.describe().kind for step in planned.steps]


@pytest.mark.parametrize(
    ("api", "uri", "catalog"),
    [
        (CatalogApi.AWS_GLUE, "https://glue.eu-west-1.amazonaws.com/iceberg", "111122223333:s3tablescatalog/lake"),
        (CatalogApi.AWS_S3TABLES, "https://s3tables.eu-west-1.amazonaws.com/iceberg", BUCKET),
    ],
)
def test_each_route_names_its_catalog(api, uri, catalog):
    fixed = model.wanted_integration(STACK, replace(LINKED, settings=replace(SETTINGS, catalog_api=api))).settings

    assert (fixed["CATALOG_URI"], fixed["CATALOG_NAME"], fixed["SIGV4_SIGNING_REGION"]) == (uri, catalog, "eu-west-1")


@pytest.mark.parametrize("generation", [0, 1])
def test_no_delete_in_a_rollback_drops_a_database_that_was_being_given_up(generation):
    steps = plan.teardown(STACK, LINKED, given_up(), generation=generation, rolling_back=True)

    assert set(kinds(steps)) <= {"note"}


def test_a_rollback_sent_as_an_update_of_the_new_id_returns_to_the_old_one():
    assert plan.converge(STACK, LINKED, given_up(), generation=1, rolling_back=True).generation == 0


def test_a_database_that_a_failed_cleanup_left_goes_with_the_next_update_or_the_delete():
    assert plan.converge(STACK, PLAIN, given_up(), generation=1).generation == 2
    assert kinds(plan.teardown(STACK, PLAIN, given_up(), generation=1)) == ["drop-database", "drop-integration"]


def test_giving_up_the_database_and_changing_the_role_take_two_deploys():
    with pytest.raises(DepotError, match="on its own"):
        raise_refusals(plan.converge(STACK, replace(PLAIN, role_arn="other"), deployed(), generation=0).steps)


def test_a_database_on_another_integration_is_never_replaced():
    have = deployed()
    have.database.settings["CATALOG"] = "OTHER"

    with pytest.raises(DepotError, match="linked to OTHER"):
        raise_refusals(plan.converge(STACK, LINKED, have, generation=0).steps)


@pytest.mark.parametrize("hidden", ["SIGV4_EXTERNAL_ID", "ACCESS_DELEGATION_MODE"])
def test_a_setting_that_snowflake_does_not_show_causes_no_remake(hidden):
    have = deployed()
    del have.integration.settings[hidden]

    assert plan.converge(STACK, LINKED, have, generation=0).steps == []


def test_the_handover_fits_a_reason_whole():
    name = "PRODUCTION_CUSTOMER_ORDER_HISTORY"
    error = refusals.hidden_database(SALES, "DEPOT_DEPLOYER", f"DEPOT_{name}_0123456789AB", name)

    assert error.fix in error.reason
    assert len(error.reason) <= REASON_LIMIT


def test_an_object_of_a_later_release_is_refused_with_the_advice_to_upgrade():
    later = Marker.parse(deployed().integration.marker.comment.replace('Version":1', 'Version":2'))
    have = replace(deployed(), integration=replace(deployed().integration, marker=later))

    (refusal,) = plan.converge(STACK, LINKED, have, generation=0).steps

    assert (refusal.error.code, refusal.error.fix) == ("newer-format", "upgrade depot-constructs")
