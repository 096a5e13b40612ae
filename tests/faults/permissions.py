"""Lake Formation on the rig: the accounts that the set-up meets, and what it and the grants leave there."""

import json
from contextlib import suppress

from depot_core.access import lake_setup
from depot_core.locations.statements import GLUE_CATALOG
from depot_core.stored.properties import GrantProperties, LakeFormationProperties
from depot_local.environment import ACCOUNT
from tests.faults.lake import Bucket, bucket_arn

BUCKETS = bucket_arn("*")
_EVERYONE = [{"Principal": {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"}, "Permissions": ["ALL"]}]


def role(name):
    return f"arn:aws:iam::{ACCOUNT}:role/{name}"


def make_roles(rig, *wanted):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": ACCOUNT}}
    for name in wanted:
        rig.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))


def setup(admin="admin", **options):
    roles = {"registration_role_arn": role("registration"), "function_role_arn": role("function")}
    return {"Setup": LakeFormationProperties(admin_role_arn=role(admin), **roles, **options)}


def grant(principal="reader", tables=None, **namespaces):
    held = {"bucket": "lake", "lake_formation_admin": role("admin"), "namespaces": namespaces, "tables": tables}
    return {"Grant": GrantProperties(principal_arn=role(principal), **held)}


def untouched(rig):
    """An account with an admin and a setting of its own, in which S3 Tables has no catalog yet."""
    make_roles(rig, "admin", "admin2", "registration", "function", "owner")
    admins = [{"DataLakePrincipalIdentifier": role("owner")}]
    rig.client("lakeformation").put_data_lake_settings(
        DataLakeSettings={"DataLakeAdmins": admins, "Parameters": {"CROSS_ACCOUNT_VERSION": "4"}}
    )


def _make_catalog(rig, defaults):
    catalog = {"Description": "Made by hand", "FederatedCatalog": lake_setup.federation(BUCKETS)}
    catalog |= dict.fromkeys(lake_setup.DEFAULT_PERMISSIONS, defaults)
    rig.client("glue").create_catalog(Name=GLUE_CATALOG, CatalogInput=catalog)


def in_iam_mode(rig):
    untouched(rig)
    _make_catalog(rig, _EVERYONE)


def registered(rig, *, catalog=True):
    untouched(rig)
    make_roles(rig, "theirs")
    rig.client("lakeformation").register_resource(
        ResourceArn=BUCKETS, RoleArn=role("theirs"), WithFederation=True, HybridAccessEnabled=True
    )
    if catalog:
        _make_catalog(rig, [])


def registered_to_a_deleted_role(rig):
    registered(rig, catalog=False)
    rig.client("iam").delete_role(RoleName="theirs")


def ready_for_grants(rig, *namespaces):
    make_roles(rig, "admin", "reader", "other")
    policy = {"Statement": [{"Effect": "Allow", "Action": "lakeformation:*", "Resource": "*"}]}
    rig.client("iam").put_role_policy(RoleName="admin", PolicyName="own", PolicyDocument=json.dumps(policy))
    admins = [{"DataLakePrincipalIdentifier": role("admin")}]
    rig.client("lakeformation").put_data_lake_settings(DataLakeSettings={"DataLakeAdmins": admins})
    _make_catalog(rig, [])
    bucket = Bucket(rig)
    for namespace in namespaces:
        bucket.make_namespace(namespace)
    return bucket


def grant_by_hand(rig, principal, namespace, *permissions):
    tables = {"CatalogId": f"{ACCOUNT}:{GLUE_CATALOG}/lake", "DatabaseName": namespace, "TableWildcard": {}}
    rig.client("lakeformation", role("admin")).grant_permissions(
        Principal={"DataLakePrincipalIdentifier": role(principal)}, Resource={"Table": tables}, Permissions=permissions
    )


def grants(rig):
    """Such as {"reader sales": ["DESCRIBE"], "reader sales.*": ["DESCRIBE", "SELECT"]}."""
    found = {}
    for entry in rig.client("lakeformation").list_permissions()["PrincipalResourcePermissions"]:
        (on,) = entry["Resource"].values()
        who = entry["Principal"]["DataLakePrincipalIdentifier"].rpartition("/")[2]
        what = f"{on['DatabaseName']}.{on.get('Name', '*')}" if "DatabaseName" in on else on["Name"]
        found[f"{who} {what}"] = entry["Permissions"]
    return found


def account(rig):
    lake, glue = rig.client("lakeformation"), rig.client("glue")
    settings = lake.get_data_lake_settings()["DataLakeSettings"]
    admins = {each["DataLakePrincipalIdentifier"].rpartition("/")[2] for each in settings.pop("DataLakeAdmins")}
    found = {"admins": admins, "open": settings.pop("AllowFullTableExternalDataAccess", False), "settings": settings}
    with suppress(lake.exceptions.EntityNotFoundException):
        registration = lake.describe_resource(ResourceArn=BUCKETS)["ResourceInfo"]
        found["role"] = registration["RoleArn"].rpartition("/")[2]
        found["registration"] = {key: registration[key] for key in ("WithFederation", "HybridAccessEnabled")}
    with suppress(glue.exceptions.EntityNotFoundException):
        found["catalog"] = lake_setup.catalog_input(glue.get_catalog(CatalogId=GLUE_CATALOG)["Catalog"])
        found["vends"] = found["catalog"].pop("AllowFullTableExternalDataAccess", None)
    return found
