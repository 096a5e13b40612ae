"""The integration resource, through the real connector."""

import json
import math
from dataclasses import replace

import pytest

from depot_adapters.aws import cloudformation
from depot_core.stored.ids import IntegrationId
from depot_local.environment import ACCOUNT, REGION
from depot_local.snowflake import SnowflakeDouble, errors, state
from depot_runtime.handlers.resource import ResourceFailed
from tests.handlers import snowflake_stack
from tests.handlers.snowflake_stack import CHANGES, INTEGRATION, ROLE_ARN, checked, dataset, identity, sql_in

account = snowflake_stack.account
ORDERS = {"SALES.sales.orders"}
SHARED = {"reader_roles": ("ANALYST",), "writer_roles": ("LOADER",), "writable": True}


def by_hand(account, script):
    account.snowflake.sql(script, role=account.snowflake.role)


def test_a_create_leaves_a_read_only_database_of_one_namespace_after_one_login(account):
    snowflake = account.snowflake

    resource = account.resource().deploy(dataset())

    assert resource.attributes == {"IntegrationName": INTEGRATION}
    assert resource.id == f"depot-integration/1/AWS_EU_WEST_3.XY12345/{identity().dataset_id}/0"
    made, options = snowflake.integrations[INTEGRATION], snowflake.databases["SALES"].link.options
    assert (made.refresh_interval_seconds, made.external_id) == (3600, "depot-external-id")
    assert made.rest_config["ACCESS_DELEGATION_MODE"] == "VENDED_CREDENTIALS"
    assert (options["ALLOWED_NAMESPACES"], options["ALLOWED_WRITE_OPERATIONS"]) == (["sales"], "NONE")
    assert options["SYNC_INTERVAL_SECONDS"] == 3600
    assert (len(snowflake.logins), len(snowflake.statements)) == (1, 12)


def test_a_duplicate_event_changes_nothing_whatever_the_alias(account):
    properties = dataset(of=identity(alias='it\'s a \\ "café" {{x}}; DROP DATABASE SALES --'))
    first = account.resource().deploy(properties)
    account.snowflake.statements.clear()

    assert account.resource().deploy(properties).id == first.id
    assert account.snowflake.sent(CHANGES) == []
    comment = account.snowflake.databases["SALES"].comment
    assert json.loads(comment.removeprefix("depot:"))["Alias"] == properties.dataset.alias


def test_a_create_that_loses_the_race_with_its_duplicate_carries_on(account):
    account.snowflake.fail("^CREATE", after=True, times=2, error=errors.exists("it"))

    account.resource().deploy(dataset(reader_roles=("ANALYST",)))

    assert account.snowflake.readable("ANALYST") == ORDERS


def test_a_delete_turns_writes_off_drops_both_and_can_be_repeated(account):
    resource = account.resource().deploy(dataset(**SHARED))

    resource.delete()
    changes = account.snowflake.sent(CHANGES)
    resource.delete()

    assert account.contents() == {}
    assert changes[-3].endswith("ALLOWED_WRITE_OPERATIONS = NONE")
    assert account.snowflake.sent(CHANGES) == changes


def test_a_delete_ignores_an_id_that_it_did_not_issue(account):
    account.resource().send("Delete", dataset(), id="Data-Logical-INVENTED")

    assert account.snowflake.logins == []


def test_a_delete_spares_what_another_stack_owns(account):
    resource = account.resource().deploy(dataset())
    before = account.contents()

    account.resource("Other").send("Delete", dataset(), id=resource.id)

    assert account.contents() == before


@pytest.mark.parametrize("manage_grants", [False, True])
def test_roles_get_the_tables_and_lose_them_when_removed(account, manage_grants):
    snowflake = account.snowflake
    snowflake.manage_grants, snowflake.discovery_delay = manage_grants, 4
    resource = account.resource().deploy(dataset(**SHARED))
    assert snowflake.readable("ANALYST") == snowflake.writable("LOADER") == ORDERS
    assert snowflake.writable("ANALYST") == set()
    snowflake.catalog.commit("sales", "returns")
    snowflake.discover()
    assert ("SALES.sales.returns" in snowflake.readable("ANALYST")) is manage_grants
    snowflake.sql('CREATE ROLE GUEST; GRANT SELECT ON ICEBERG TABLE SALES."sales"."orders" TO ROLE GUEST')

    resource.deploy(dataset(reader_roles=("LOADER",), writable=True))

    snowflake.catalog.commit("sales", "later")
    snowflake.discover()
    database = snowflake.databases["SALES"]
    assert database.schemas["sales"].tables["orders"].grants == {("SELECT", "LOADER"), ("SELECT", "GUEST")}
    assert database.grants == database.schemas["sales"].grants == {("USAGE", "LOADER")}
    assert database.schemas["sales"].tables["later"].grants == ({("SELECT", "LOADER")} if manage_grants else set())


