"""Glue's federated catalog over S3 Tables, and who may use it."""

import contextlib
import re
import time
from collections.abc import Iterator

from ministack.core.responses import AccountRegionScopedDict, get_account_id

from depot_local.aws import iam, lakeformation
from depot_local.aws import table_store as store
from depot_local.aws.common import Json, Refusal, arn, settings

catalogs = AccountRegionScopedDict()

# Glue action: whether Lake Formation looks at the table (or else the database), and the permission that it wants.
# None is any permission at all.
_NEEDS = {
    "GetDatabase": (False, None),
    "GetTables": (False, None),
    "CreateTable": (False, "CREATE_TABLE"),
    "DeleteDatabase": (False, "DROP"),
    "CreateDatabase": (False, "CREATE_DATABASE"),
    "GetTable": (True, "SELECT"),
    "UpdateTable": (True, "ALL"),
    "DeleteTable": (True, "DROP"),
}


def _missing(what: str) -> Refusal:
    return Refusal("EntityNotFoundException", f"{what} not found.")


@contextlib.contextmanager
def not_found_as_entity() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal("EntityNotFoundException", str(refusal)) from None


def _path(catalog_id: str) -> str:
    return catalog_id.removeprefix(get_account_id()).removeprefix(":")


def _catalog_arns(path: str) -> list[str]:
    parts = ["catalog", *filter(None, path.split("/"))]
    return [arn("glue", "/".join(parts[: depth + 1])) for depth in range(len(parts))]


def bucket_arn(catalog_id: str) -> str:
    """The table bucket behind a child catalog's id."""
    parts = re.fullmatch(rf"{get_account_id()}:s3tablescatalog/([^/]+)", catalog_id)
    if not parts or "s3tablescatalog" not in catalogs:
        raise Refusal("EntityNotFoundException", f"Catalog {catalog_id} not found.", 404)
    return arn("s3tables", f"bucket/{parts[1]}")


def catalog_id_of(bucket: str) -> str:
    return f"{get_account_id()}:s3tablescatalog/{bucket.rsplit('/', 1)[1]}"


def _require_action(action: str, catalog_id: str, database: str | None = None, table: str | None = None) -> None:
    path = _path(catalog_id)
    resources = _catalog_arns(path)
    if database:
        resources.append(arn("glue", f"database/{path}/{database}"))
    if table or action == "GetTables":
        resources.append(arn("glue", f"table/{path}/{database}/{table or '*'}"))
    iam.require(f"glue:{action}", *resources)


def _sees_everything() -> bool:
    return iam.is_root() or not settings.enforce_iam


def shows(bucket: str, database: str) -> bool:
    if _sees_everything() or lakeformation.is_admin() or not lakeformation.registration_of(bucket):
        return True
    return bool(
        lakeformation.held(catalog_id_of(bucket), database) | lakeformation.held(catalog_id_of(bucket), database, "")
    )


def require(action: str, bucket: str, database: str, table: str) -> bool:
    """Checks a call to Glue's Iceberg endpoint. False leaves the data to s3tables actions, as IAM mode does."""
    _require_action(action, catalog_id_of(bucket), database, table)
    registration = lakeformation.registration_of(bucket)
    if not registration:
        return False
    if action not in _NEEDS or _sees_everything():
        return True
    on_table, needed = _NEEDS[action]
    held = lakeformation.held(catalog_id_of(bucket), database, table if on_table else None)
    if not (shows(bucket, database) if needed is None else held & {needed, "ALL"}):
        problem = f"Insufficient Lake Formation permission(s): Required {needed or 'DESCRIBE'} on {table or database}"
        raise Refusal("AccessDeniedException", problem, 403)
    if table:
        iam.require("lakeformation:GetDataAccess")
        if not (registration["WithFederation"] and lakeformation.setting("AllowFullTableExternalDataAccess")):
            raise Refusal("AccessDeniedException", "Full table access is not enabled for external engines.", 403)
    return True


