"""A dataset's external volume lives and goes with its integration, unless that one is adopted."""

from dataclasses import replace

import pytest

from depot_core.stored.properties import Folder
from depot_local.environment import ACCOUNT, REGION
from tests.handlers import snowflake_stack
from tests.handlers.snowflake_stack import IN_GLUE, ROLE_ARN, with_volume

account = snowflake_stack.account
NAME = IN_GLUE.integration_name(ACCOUNT, REGION)
ADOPTING = replace(IN_GLUE, integration="LAKE")


@pytest.fixture
def snowflake(account):
    snowflake = account.snowflake
    snowflake.sql(f"GRANT CREATE EXTERNAL VOLUME ON ACCOUNT TO ROLE {snowflake.role}")
    snowflake.catalog.folders["sales"] = IN_GLUE.folder.url
    snowflake.catalog.commit("sales", "orders")
    account.impatient()
    return snowflake


def make_volume(snowflake, name):
    snowflake.sql(
        f"""CREATE EXTERNAL VOLUME {name} STORAGE_LOCATIONS = ((NAME = 'theirs' STORAGE_PROVIDER = 'S3'
        STORAGE_BASE_URL = 's3://files/' STORAGE_AWS_ROLE_ARN = '{ROLE_ARN}')) ALLOW_WRITES = FALSE""",
        role=snowflake.role,
    )


@pytest.fixture
def by_hand(snowflake):
    make_volume(snowflake, "FILES")
    snowflake.sql(
        f"""CREATE CATALOG INTEGRATION LAKE CATALOG_SOURCE = ICEBERG_REST TABLE_FORMAT = ICEBERG
        REST_CONFIG = (CATALOG_API_TYPE = AWS_GLUE CATALOG_URI = 'https://glue.{REGION}.amazonaws.com/iceberg'
            CATALOG_NAME = '{ACCOUNT}')
        REST_AUTHENTICATION = (TYPE = SIGV4 SIGV4_IAM_ROLE = '{ROLE_ARN}' SIGV4_SIGNING_REGION = '{REGION}')
        ENABLED = TRUE;
        CREATE DATABASE SALES LINKED_CATALOG = (CATALOG = 'LAKE') EXTERNAL_VOLUME = 'FILES'""",
        role=snowflake.role,
    )
    snowflake.discover()
    snowflake.statements.clear()
    return snowflake


def test_it_is_made_verified_changed_in_place_and_dropped(account, snowflake):
    before = account.contents()
    resource = account.resource().deploy(with_volume())
    volume = snowflake.state.volumes[NAME]
    assert (volume.base_url, volume.allow_writes) == (IN_GLUE.folder.url, False)
    assert snowflake.sent("VERIFY_EXTERNAL_VOLUME")

    resource.deploy(with_volume(writable=True))
    assert (snowflake.state.volumes[NAME] is volume, volume.allow_writes) == (True, True)

    resource.delete()
    assert account.contents() == before


@pytest.mark.parametrize("tables", [("orders",), ()])
def test_a_volume_that_cannot_read_the_tables_is_refused_and_leaves_nothing(account, snowflake, tables):
    before, elsewhere = account.contents(), replace(IN_GLUE, folder=Folder("files", "other/"))

    assert "orders" in account.resource().refuse(with_volume(of=elsewhere, tables=tables))

    assert account.contents() == before


def test_a_volume_of_that_name_without_the_marker_is_refused_and_kept(account, snowflake):
    make_volume(snowflake, NAME)
    before = account.contents()

    assert "lacks this dataset's marker" in account.resource().refuse(with_volume())

    assert account.contents() == before


def test_a_new_role_remakes_the_volume_and_a_rollback_brings_the_old_one_back(account, snowflake):
    resource = account.resource().deploy(with_volume(database_name=None))
    before = account.contents()

    resource.deploy_and_roll_back(with_volume(database_name=None, role_arn=f"{ROLE_ARN}2"))

    assert snowflake.sent("CREATE EXTERNAL VOLUME.*snowflake2")
    assert account.contents() == before


def test_giving_up_the_database_keeps_the_volume(account, snowflake):
    resource = account.resource().deploy(with_volume())

    resource.deploy(with_volume(database_name=None))
    assert [*snowflake.state.volumes] == [NAME]
    resource.deploy(with_volume())

    assert snowflake.databases["SALES"].tables


def test_an_adopted_volume_is_never_altered_or_dropped(account, by_hand):
    wanted, before = with_volume(of=ADOPTING, volume_name="FILES"), account.contents()["volume FILES"]
    account.resource().deploy_and_roll_back(wanted)

    resource = account.resource().deploy(wanted)
    assert "Depot does not alter it" in resource.refuse(with_volume(of=ADOPTING, volume_name="FILES", writable=True))
    resource.delete()

    assert account.contents()["volume FILES"] == before
    assert not by_hand.sent("(CREATE|ALTER|DROP) EXTERNAL VOLUME|SET BASE_LOCATION_PREFIX")