def test_a_future_grant_that_can_no_longer_be_revoked_is_named(account):
    account.snowflake.manage_grants = True
    resource = account.resource().deploy(dataset(reader_roles=("ANALYST",)))
    account.snowflake.manage_grants = False

    assert "MANAGE GRANTS again" in resource.refuse(dataset())


def test_a_role_that_was_dropped_can_be_taken_out(account):
    resource = account.resource().deploy(dataset(**SHARED))
    account.snowflake.sql("DROP ROLE ANALYST")

    resource.deploy(dataset())

    assert account.snowflake.databases["SALES"].grants == set()


def test_a_new_table_is_discovered_and_granted_by_the_update_that_declares_it(account):
    resource = account.resource().deploy(dataset(reader_roles=("ANALYST",)))
    account.snowflake.catalog.commit("sales", "returns")

    resource.deploy(dataset(reader_roles=("ANALYST",), tables=("orders", "returns")))

    assert "SALES.sales.returns" in account.snowflake.readable("ANALYST")


def test_slow_discovery_is_announced_and_fails_nothing(account, capsys):
    account.impatient()
    account.snowflake.discovery_delay = None

    account.resource().deploy(dataset(reader_roles=("ANALYST",)))

    assert "not discovered yet" in capsys.readouterr().out


def test_cache_settings_are_set_changed_and_unset_and_one_made_by_hand_stays(account):
    account.snowflake.preview = True
    resource = account.resource().deploy(dataset(metadata_cache_seconds=60, table_cache_seconds={"orders": 0}))
    database = account.snowflake.databases["SALES"]

    def settings():
        return [list(item.parameters.values()) for item in (database, *database.tables)]

    assert settings() == [[60], [0]]
    resource.deploy(dataset(metadata_cache_seconds=-1))
    assert settings() == [[-1], []]
    resource.deploy(dataset())
    assert settings() == [[], []]
    by_hand(account, "ALTER DATABASE SALES SET ICEBERG_METADATA_CACHE_SECONDS = 5")
    resource.deploy(dataset(refresh_interval_seconds=600))
    assert settings() == [[5], []]


def test_an_account_without_the_preview_is_told_so_and_rolls_back(account):
    resource = account.resource().deploy(dataset())
    before = account.contents()

    assert "does not have the just-in-time refresh preview" in resource.refuse(dataset(metadata_cache_seconds=0))
    assert account.contents() == before


def test_a_rename_keeps_the_database_and_what_people_added(account):
    resource = account.resource().deploy(dataset())
    database = account.snowflake.databases["SALES"]

    resource.deploy(dataset(database_name="REVENUE", refresh_interval_seconds=300))

    assert account.snowflake.databases == {"REVENUE": database}
    assert database.link.options["SYNC_INTERVAL_SECONDS"] == database.link.integration.refresh_interval_seconds == 300


@pytest.mark.parametrize(
    "change",
    [
        {"database_name": "REVENUE", "refresh_interval_seconds": 300, "metadata_cache_seconds": 0, **SHARED},
        {"reader_roles": ()},
        {"database_name": None, "reader_roles": (), "refresh_interval_seconds": 300},
    ],
)
def test_a_rollback_restores_everything_that_people_added_too(account, change):
    account.snowflake.preview = True
    resource = account.resource().deploy(dataset(reader_roles=("ANALYST",)))
    by_hand(account, "GRANT MONITOR ON DATABASE SALES TO ROLE PUBLIC")
    before = account.contents()

    resource.deploy_and_roll_back(dataset(**{"reader_roles": ("ANALYST",), **change}))

    assert account.contents() == before
    resource.delete()
    assert account.contents() == {}


