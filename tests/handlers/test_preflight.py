"""The preflight resource, through the real connector."""

import json
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from depot_core import names
from depot_core.stored.properties import CatalogApi, PreflightCheck, PreflightDataset, PreflightProperties
from depot_local.snowflake import errors, state
from tests.handlers import snowflake_stack
from tests.handlers.snowflake_stack import ADMIN_ARN, CHANGES, INTEGRATION, dataset, identity, sql_in

account = snowflake_stack.account
GLUE = {"catalog_api": CatalogApi.AWS_GLUE, "lake_formation_admin": ADMIN_ARN}


def preflight(database="SALES", *, of=None, **changes):
    datasets = (PreflightDataset(dataset=of or identity(), database_name=database),)
    usual = PreflightProperties(
        environment="prod", executor="x", catalog_api=CatalogApi.AWS_S3TABLES, datasets=datasets
    )
    return replace(usual, **changes)


def pem(key, encryption=None):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption or serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def test_it_learns_the_iam_user_once_and_leaves_nothing(account):
    resource = account.resource().deploy(preflight(roles=("ANALYST",)))
    assert resource.attributes == {"IamUserArn": state.IAM_USER_ARN, "VolumeUserArn": state.IAM_USER_ARN}
    assert resource.id == f"depot-preflight/1/AWS_EU_WEST_3.XY12345/{state.IAM_USER_ARN}"
    assert account.contents() == {}

    resource.deploy(preflight("OTHER"))
    assert resource.attributes == {"IamUserArn": state.IAM_USER_ARN, "VolumeUserArn": state.IAM_USER_ARN}
    resource.delete()

    assert len(account.snowflake.sent("^CREATE CATALOG")) == 1
    assert len(account.snowflake.logins) == 2


def test_a_given_iam_user_is_used_and_is_not_remembered_once_taken_away(account):
    given = "arn:aws:iam::999999999999:user/wrong"
    resource = account.resource().deploy(preflight(iam_user_arn=given))
    assert resource.attributes == {"IamUserArn": given, "VolumeUserArn": given}
    assert account.snowflake.sent("^CREATE CATALOG") == []

    resource.send("Update", preflight(), id=resource.id, old=resource.properties)
    assert resource.attributes == {"IamUserArn": state.IAM_USER_ARN, "VolumeUserArn": state.IAM_USER_ARN}


def test_an_account_that_tries_the_role_at_create_is_told_to_pass_the_iam_user(account):
    account.snowflake.fail("^CREATE CATALOG", error=errors.cannot_assume("user", "role"))

    assert account.resource().refuse(preflight()).startswith("Fix: pass iam_user_arn")


def test_each_further_dataset_costs_one_statement(account):
    def statements(count):
        account.snowflake.statements.clear()
        datasets = tuple(PreflightDataset(dataset=identity(f"n{n}"), database_name=f"D{n}") for n in range(count))
        account.resource().deploy(preflight(datasets=datasets))
        return len(account.snowflake.statements)

    assert statements(11) - statements(1) == 10


def test_a_wrong_key_is_refused_at_once_and_never_repeated(account, capsys):
    key = pem(rsa.generate_private_key(public_exponent=65537, key_size=2048))
    account.store_key(key)

    reason = account.resource().refuse(preflight())

    assert "matches RSA_PUBLIC_KEY" in reason
    assert len(account.snowflake.logins) == 1
    assert key.splitlines()[2] not in reason + capsys.readouterr().out


def test_an_encrypted_key_needs_its_passphrase_and_may_be_flattened(account):
    key = pem(account.snowflake.private_key, serialization.BestAvailableEncryption(b"open sesame"))
    account.store_key(key)
    assert "there is no passphrase" in account.resource().refuse(preflight())

    account.store_key(json.dumps({"private_key": key.replace("\n", " "), "passphrase": "open sesame"}))
    assert account.resource().deploy(preflight()).id


def test_a_missing_secret_is_named(account):
    account.configure(secret_id="absent")

    assert "absent cannot be read" in account.resource().refuse(preflight())


def test_an_account_may_be_given_in_any_spelling(account):
    spellings = ["https://MyOrg-MyAccount.snowflakecomputing.com/", "MYORG.MYACCOUNT", "XY12345.eu-west-3.aws"]
    ids = set()
    for spelling in spellings:
        account.configure(account=names.snowflake_account(spelling))
        ids.add(account.resource().deploy(preflight(None)).id)

    assert len(ids) == 1


@pytest.mark.parametrize("role", ["ANALYST", "ABSENT"])
def test_a_role_that_the_user_does_not_hold_is_named(account, role):
    account.configure(role=role)

    assert account.resource().refuse(preflight()).startswith(f'Fix: run GRANT ROLE "{role}" TO USER "DEPOT"')


def test_missing_privileges_come_with_the_grant_that_mends_them(account):
    account.snowflake.sql("REVOKE CREATE INTEGRATION, CREATE DATABASE ON ACCOUNT FROM ROLE DEPOT_DEPLOYER")

    assert "CREATE DATABASE" not in account.resource().refuse(preflight(None))
    account.snowflake.sql(sql_in(account.resource().refuse(preflight())))
    assert account.resource().deploy(preflight()).id


