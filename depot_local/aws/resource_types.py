"""CloudFormation's handlers for the services that we replace, and the limits that ministack's handlers overlook."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ministack.services import iam as upstream_iam
from ministack.services import s3
from ministack.services.cloudformation import provisioners

from depot_local.aws import glue, glue_databases, iam, lakeformation, s3tables
from depot_local.aws import table_store as store
from depot_local.aws.common import Json, Refusal, arn

Provisioned = tuple[str, Json]
"""A resource's physical id and its attributes."""


def install() -> None:
    handlers = provisioners._RESOURCE_HANDLERS
    for kind, create, update, delete, replacing in (
        ("S3Tables::TableBucket", _create_bucket, _update_bucket, store.delete_bucket, ["TableBucketName"]),
        ("S3Tables::Namespace", _create_namespace, None, _delete_namespace, ["TableBucketARN", "Namespace"]),
        ("S3Tables::Table", _create_table, _update_table, _delete_table, ["TableBucketARN", "IcebergMetadata"]),
        ("Glue::Catalog", _create_catalog, _update_catalog, _delete_catalog, ["Name"]),
        ("Glue::Database", _create_database, _update_database, _delete_database, ["DatabaseName"]),
        ("LakeFormation::Resource", _register, _update_registration, _deregister, ["ResourceArn"]),
    ):
        handlers[f"AWS::{kind}"] = {"create": create, "update": update, "delete": _unless_gone(delete)}
        provisioners._REPLACING_PROPERTIES[f"AWS::{kind}"] = frozenset(replacing)
    bucket = handlers["AWS::S3::Bucket"]
    bucket["delete"] = partial(_delete_if_empty, bucket["delete"])
    for kind in ("TableBucket", "Table"):
        provisioners._STACK_TAG_PROPERTY[f"AWS::S3Tables::{kind}"] = ("Tags", "list")


def check_limits(kind: str, properties: Json, is_new: bool) -> None:
    """Raises what the service would say to a resource past one of its limits."""
    if kind == "AWS::Lambda::Function" and len(json.dumps(properties.get("Environment", {}).get("Variables"))) > 4096:
        raise ValueError("The environment variables that you have provided exceeded the 4KB limit.")
    if kind == "AWS::IAM::ManagedPolicy" and iam.size(properties["PolicyDocument"]) > 6144:
        raise ValueError("Cannot exceed quota for PolicySize: 6144")
    if kind == "AWS::IAM::Role":
        if is_new and properties.get("RoleName") in upstream_iam._roles:
            raise ValueError(f"{properties['RoleName']} already exists")
        _check_inline_policies([each["PolicyDocument"] for each in properties.get("Policies", [])])
    if kind in ("AWS::IAM::Policy", "AWS::IAM::ManagedPolicy"):
        for name in properties.get("Roles", []):
            if name not in upstream_iam._roles:
                raise ValueError(f"The role with name {name} cannot be found.")
            if kind == "AWS::IAM::Policy":
                inline = upstream_iam._roles[name]["InlinePolicies"]
                _check_inline_policies((inline | {properties["PolicyName"]: properties["PolicyDocument"]}).values())


def _check_inline_policies(policies: Iterable[Any]) -> None:
    if sum(map(iam.size, policies)) > 10240:
        raise ValueError("Maximum policy size of 10240 bytes exceeded for role")


def _delete_if_empty(delete: Callable[[str, Json], None], bucket: str, properties: Json) -> None:
    if s3._buckets.get(bucket, {}).get("objects"):
        raise ValueError("The bucket you tried to delete is not empty")
    delete(bucket, properties)


def _unless_gone(delete: Callable[[str], None]) -> Callable[[str, Json], None]:
    def handler(physical_id: str, _properties: Json) -> None:
        try:
            delete(physical_id)
        except Refusal as refusal:
            if "NotFound" not in refusal.code:
                raise

    return handler


def _tags(properties: Json) -> Json:
    return {tag["Key"]: tag["Value"] for tag in properties.get("Tags", []) if not tag["Key"].startswith("aws:")}


def _retag(record: Json, old: Json, new: Json) -> None:
    others = {key: value for key, value in record["_tags"].items() if key not in _tags(old)}
    record["_tags"] = store.checked_tags(others | _tags(new))