def test_giving_up_the_database_drops_it_only_in_cleanup_and_keeps_the_integration(account):
    resource = account.resource().deploy(dataset())
    plain = dataset(database_name=None)

    new_id = resource.send("Update", plain, id=resource.id, old=dataset())
    assert resource.send("Update", plain, id=resource.id, old=dataset()) == new_id != resource.id
    assert "SALES" in account.snowflake.databases

    resource.delete()
    assert list(account.contents()) == [INTEGRATION]
    resource.send("Delete", plain, id=new_id)
    assert account.contents() == {}


def test_a_late_duplicate_of_that_cleanup_spares_the_next_database(account):
    resource = account.resource().deploy(dataset())
    first_id = resource.id
    resource.deploy(dataset(database_name=None)).deploy(dataset())

    resource.send("Delete", dataset(), id=first_id)

    assert "SALES" in account.snowflake.databases


def test_adding_a_database_and_changing_the_role_rolls_back(account):
    resource = account.resource().deploy(dataset(database_name=None))
    before = account.contents()

    resource.deploy_and_roll_back(dataset(role_arn=snowflake_stack.ADMIN_ARN))

    assert account.contents() == before


def test_a_change_that_alter_cannot_make_is_refused_while_the_database_exists(account):
    resource = account.resource().deploy(dataset())
    account.snowflake.statements.clear()

    reason = resource.refuse(dataset(role_arn=snowflake_stack.ADMIN_ARN, refresh_interval_seconds=300))

    assert "linked_database=False" in reason
    assert "SIGV4_IAM_ROLE" in reason
    assert account.snowflake.sent(CHANGES) == []


@pytest.mark.parametrize(
    "user",
    [
        f"CREATE DATABASE MINE LINKED_CATALOG = (CATALOG = '{INTEGRATION}')",
        f"CREATE DATABASE D; CREATE ICEBERG TABLE D.PUBLIC.T CATALOG = '{INTEGRATION}' CATALOG_TABLE_NAME = 'orders'",
    ],
)
def test_an_integration_that_people_use_is_neither_remade_nor_dropped(account, user):
    resource = account.resource().deploy(dataset(database_name=None))
    by_hand(account, user)
    account.snowflake.discover()
    before = account.contents()

    assert "cannot be dropped" in resource.refuse(dataset(database_name=None, role_arn=snowflake_stack.ADMIN_ARN))
    with pytest.raises(ResourceFailed, match="drop what uses the integration"):
        resource.delete()
    assert account.contents() == before


def test_a_new_route_remakes_the_integration_with_its_users_and_moves_the_lake_grants(account):
    account.set_up_lake()
    resource = account.resource().deploy(dataset(glue=True, database_name=None))
    by_hand(account, f"GRANT USAGE ON INTEGRATION {INTEGRATION} TO ROLE ANALYST")
    by_hand(account, f"GRANT USAGE ON INTEGRATION {INTEGRATION} TO USER DEPOT")
    before = account.contents()

    resource.deploy_and_roll_back(dataset(database_name=None))
    assert (account.contents(), account.lake_grants()) == (before, {"DESCRIBE", "SELECT"})

    resource.deploy(dataset(database_name=None))
    made = account.snowflake.integrations[INTEGRATION]
    assert (made.rest_config["CATALOG_API_TYPE"], made.grants) == ("AWS_S3TABLES", {("USAGE", "ANALYST")})
    assert made.user_grants == {("USAGE", "DEPOT")}
    assert account.lake_grants() == set()


def test_lake_grants_follow_the_access_through_cleanup_rollback_and_delete(account):
    account.set_up_lake()
    resource = account.resource().deploy(dataset(glue=True, writable=True))
    assert account.lake_grants() == {"ALL"}

    resource.deploy_and_roll_back(dataset(glue=True, database_name=None))
    assert account.lake_grants() == {"ALL"}
    resource.deploy(dataset(glue=True, database_name=None))
    assert account.lake_grants() == {"DESCRIBE", "SELECT"}
    resource.delete()
    assert account.lake_grants() == set()


def test_a_new_spelling_of_the_account_replaces_nothing(account):
    resource = account.resource().deploy(dataset())
    first_id = resource.id
    account.configure(account=account.snowflake.locator.lower())

    assert resource.deploy(dataset(refresh_interval_seconds=300)).id == first_id


