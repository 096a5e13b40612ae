"""Lake Formation: the data lake's settings, registered locations and grants."""

import copy
import fnmatch
import json
import time
from collections.abc import Callable
from typing import Any

from ministack.core.responses import AccountRegionScopedDict, get_account_id

from depot_local.aws import glue, glue_databases, iam
from depot_local.aws import table_store as store
from depot_local.aws.common import Json, Refusal, page

lake = AccountRegionScopedDict()
locations = AccountRegionScopedDict()
grants = AccountRegionScopedDict()
opt_ins = AccountRegionScopedDict()

EVERYONE = "IAM_ALLOWED_PRINCIPALS"
_OPEN = [{"Principal": {"DataLakePrincipalIdentifier": EVERYONE}, "Permissions": ["ALL"]}]
_EMPTY_SETTINGS = {
    "DataLakeAdmins": [],
    "ReadOnlyAdmins": [],
    "CreateDatabaseDefaultPermissions": [],
    "CreateTableDefaultPermissions": [],
    "TrustedResourceOwners": [],
    "AllowExternalDataFiltering": False,
    "ExternalDataFilteringAllowList": [],
    "Parameters": {"CROSS_ACCOUNT_VERSION": "1", "SET_CONTEXT": "TRUE"},
}
_FIRST_SETTINGS = {**_EMPTY_SETTINGS, "CreateDatabaseDefaultPermissions": _OPEN, "CreateTableDefaultPermissions": _OPEN}
_PERMISSIONS = {
    "Catalog": {"ALL", "ALTER", "CREATE_CATALOG", "CREATE_DATABASE", "DESCRIBE", "DROP", "SUPER_USER"},
    "Database": {"ALL", "ALTER", "CREATE_TABLE", "DESCRIBE", "DROP"},
    "Table": {"ALL", "ALTER", "DELETE", "DESCRIBE", "DROP", "INSERT", "SELECT"},
}
_LISTS = ("Permissions", "PermissionsWithGrantOption")


def install() -> None:
    store.when_a_name_is_freed.append(_forget_table)


def _forget_table(bucket_arn: str, database: str, name: str) -> None:
    """What AWS does after a rename is not documented. Here the grants on the table are lost, as they are at a drop."""
    gone = {"Table": {"CatalogId": glue.catalog_id_of(bucket_arn), "DatabaseName": database, "Name": name}}
    for key in [key for key, grant in grants.items() if grant["Resource"] == gone]:
        del grants[key]


def _invalid(message: str) -> Refusal:
    return Refusal("InvalidInputException", message)


def authorize(operation: str, request: Json) -> None:
    iam.require(f"lakeformation:{operation}")
    if request.get("CatalogId", get_account_id()) != get_account_id():
        raise _invalid(f"Invalid catalog id: {request['CatalogId']}")


def get_data_lake_settings(_request: Json) -> Json:
    return {"DataLakeSettings": lake.get("settings", _FIRST_SETTINGS)}


def put_data_lake_settings(request: Json) -> None:
    settings = _EMPTY_SETTINGS | request["DataLakeSettings"]
    for admin in settings["DataLakeAdmins"] + settings["ReadOnlyAdmins"]:
        if not iam.exists(admin["DataLakePrincipalIdentifier"]):
            raise _invalid(f"Invalid principal, arn: {admin['DataLakePrincipalIdentifier']}")
    if len(settings["DataLakeAdmins"]) > 30:
        raise _invalid("A data lake can have at most 30 administrators.")
    lake["settings"] = settings


def setting(name: str) -> Any:
    return lake.get("settings", _FIRST_SETTINGS).get(name)


def is_admin() -> bool:
    return {"DataLakePrincipalIdentifier": iam.caller()} in setting("DataLakeAdmins")


def _location(request: Json) -> Json:
    if request["ResourceArn"] not in locations:
        raise Refusal("EntityNotFoundException", "Resource is not registered.")
    return locations[request["ResourceArn"]]


def _registration(request: Json) -> Json:
    if not iam.exists(request.get("RoleArn", "")):
        raise _invalid(f"Invalid role: {request.get('RoleArn')}")
    iam.require("iam:PassRole", request["RoleArn"], context={"iam:PassedToService": "lakeformation.amazonaws.com"})
    flags = ("WithFederation", "HybridAccessEnabled", "WithPrivilegedAccess")
    given = {key: request[key] for key in ("ResourceArn", "RoleArn", *flags) if key in request}
    return {**dict.fromkeys(flags, False), **given, "LastModified": time.time()}


def register_resource(request: Json) -> None:
    if request.get("WithPrivilegedAccess"):
        iam.require("lakeformation:RegisterResourceWithPrivilegedAccess")
    if request["ResourceArn"] in locations:
        raise Refusal("AlreadyExistsException", "Resource is already registered.")
    locations[request["ResourceArn"]] = _registration(request)


def describe_resource(request: Json) -> Json:
    return {"ResourceInfo": _location(request)}


def list_resources(_request: Json) -> Json:
    return {"ResourceInfoList": locations.values()}


def update_resource(request: Json) -> None:
    _location(request).update(_registration(_location(request) | request))


def deregister_resource(request: Json) -> None:
    del locations[_location(request)["ResourceArn"]]


def registration_of(bucket_arn: str) -> Json | None:
    return next((each for each in locations.values() if fnmatch.fnmatchcase(bucket_arn, each["ResourceArn"])), None)


def registration_of_file(file_arn: str) -> Json | None:
    return next((each for each in locations.values() if file_arn.startswith(f"{each['ResourceArn']}/")), None)


