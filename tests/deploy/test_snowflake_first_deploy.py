"""What goes wrong in a first deploy. An early failure leaves nothing, and a late one says how to try again."""

import json
import math

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, NoEncryption, PrivateFormat

from tests.deploy.snowflake_app import (
    DATABASE,
    GLUE,
    ORDERS,
    Project,
    explains,
    lake_grants,
    only_integration,
    sql_in,
    tables,
)


def pem(key, encryption):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption).decode()


def test_a_bad_login_leaves_nothing_and_any_spelling_of_a_good_one_works(rig, snowflake):
    project = Project(rig, snowflake, route=GLUE, setup={})

    snowflake.store_key(pem(rsa.generate_private_key(public_exponent=65537, key_size=2048), NoEncryption()))
    project.is_refused(fix="RSA_PUBLIC_KEY", cause="JWT token is invalid")

    encrypted = pem(snowflake.private_key, BestAvailableEncryption(b"sesame"))
    snowflake.store_key(encrypted)
    project.is_refused(fix='"passphrase"', cause="the key is encrypted")

    snowflake.store_key(json.dumps({"private_key": encrypted, "passphrase": "sesame"}))
    snowflake.go_unreachable()
    project.is_refused(fix="route to Snowflake", cause="cannot be reached")

    snowflake.heal()
    project.with_executor(account="https://MyOrg-MyAccount.snowflakecomputing.com/", user="depot").deploys()
    ids = {resource.physical_id for resource in rig.resources("Data")}
    integration, database = only_integration(snowflake), snowflake.databases[DATABASE]

    snowflake.store_key(snowflake.private_key_pem.replace("\n", " "))
    project.with_executor(account="XY12345.eu-west-3.aws").deploys()
    assert (snowflake.logins[-1].account[:7].upper(), snowflake.logins[-1].accepted) == ("XY12345", True)
    assert {resource.physical_id for resource in rig.resources("Data")} == ids
    assert (only_integration(snowflake), snowflake.databases) == (integration, {DATABASE: database})


def test_an_account_that_is_not_ready_is_refused_before_anything_is_made(rig, snowflake):
    project = Project(rig, snowflake, config={"reader_roles": ["FINANCE"], "metadata_cache_seconds": 0})
    snowflake.lists_all_roles, snowflake.create_validates = False, True
    snowflake.sql(f"REVOKE CREATE DATABASE ON ACCOUNT FROM ROLE {snowflake.role}; CREATE DATABASE {DATABASE}")

    snowflake.sql(sql_in(project.is_refused(fix="GRANT CREATE DATABASE", cause="lacks CREATE DATABASE")))

    project.is_refused(fix="remove metadata_cache_seconds", cause="just-in-time refresh preview")
    snowflake.preview = True

    snowflake.sql(sql_in(project.is_refused(fix="CREATE ROLE", cause="role FINANCE does not exist")))

    project.is_refused(fix="set another database_name", cause=f"database {DATABASE} exists")
    project = project.with_config(database_name="SALES")

    project.is_refused(fix="pass iam_user_arn", cause="sts:AssumeRole")
    project.with_executor(iam_user_arn=snowflake.iam_user_arn).deploys()
    assert snowflake.readable("FINANCE") == {"SALES.sales.orders"}

    rival = Project(rig, snowflake, stack="Rival", environment="test", config={"database_name": "SALES"})
    rival.is_refused(fix="set another database_name", cause="belongs to stack Data")


def test_a_late_failure_leaves_nothing_that_stops_a_retry(rig, snowflake):
    project = Project(rig, snowflake, config={"reader_roles": ["ANALYST"]})
    advice = '"Retrying a first deploy"'

    def nothing_is_left():
        assert tables(rig) == {}
        assert (snowflake.integrations, snowflake.databases, lake_grants(rig)) == ({}, {}, [])
        stored = rig.client("ssm").get_parameters_by_path(Path="/depot", Recursive=True)["Parameters"]
        assert [each["Name"] for each in stored] == ["/depot/_buckets/depot-prod-data"]

    snowflake.verify_failures = math.inf
    assert advice in explains(project.rolls_back(), fix=f"must trust {snowflake.iam_user_arn}", cause="sts:AssumeRole")
    nothing_is_left()

    snowflake.verify_failures, snowflake.vending_broken = 0, True
    on_glue = project.but(route=GLUE, setup={})
    assert advice in explains(on_glue.rolls_back(), fix="grant_all_for_reading=True", cause="vends no credentials")
    nothing_is_left()

    snowflake.heal()
    snowflake.go_unreachable(at="LINKED_CATALOG")
    last = on_glue.with_executor(grant_all_for_reading=True)
    explains(last.rolls_back(), fix="route to Snowflake", cause="cannot be reached")
    stranded = only_integration(snowflake)
    assert stranded.name in rig.logs().partition("may be left in Snowflake")[2]

    snowflake.heal()
    last.deploys()
    assert (only_integration(snowflake).name, snowflake.readable("ANALYST")) == (stranded.name, {ORDERS})
    assert ("Table", "ALL") in lake_grants(rig)
    assert not snowflake.catalog.accepts_commits(only_integration(snowflake), "sales", "orders")