def test_moving_to_another_account_drops_nothing_there_and_announces_what_is_left(account, monkeypatch):
    account.set_up_lake()
    resource = account.resource().deploy(dataset(glue=True))
    with SnowflakeDouble() as other:
        monkeypatch.setattr(state, "REGION", "us-west-2")
        account.configure(endpoint=other.url)
        other.fail("^CREATE DATABASE", after=True)
        with pytest.raises(ResourceFailed):
            resource.send("Update", dataset(glue=True), id=resource.id, old=dataset(glue=True))
        assert other.integrations == other.databases == {}

        with pytest.raises(ResourceFailed, match=r"left in Snowflake account AWS_EU_WEST_3\.XY12345") as caught:
            resource.deploy(dataset(glue=True))

        assert IntegrationId.parse(resource.id).account == "AWS_US_WEST_2.XY12345"
        assert (list(other.integrations), list(other.databases)) == ([INTEGRATION], ["SALES"])
    assert account.lake_grants() == {"DESCRIBE", "SELECT"}
    by_hand(account, sql_in(checked(caught.value)))
    assert account.contents() == {}


def test_a_successor_takes_over_a_database_name_and_a_rollback_gives_it_back(account):
    old = account.resource().deploy(dataset(reader_roles=("ANALYST",)))
    successor, before = dataset(of=identity("legacy"), tables=()), account.contents()

    account.resource().deploy_and_roll_back(successor)
    assert account.contents() == before
    account.snowflake.fail("^CREATE DATABASE", after=True)
    account.resource().refuse(successor)
    assert account.contents() == before

    account.resource().deploy(successor)
    old.delete()
    (database,) = account.snowflake.databases.values()
    assert (database.name, database.link.options["ALLOWED_NAMESPACES"]) == ("SALES", ["legacy"])


@pytest.mark.parametrize(
    ("role", "words"), [("DEPOT_DEPLOYER", "exists and is not Depot's"), ("ACCOUNTADMIN", "cannot see it")]
)
def test_anothers_database_is_left_alone_by_a_create_and_by_a_rename(account, role, words):
    account.snowflake.sql("CREATE DATABASE SALES", role=role)
    before = account.contents()

    reason = account.resource().refuse(dataset())
    assert words in reason
    assert reason.startswith("Fix: set another database_name")
    assert account.contents() == before

    resource = account.resource().deploy(dataset(database_name="OURS"))
    assert words in resource.refuse(dataset())
    assert set(account.snowflake.databases) == {"SALES", "OURS"}


def test_another_stacks_objects_are_refused_with_its_name(account):
    account.resource("First").deploy(dataset())
    before = account.contents()

    assert "belongs to stack First" in account.resource().refuse(dataset())
    assert "belongs to stack First" in account.resource().refuse(dataset(of=identity("other")))
    assert account.contents() == before


@pytest.mark.parametrize("visible", [False, True])
def test_a_role_that_does_not_own_the_objects_is_given_the_statements_that_mend_it(account, visible):
    snowflake, wanted = account.snowflake, dataset(reader_roles=("ANALYST",), refresh_interval_seconds=300)
    resource = account.resource().deploy(dataset(reader_roles=("ANALYST",)))
    snowflake.sql("CREATE ROLE HEIR; GRANT ROLE HEIR TO USER DEPOT")
    snowflake.sql(f"GRANT CREATE INTEGRATION, CREATE DATABASE{', MANAGE GRANTS' * visible} ON ACCOUNT TO ROLE HEIR")
    if visible:
        snowflake.sql(f"GRANT USAGE ON INTEGRATION {INTEGRATION} TO ROLE HEIR")
    account.configure(role="HEIR")
    before = account.contents()

    reason = resource.refuse(wanted)
    assert account.contents() == before

    snowflake.sql(sql_in(reason), role="SECURITYADMIN")
    resource.deploy(wanted)
    assert snowflake.readable("ANALYST") == ORDERS


def test_ownership_through_an_inherited_role_is_enough(account):
    resource = account.resource().deploy(dataset())
    account.snowflake.sql("CREATE ROLE HEIR; GRANT ROLE HEIR TO USER DEPOT; GRANT ROLE DEPOT_DEPLOYER TO ROLE HEIR")
    account.configure(role="HEIR")

    resource.deploy(dataset(refresh_interval_seconds=300))

    assert account.snowflake.integrations[INTEGRATION].refresh_interval_seconds == 300