def test_privileges_count_through_inherited_roles_and_public(account):
    account.snowflake.sql("""
        REVOKE CREATE INTEGRATION, CREATE DATABASE ON ACCOUNT FROM ROLE DEPOT_DEPLOYER;
        CREATE ROLE "odd one"; GRANT CREATE INTEGRATION ON ACCOUNT TO ROLE "odd one";
        GRANT ROLE "odd one" TO ROLE LOADER; GRANT ROLE LOADER TO ROLE DEPOT_DEPLOYER;
        GRANT CREATE DATABASE ON ACCOUNT TO ROLE PUBLIC
    """)

    assert account.resource().deploy(preflight()).id


@pytest.mark.parametrize("listed", [True, False])
def test_only_a_role_that_really_is_missing_is_refused(account, listed):
    account.snowflake.lists_all_roles = listed

    assert account.resource().deploy(preflight(roles=("ANALYST",))).id
    assert "role ANALYSTS does not exist" in account.resource().refuse(preflight(roles=("ANALYST", "ANALYSTS")))
    assert account.contents() == {}


@pytest.mark.parametrize("role", ["DEPOT_DEPLOYER", "ACCOUNTADMIN"])
def test_a_database_name_that_is_taken_is_refused_even_if_the_role_cannot_see_it(account, role):
    account.snowflake.sql("CREATE DATABASE SALES", role=role)
    before = account.contents()

    assert account.resource().refuse(preflight()).startswith("Fix: set another database_name")
    assert account.contents() == before


def test_another_stacks_objects_are_refused(account):
    account.resource("First").deploy(dataset())

    assert f"{INTEGRATION} belongs to stack First" in account.resource().refuse(preflight("OTHER"))
    assert "SALES belongs to stack First" in account.resource().refuse(preflight(of=identity("other")))


def test_a_rename_and_a_successor_pass_and_touch_nothing(account):
    account.resource().deploy(dataset())
    before = account.contents()

    account.resource().deploy(preflight()).deploy(preflight("REVENUE")).deploy(preflight(of=identity("legacy")))

    assert account.contents() == before


@pytest.mark.parametrize("visible", [False, True])
def test_a_role_that_does_not_own_the_objects_is_refused_with_the_handover(account, visible):
    account.resource().deploy(dataset())
    account.snowflake.sql("GRANT ROLE LOADER TO USER DEPOT")
    account.snowflake.sql(
        f"GRANT CREATE INTEGRATION, CREATE DATABASE{', MANAGE GRANTS' * visible} ON ACCOUNT TO LOADER"
    )
    account.configure(role="LOADER")

    account.snowflake.sql(sql_in(account.resource().refuse(preflight())), role="SECURITYADMIN")

    assert account.resource().deploy(preflight()).id


def test_a_new_route_is_refused_before_the_role_loses_the_old_one(account):
    account.resource().deploy(dataset())
    resource = account.resource().deploy(preflight())
    account.snowflake.statements.clear()

    assert "linked_database=False first" in resource.refuse(preflight(**GLUE))
    assert account.snowflake.sent(CHANGES) == []


def test_the_preview_is_checked_unless_skipped(account):
    wanted = preflight(uses_metadata_cache=True)
    assert "just-in-time refresh preview" in account.resource().refuse(wanted)
    account.resource().deploy(replace(wanted, skip_checks=(PreflightCheck.METADATA_CACHE_PREVIEW,)))

    account.snowflake.preview = True
    assert account.resource().deploy(wanted).id


EVERYONE = [{"Principal": {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"}, "Permissions": ["ALL"]}]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ({"register": False, "catalog": False}, "s3tablescatalog does not exist"),
        ({"AllowFullTableExternalDataAccess": "False"}, "AllowFullTableExternalDataAccess is off"),
        (
            {"register": False, "CreateTableDefaultPermissions": EVERYONE},
            "Fix: set catalog_api=CatalogApi.AWS_S3TABLES",
        ),
    ],
    ids=["none", "half", "iam-mode"],
)
def test_the_glue_route_needs_lake_formation(account, setup, words):
    account.set_up_lake(**setup)

    assert words in account.resource().refuse(preflight(**GLUE))


def test_a_lake_formation_check_can_be_skipped(account):
    account.set_up_lake(AllowFullTableExternalDataAccess="False")

    assert account.resource().deploy(preflight(**GLUE, skip_checks=(PreflightCheck.FULL_TABLE_ACCESS,))).id


@pytest.mark.parametrize("at", ["^CREATE CATALOG", "^ALTER DATABASE"])
def test_a_throwaway_that_outlives_a_lost_connection_is_announced_and_dropped_next_time(account, at):
    account.impatient()
    account.snowflake.go_unreachable(at=at, after=True)

    assert "The next deploy drops" in account.resource().refuse(preflight())
    assert account.contents() != {}

    account.snowflake.heal()
    account.resource().deploy(preflight())
    assert account.contents() == {}


def test_a_rollback_knows_the_iam_user_with_snowflake_unreachable(account):
    resource = account.resource().deploy(preflight())
    account.impatient()
    account.snowflake.go_unreachable()

    assert "cannot be reached" in resource.refuse(preflight("OTHER"))
    assert resource.attributes == {"IamUserArn": state.IAM_USER_ARN, "VolumeUserArn": state.IAM_USER_ARN}


def test_a_database_that_a_failed_deploy_left_blocks_no_change_of_route(account):
    account.set_up_lake()
    resource = account.resource().deploy(preflight(of=identity("other"), database=None))
    account.resource().deploy(dataset())

    assert resource.deploy(preflight(**GLUE)).id
