"""The Glue route in accounts where Lake Formation is absent, half set up, or would cut people off."""

import json

import pytest
from botocore.exceptions import ClientError

from depot_local.environment import ACCOUNT, REGION
from tests.deploy.snowflake_app import GLUE, ORDERS, Project, lake_formation

ALL_BUCKETS = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/*"
DEPOT_ADMIN = f"arn:aws:iam::{ACCOUNT}:role/depot-lake-formation-admin-{REGION}"


@pytest.fixture
def project(rig, snowflake):
    return Project(rig, snowflake, route=GLUE, setup={}, config={"reader_roles": ["ANALYST"]})


def make_role(rig, name, path="/"):
    """A role whose own policy lets it assume any other."""
    iam = rig.client("iam")
    assume = {"Effect": "Allow", "Action": "sts:AssumeRole"}
    trust = json.dumps({"Statement": [{**assume, "Principal": {"Service": "lakeformation.amazonaws.com"}}]})
    arn = iam.create_role(RoleName=name, Path=path, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    policy = json.dumps({"Statement": [{**assume, "Resource": "*"}]})
    iam.put_role_policy(RoleName=name, PolicyName="assume", PolicyDocument=policy)
    return arn


def make_catalog(rig, default_permissions):
    catalog = {
        "Description": "made by the platform team",
        "FederatedCatalog": {"Identifier": ALL_BUCKETS, "ConnectionName": "aws:s3tables"},
        "CreateDatabaseDefaultPermissions": default_permissions,
        "CreateTableDefaultPermissions": default_permissions,
    }
    rig.client("glue").create_catalog(Name="s3tablescatalog", CatalogInput=catalog)


def admins(state):
    return {admin["DataLakePrincipalIdentifier"] for admin in state["settings"]["DataLakeAdmins"]}


def test_the_setup_completes_what_exists_and_disturbs_nobody(rig, snowflake, project):
    project.but(setup=None).is_refused(fix="LakeFormationSetup", cause="admin role")

    lake, steward, registrar = rig.client("lakeformation"), make_role(rig, "steward"), make_role(rig, "registrar")
    theirs = {"TrustedResourceOwners": ["111122223333"], "Parameters": {"CROSS_ACCOUNT_VERSION": "4"}}
    lake.put_data_lake_settings(
        DataLakeSettings={"DataLakeAdmins": [{"DataLakePrincipalIdentifier": steward}], **theirs}
    )
    lake.register_resource(ResourceArn=ALL_BUCKETS, RoleArn=registrar)
    make_catalog(rig, [])

    project.deploys()

    ready = lake_formation(rig)
    assert snowflake.readable("ANALYST") == {ORDERS}
    assert admins(ready) == {steward, DEPOT_ADMIN}
    assert ready["settings"].items() >= theirs.items()
    assert [each["RoleArn"] for each in ready["registrations"]] == [registrar]
    assert ready["catalog"]["Description"] == "made by the platform team"

    for outsider in (steward, make_role(rig, "scheduled", "/depot/run/")):
        with pytest.raises(ClientError, match="AccessDenied"):
            rig.client("sts", outsider).assume_role(RoleArn=DEPOT_ADMIN, RoleSessionName="outsider")
    with pytest.raises(ClientError, match="AccessDenied"):
        rig.client("lakeformation", DEPOT_ADMIN).put_data_lake_settings(DataLakeSettings=ready["settings"])

    lake.put_data_lake_settings(DataLakeSettings=ready["settings"] | {"AllowFullTableExternalDataAccess": False})
    neighbour = project.but(stack="Neighbour", environment="test", setup=None)
    neighbour.is_refused(fix="deploy depot.LakeFormationSetup", cause="AllowFullTableExternalDataAccess is off")
    lake.put_data_lake_settings(DataLakeSettings=ready["settings"])

    project.is_destroyed()

    left = lake_formation(rig)
    assert admins(left) == {steward}
    assert left == ready | {"settings": ready["settings"] | {"DataLakeAdmins": left["settings"]["DataLakeAdmins"]}}

    # A rollback takes back only what its own deploy did, and this one found everything in place.
    snowflake.store_key("no key")
    project.but(adopts=True).is_refused(fix="store the private key", cause="holds no whole")


def test_an_account_in_iam_mode_is_migrated_only_when_told_to(rig, snowflake, project):
    make_catalog(
        rig, [{"Principal": {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"}, "Permissions": ["ALL"]}]
    )

    project.is_refused(fix="migrate_from_iam_mode=True", cause="IAM mode")

    migrating = project.but(setup={"migrate_from_iam_mode": True})
    migrating.deploys()
    assert snowflake.readable("ANALYST") == {ORDERS}
    assert lake_formation(rig)["catalog"]["CreateTableDefaultPermissions"] == []

    migrating.is_destroyed()
    left = lake_formation(rig)
    (registration,) = left["registrations"]
    assert admins(left) == set()
    assert registration["RoleArn"] in [role["Arn"] for role in rig.client("iam").list_roles()["Roles"]]