@pytest.mark.parametrize(
    "damage",
    [
        f"DROP DATABASE SALES; DROP CATALOG INTEGRATION {INTEGRATION}",
        f"""ALTER CATALOG INTEGRATION {INTEGRATION} SET ENABLED = FALSE REFRESH_INTERVAL_SECONDS = 30;
            ALTER DATABASE SALES UPDATE LINKED_CATALOG SET ALLOWED_WRITE_OPERATIONS = ALL;
            ALTER DATABASE SALES UPDATE LINKED_CATALOG SET SYNC_INTERVAL_SECONDS = 30;
            ALTER DATABASE SALES UPDATE LINKED_CATALOG UNSET ALLOWED_NAMESPACES;
            ALTER DATABASE SALES UPDATE LINKED_CATALOG ADD ('sales') TO BLOCKED_NAMESPACES;
            ALTER DATABASE SALES SUSPEND DISCOVERY;
            REVOKE USAGE ON DATABASE SALES FROM ROLE ANALYST;
            ALTER DATABASE SALES RENAME TO "my sales"
        """,
    ],
    ids=["dropped", "altered"],
)
def test_the_next_update_mends_what_was_done_by_hand(account, damage):
    resource = account.resource().deploy(dataset(reader_roles=("ANALYST",)))
    before = account.contents()
    by_hand(account, damage)

    resource.deploy(dataset(reader_roles=("ANALYST",)))

    assert account.snowflake.readable("ANALYST") == ORDERS
    assert account.contents() == before


@pytest.mark.parametrize(
    "damage",
    [
        "ALTER DATABASE SALES SET COMMENT = 'our sales'",
        f"ALTER CATALOG INTEGRATION {INTEGRATION} SET COMMENT = ''",
        "ALTER DATABASE SALES UPDATE LINKED_CATALOG ADD ('other') TO ALLOWED_NAMESPACES",
    ],
)
def test_what_cannot_be_mended_without_loss_is_refused_with_sql_that_works(account, damage):
    resource, wanted = account.resource().deploy(dataset()), dataset(refresh_interval_seconds=300)
    by_hand(account, damage)
    before = account.contents()

    reason = resource.refuse(wanted)
    assert account.contents() == before

    by_hand(account, sql_in(reason))
    resource.deploy(wanted)
    assert account.snowflake.databases["SALES"].link.options["SYNC_INTERVAL_SECONDS"] == 300


def test_a_standard_database_with_a_copied_marker_is_never_dropped(account):
    resource = account.resource().deploy(dataset())
    by_hand(account, f"CREATE DATABASE BACKUP COMMENT = '{account.snowflake.databases['SALES'].comment}'")

    resource.delete()

    assert list(account.snowflake.databases) == ["BACKUP"]


def test_iam_is_given_time_to_settle_at_create_and_at_verify(account):
    account.snowflake.fail("^CREATE CATALOG", error=errors.cannot_assume("user", "role"))
    account.snowflake.verify_failures = 2

    account.resource().deploy(dataset())

    assert len(account.snowflake.sent("VERIFY")) == 3
    assert "SALES" in account.snowflake.databases


@pytest.mark.parametrize(
    ("switch", "words"),
    [("verify_failures", f"must trust {state.IAM_USER_ARN}"), ("vending_broken", "grant_all_for_reading=True")],
)
def test_a_catalog_that_never_works_fails_the_create_and_leaves_nothing(account, switch, words):
    account.set_up_lake()
    account.impatient()
    setattr(account.snowflake, switch, math.inf)

    reason = account.resource().refuse(dataset(glue=True))

    assert words in reason
    assert '"Retrying a first deploy"' in reason
    assert (account.contents(), account.lake_grants()) == ({}, set())


def test_a_missing_role_fails_the_create_and_leaves_nothing(account):
    reason = account.resource().refuse(dataset(reader_roles=("ANALYST", "no such")))

    assert reason.startswith('Fix: run CREATE ROLE "no such"')
    assert account.contents() == {}


def test_a_failed_create_never_drops_what_it_adopted(account):
    account.resource().deploy(dataset())
    account.snowflake.fail("^GRANT")

    account.resource().refuse(dataset(reader_roles=("ANALYST",)))

    assert (list(account.snowflake.integrations), list(account.snowflake.databases)) == ([INTEGRATION], ["SALES"])