def _resource(given: Json) -> tuple[str, Json]:
    """The kind of a resource that exists, and the resource with its defaults filled in."""
    ((kind, fields),) = given.items()
    if kind not in _PERMISSIONS:
        raise _invalid(f"The local Lake Formation knows no {kind} resources.")
    if kind == "Catalog":
        if "Id" in fields:
            glue.get_catalog({"CatalogId": fields["Id"]})
        return kind, given
    if kind == "Table" and ("Name" in fields) == ("TableWildcard" in fields):
        raise _invalid("A table needs either a name or a wildcard.")
    fields = {"CatalogId": get_account_id(), **fields}
    name = fields.get("DatabaseName") or fields["Name"]
    with glue.not_found_as_entity():
        is_glues = fields["CatalogId"] == get_account_id()
        space = (
            glue_databases.database(name) if is_glues else store.namespace(glue.bucket_arn(fields["CatalogId"]), name)
        )
    if kind == "Table" and "Name" in fields and fields["Name"] not in space["_tables"]:
        raise Refusal("EntityNotFoundException", f"Table {fields['Name']} not found.")
    return kind, {kind: fields}


def _grant_for(request: Json) -> tuple[str, Json]:
    """The key of the grant that a request changes, and a copy of the grant as it stands."""
    principal = request["Principal"]["DataLakePrincipalIdentifier"]
    if not is_admin():
        raise Refusal("AccessDeniedException", "Insufficient Lake Formation permission(s): requester is no admin", 403)
    is_foreign = principal.startswith("arn:") and f"::{get_account_id()}:" not in principal
    if not (principal == EVERYONE or is_foreign or iam.exists(principal)):
        raise _invalid(f"Invalid principal, arn: {principal}")
    kind, resource = _resource(request["Resource"])
    # Lake Formation looks the target up in Glue with the caller's rights, and a federated catalog needs this one.
    if (target := resource[kind]).get("CatalogId") == get_account_id():
        glue_databases.require("GetDatabase", target.get("DatabaseName") or target["Name"])
    else:
        iam.require("lakeformation:GetDataAccess", context={"lakeformation:EnabledOnlyForMetaDataAccess": "true"})
    if not request["Permissions"] or not set(request["Permissions"]) <= _PERMISSIONS[kind]:
        raise _invalid("Permissions modification is invalid.")
    key = json.dumps([principal, resource], sort_keys=True)
    nothing = {"Principal": request["Principal"], "Resource": resource, **{name: [] for name in _LISTS}}
    return key, copy.deepcopy(grants.get(key, nothing))


def grant_permissions(request: Json) -> None:
    key, grant = _grant_for(request)
    grants[key] = grant | {name: sorted({*grant[name], *request.get(name, [])}) for name in _LISTS}


def revoke_permissions(request: Json) -> None:
    key, grant = _grant_for(request)
    if not set(request["Permissions"]) & set(grant["Permissions"]):
        raise _invalid("No permissions revoked. Grantee has no permissions and no grantable permissions.")
    grants[key] = grant | {name: sorted(set(grant[name]) - set(request["Permissions"])) for name in _LISTS}
    if not grants[key]["Permissions"]:
        del grants[key]


def create_lake_formation_opt_in(request: Json) -> None:
    key, grant = _grant_for(request | {"Permissions": ["ALL"]})
    if key in opt_ins:
        raise _invalid("The principal has opted in already.")
    opt_ins[key] = {"Principal": grant["Principal"], "Resource": grant["Resource"]}


def list_lake_formation_opt_ins(request: Json) -> Json:
    asked = {key: request[key] for key in ("Principal", "Resource") if key in request}
    return {"LakeFormationOptInsInfoList": [each for each in opt_ins.values() if each | asked == each]}


def _batch(change: Callable[[Json], None], request: Json) -> Json:
    failures = []
    for entry in request["Entries"]:
        try:
            change(entry)
        except Refusal as refusal:
            failures.append({"RequestEntry": entry, "Error": {"ErrorCode": refusal.code, "ErrorMessage": str(refusal)}})
    return {"Failures": failures}


def batch_grant_permissions(request: Json) -> Json:
    return _batch(grant_permissions, request)


def batch_revoke_permissions(request: Json) -> Json:
    return _batch(revoke_permissions, request)


def list_permissions(request: Json) -> Json:
    found = grants.values()
    # Tests inspect as the account's root, which may see and ask anything.
    if not iam.is_root():
        if "Principal" in request and "Resource" not in request:
            raise _invalid("Resource is mandatory if Principal is set in the input.")
        if not is_admin():
            found = [each for each in found if each["Principal"]["DataLakePrincipalIdentifier"] == iam.caller()]
    if "Principal" in request:
        found = [each for each in found if each["Principal"] == request["Principal"]]
    if "Resource" in request:
        _, resource = _resource(request["Resource"])
        found = [each for each in found if each["Resource"] == resource]
    found, more = page(found, request.get("NextToken"), request.get("MaxResults", 100), "NextToken")
    return {"PrincipalResourcePermissions": found, **more}


def held(catalog_id: str, database: str, table: str | None = None) -> set[str]:
    """The caller's permissions on a database, or on one of its tables."""
    if table is None:
        resources: list[Json] = [{"Database": {"CatalogId": catalog_id, "Name": database}}]
    else:
        place = {"CatalogId": catalog_id, "DatabaseName": database}
        resources = [{"Table": {**place, "Name": table}}, {"Table": {**place, "TableWildcard": {}}}]
    keys = [json.dumps([who, each], sort_keys=True) for who in (iam.caller(), EVERYONE) for each in resources]
    return {permission for key in keys for permission in grants.get(key, {}).get("Permissions", [])}