def _encryption(properties: Json) -> Json:
    names = {"SSEAlgorithm": "sseAlgorithm", "KMSKeyArn": "kmsKeyArn"}
    return {names[key]: value for key, value in properties.get("EncryptionConfiguration", {}).items()}


def _create_bucket(_logical_id: str, properties: Json, _stack: str) -> Provisioned:
    bucket = store.create_bucket(properties["TableBucketName"], _tags(properties), _encryption(properties))
    return bucket, {"TableBucketARN": bucket}


def _update_bucket(bucket: str, old: Json, new: Json, _stack: str) -> Provisioned:
    _retag(store.bucket(bucket), old, new)
    store.bucket(bucket)["_encryption"] = _encryption(new)
    return bucket, {"TableBucketARN": bucket}


def _create_namespace(_logical_id: str, properties: Json, _stack: str) -> Provisioned:
    store.create_namespace(properties["TableBucketARN"], properties["Namespace"])
    return f"{properties['TableBucketARN']}|{properties['Namespace']}", {}


def _delete_namespace(physical_id: str) -> None:
    store.delete_namespace(*physical_id.split("|"))


def _table_result(table: Json) -> Provisioned:
    attributes = {"TableARN": table["tableARN"], "WarehouseLocation": table["warehouseLocation"]}
    return table["tableARN"], {**attributes, "VersionToken": table["versionToken"]}


def _create_table(_logical_id: str, properties: Json, _stack: str) -> Provisioned:
    columns = properties.get("IcebergMetadata", {}).get("IcebergSchema", {}).get("SchemaFieldList", [])
    fields = [{key.lower(): value for key, value in column.items()} for column in columns]
    request = {
        "tableBucketARN": properties["TableBucketARN"],
        "namespace": properties["Namespace"],
        "name": properties["TableName"],
        "metadata": {"iceberg": {"schema": {"fields": fields}}},
        "tags": _tags(properties),
    }
    return _table_result(s3tables.create_table(request))


def _update_table(table_arn: str, old: Json, new: Json, _stack: str) -> Provisioned:
    before, after = ((each["Namespace"], each["TableName"]) for each in (old, new))
    if before != after:
        store.rename_table(old["TableBucketARN"], *before, *after)
    _retag(store.by_arn(table_arn), old, new)
    return _table_result(store.by_arn(table_arn))


def _delete_table(table_arn: str) -> None:
    table = store.by_arn(table_arn)
    store.delete_table(table_arn.split("/table/")[0], table["namespace"][0], table["name"])


def _catalog_input(properties: Json) -> Json:
    return {key: value for key, value in properties.items() if key not in ("Name", "Tags")}


def _catalog_result(name: str) -> Provisioned:
    catalog = glue.catalogs[name]
    return catalog["ResourceArn"], {"ResourceArn": catalog["ResourceArn"], "CatalogId": catalog["CatalogId"]}


def _create_catalog(_logical_id: str, properties: Json, _stack: str) -> Provisioned:
    glue.create_catalog({"Name": properties["Name"], "CatalogInput": _catalog_input(properties)})
    return _catalog_result(properties["Name"])


def _update_catalog(_physical_id: str, _old: Json, new: Json, _stack: str) -> Provisioned:
    glue.update_catalog({"CatalogId": new["Name"], "CatalogInput": _catalog_input(new)})
    return _catalog_result(new["Name"])


def _delete_catalog(physical_id: str) -> None:
    glue.delete_catalog({"CatalogId": physical_id.removeprefix(arn("glue", "catalog/"))})


def _create_database(_logical_id: str, properties: Json, _stack: str) -> Provisioned:
    glue_databases.create_database(properties)
    return properties["DatabaseInput"]["Name"], {}


def _update_database(name: str, _old: Json, new: Json, _stack: str) -> Provisioned:
    glue_databases.database(new["DatabaseInput"]["Name"]).update(new["DatabaseInput"])
    return name, {}


def _delete_database(name: str) -> None:
    glue_databases.delete_database({"Name": name})


def _register(_logical_id: str, properties: Json, _stack: str) -> Provisioned:
    lakeformation.register_resource(properties)
    return properties["ResourceArn"], {}


def _update_registration(physical_id: str, _old: Json, new: Json, _stack: str) -> Provisioned:
    lakeformation.update_resource(new)
    return physical_id, {}


def _deregister(physical_id: str) -> None:
    lakeformation.deregister_resource({"ResourceArn": physical_id})