@pytest.mark.parametrize("after", [False, True])
def test_whichever_change_fails_a_create_leaves_nothing_and_an_update_rolls_back(account, after):
    snowflake = account.snowflake
    snowflake.preview, snowflake.discovery_delay = True, 0
    first = dataset(reader_roles=("ANALYST",), metadata_cache_seconds=5)
    second = dataset(database_name="NEW", writable=True, writer_roles=("LOADER",), table_cache_seconds={"orders": 0})
    resource = account.resource()
    for properties in (first, second):
        before, start = account.contents(), len(snowflake.statements)
        resource.send("Update" if resource.id else "Create", properties, id=resource.id, old=resource.properties)
        sent = snowflake.statements[start:]
        changes = [n + 1 for n, text in enumerate(sent) if text in snowflake.sent(CHANGES) and "FUTURE" not in text]
        if resource.id:
            resource.roll_back(properties)
        else:
            account.resource().deploy(properties).delete()
        assert len(changes) >= 6
        for number in changes:
            snowflake.fail(number, after=after)
            resource.refuse(properties)
            assert account.contents() == before, sent[number - 1]
        resource.deploy(properties)


def test_with_snowflake_unreachable_only_a_rollback_succeeds(account, capsys):
    account.set_up_lake()
    resource = account.resource().deploy(dataset(glue=True))
    resource.send("Update", dataset(glue=True, writable=True), id=resource.id, old=resource.properties)
    account.impatient()
    account.snowflake.go_unreachable()

    assert "cannot be reached" in account.resource().refuse(dataset(of=identity("other")))
    assert "cannot be reached" in resource.refuse(dataset(glue=True, writable=True))
    assert resource.attributes == {"IntegrationName": INTEGRATION}
    assert account.lake_grants() == {"DESCRIBE", "SELECT"}
    with pytest.raises(ResourceFailed, match="--retain-resources Logical") as caught:
        resource.delete()

    by_hand(account, sql_in(checked(caught.value)))
    assert account.contents() == {}
    log = capsys.readouterr().out
    assert all(json.loads(line)["message"] for line in log.splitlines())
    assert "signed-url" not in log


def test_a_create_that_loses_snowflake_announces_what_it_made_and_a_retry_gets_past_it(account, capsys):
    account.impatient()
    account.snowflake.go_unreachable(at="^CREATE DATABASE", after=True)

    assert "cannot be reached" in account.resource().refuse(dataset())
    assert "DROP CATALOG INTEGRATION" in capsys.readouterr().out

    account.snowflake.heal()
    retry = {"role_arn": f"{ROLE_ARN}-of-the-retry"}  # The rollback deleted the first role.
    resource = account.resource().deploy(dataset(reader_roles=("ANALYST",), **retry))
    assert account.snowflake.databases["SALES"].link.integration.role_arn == retry["role_arn"]
    assert account.snowflake.readable("ANALYST") == ORDERS
    resource.delete()
    assert account.contents() == {}


def test_a_rollback_restores_a_cache_setting_that_was_made_by_hand(account):
    account.snowflake.preview = True
    resource = account.resource().deploy(dataset())
    account.snowflake.discover()
    by_hand(account, "ALTER DATABASE SALES SET ICEBERG_METADATA_CACHE_SECONDS = 5")
    by_hand(account, 'ALTER ICEBERG TABLE SALES."sales"."orders" SET ICEBERG_METADATA_CACHE_SECONDS = 7')
    before = account.contents()

    resource.deploy_and_roll_back(dataset(metadata_cache_seconds=5, table_cache_seconds={"orders": 0}))

    assert account.contents() == before


def test_a_database_that_a_rollback_could_not_drop_blocks_no_later_change_of_role(account):
    resource = account.resource().deploy(dataset(database_name=None))
    resource.send("Update", dataset(), id=resource.id, old=resource.properties)

    resource.deploy(dataset(database_name=None, role_arn=snowflake_stack.ADMIN_ARN))

    assert list(account.contents()) == [INTEGRATION]


@pytest.mark.parametrize("change", ["replaced", "unlinked"])
def test_the_advice_of_a_failed_cleanup_names_leftovers_only(account, monkeypatch, change):
    monkeypatch.setattr(cloudformation, "is_cleaning_up", lambda stack_id: True)
    snowflake, old = account.snowflake, account.resource().deploy(dataset())
    if change == "replaced":
        account.resource().deploy(dataset(of=identity("legacy"), tables=()))
        live = ([identity("legacy").integration_name(ACCOUNT, REGION)], ["SALES"])
    else:
        old.send("Update", dataset(database_name=None), id=old.id, old=old.properties)
        live = ([INTEGRATION], [])

    def advice():
        with pytest.raises(ResourceFailed) as caught:
            old.delete()
        return checked(caught.value)

    snowflake.fail("^SHOW DATABASES")
    assert "DROP" not in advice()
    snowflake.fail("^DROP DATABASE")
    by_hand(account, sql_in(advice()))
    assert (list(snowflake.integrations), list(snowflake.databases)) == live