def authorize(operation: str, request: Json) -> None:
    if operation == "CreateCatalog":
        _require_action(operation, request["Name"])
        if connection := request["CatalogInput"].get("FederatedCatalog", {}).get("ConnectionName"):
            iam.require("glue:PassConnection", arn("glue", f"connection/{connection}"))
    else:
        names = [request[key] for key in ("DatabaseName", "Name") if key in request]
        _require_action(operation, request.get("CatalogId", ""), *names)
    if operation == "DeleteCatalog":
        # A delete needs the right on all that lies below too.
        kinds = ("catalog", "database", "table", "userDefinedFunction")
        iam.require("glue:DeleteCatalog", *(arn("glue", f"{kind}/{_path(request['CatalogId'])}/*") for kind in kinds))


def create_catalog(request: Json) -> None:
    name = request["Name"]
    if name in catalogs:
        raise Refusal("AlreadyExistsException", "Catalog already exists.")
    identity = {"CatalogId": f"{get_account_id()}:{name}", "Name": name, "ResourceArn": arn("glue", f"catalog/{name}")}
    catalogs[name] = {**request["CatalogInput"], **identity, "CreateTime": time.time()}


def _catalog(request: Json) -> Json:
    if _path(request["CatalogId"]) not in catalogs:
        raise _missing(f"Catalog {request['CatalogId']}")
    return catalogs[_path(request["CatalogId"])]


def get_catalog(request: Json) -> Json:
    path = _path(request["CatalogId"])
    if "/" not in path:
        return {"Catalog": _catalog(request)}
    catalog_id = f"{get_account_id()}:{path}"
    with not_found_as_entity():
        name = store.bucket(bucket_arn(catalog_id))["name"]
    identity = {"CatalogId": catalog_id, "Name": name, "ResourceArn": _catalog_arns(path)[-1]}
    return {"Catalog": catalogs["s3tablescatalog"] | identity}


def get_catalogs(_request: Json) -> Json:
    return {"CatalogList": catalogs.values()}


def update_catalog(request: Json) -> None:
    old = _catalog(request)
    kept = {key: old[key] for key in ("CatalogId", "Name", "ResourceArn", "CreateTime")}
    catalogs[old["Name"]] = {**request["CatalogInput"], **kept}


def delete_catalog(request: Json) -> None:
    del catalogs[_catalog(request)["Name"]]
    for key in [key for key in lakeformation.grants if f":{_path(request['CatalogId'])}" in key]:
        del lakeformation.grants[key]


def get_databases(request: Json) -> Json:
    with not_found_as_entity():
        bucket = bucket_arn(request.get("CatalogId", ""))
        names = [name for name in store.bucket(bucket)["_namespaces"] if shows(bucket, name)]
    return {"DatabaseList": [{"Name": name, "CatalogId": request["CatalogId"]} for name in names]}


def get_database(request: Json) -> Json:
    with not_found_as_entity():
        bucket = bucket_arn(request.get("CatalogId", ""))
        store.namespace(bucket, request["Name"])
    if not shows(bucket, request["Name"]):
        raise Refusal("AccessDeniedException", f"Insufficient Lake Formation permission(s) on {request['Name']}", 403)
    return {"Database": {"Name": request["Name"], "CatalogId": request["CatalogId"]}}


def get_tables(request: Json) -> Json:
    get_database({**request, "Name": request["DatabaseName"]})
    names = store.namespace(bucket_arn(request["CatalogId"]), request["DatabaseName"])["_tables"]
    place = {"DatabaseName": request["DatabaseName"], "CatalogId": request["CatalogId"]}
    return {"TableList": [{"Name": name, **place} for name in names]}


def get_table(request: Json) -> Json:
    for table in get_tables(request)["TableList"]:
        if table["Name"] == request["Name"]:
            return {"Table": table}
    raise _missing(f"Table {request['Name']}")