def test_a_dataset_that_stays_keeps_its_database_from_a_rival_in_the_same_account(account):
    account.resource().deploy(dataset())
    before = account.contents()

    reason = account.resource().refuse(replace(dataset(of=identity("other")), rivals=(identity().dataset_id,)))

    assert "it is one Snowflake account" in reason
    assert account.contents() == before


def test_a_change_of_columns_reaches_snowflake_and_a_refused_refresh_only_warns(account, capsys):
    snowflake = account.snowflake
    snowflake.catalog.commit("sales", "returns")

    def columns(digest):
        return replace(dataset(tables=("orders", "returns")), schemas={"orders": digest, "returns": "same"})

    resource = account.resource().deploy(columns("first"))
    orders = snowflake.databases["SALES"].schemas["sales"].tables["orders"]
    snowflake.catalog.change_columns("sales", "orders")
    snowflake.pass_interval()
    assert orders.remote.schema_id == 0

    resource.deploy(columns("second"))
    assert (orders.remote.schema_id, len(snowflake.sent("REFRESH$"))) == (1, 1)

    snowflake.fail("REFRESH$")
    resource.deploy(columns("third"))
    assert "still shows the old columns" in capsys.readouterr().out


def test_refreshes_that_would_outlast_the_function_are_left_for_later(account, monkeypatch, capsys):
    snowflake, both = account.snowflake, ("orders", "returns")
    snowflake.catalog.commit("sales", "returns")
    resource = account.resource().deploy(dataset(tables=both))
    monkeypatch.setattr("depot_adapters.waiting.seconds_left", lambda: 60 if snowflake.sent("REFRESH$") else 600)

    resource.deploy(replace(dataset(tables=both, reader_roles=("ANALYST",)), schemas=dict.fromkeys(both, "new")))

    assert (len(snowflake.sent("REFRESH$")), len(snowflake.readable("ANALYST"))) == (1, 2)
    assert "out of time" in capsys.readouterr().out


def test_a_new_table_is_discovered_although_no_role_is_named(account):
    resource = account.resource().deploy(dataset())
    account.snowflake.catalog.commit("sales", "returns")

    resource.deploy(dataset(tables=("orders", "returns")))

    assert {table.name for table in account.snowflake.state.tables} == {"orders", "returns"}


@pytest.mark.parametrize("listed", [False, True])
def test_an_unreadable_table_fails_a_deploy_only_if_it_is_declared_and_until_it_is_mended(account, listed):
    snowflake, both = account.snowflake, dataset(tables=("orders", "returns"), reader_roles=("ANALYST",))
    account.impatient()
    snowflake.lists_unreadable, snowflake.catalog.unreadable = listed, {"returns"}
    snowflake.catalog.commit("sales", "returns")
    resource = account.resource().deploy(dataset(reader_roles=("ANALYST",)))

    assert "returns: SQL Execution Error: Failed to retrieve credentials" in resource.refuse(both)

    snowflake.catalog.unreadable.clear()
    resource.deploy(both)
    assert "SALES.sales.returns" in snowflake.readable("ANALYST")


def test_a_link_that_fails_fails_the_create_with_snowflakes_reason(account, monkeypatch):
    def refuse(integration):
        raise errors.catalog_refused(integration.name, "no listing for you")

    account.impatient()
    monkeypatch.setattr(account.snowflake.catalog, "namespaces", refuse)

    assert "no listing for you" in account.resource().refuse(dataset())
    assert account.contents() == {}


def test_a_check_that_snowflake_does_not_know_is_not_waited_for_or_blamed_on_iam(account):
    account.snowflake.fail("VERIFY", times=math.inf, error=errors.compilation(2140, "42601", "Unknown function"))

    assert account.resource().refuse(dataset()).startswith("Fix: mend what Snowflake reports")
    assert len(account.snowflake.sent("VERIFY")) == 1
