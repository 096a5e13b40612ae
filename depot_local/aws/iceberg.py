"""The Iceberg REST catalog, with the rules of S3 Tables or of Glue, whichever the request is signed for."""

import os
import re
import time
from urllib.parse import quote, unquote

from ministack.core.responses import get_account_id, get_region
from ministack.services import s3tables as upstream

from depot_local.aws import glue, iam
from depot_local.aws import table_store as store
from depot_local.aws.common import Refusal

READ_ONLY_KEY = "ASIAVENDEDREADONLY00"

# (method, path with its names blanked): the operation, its s3tables actions and its Glue action.
_ROUTES = {
    ("GET", "config"): ("GetConfig", ["GetTableBucket"], "GetCatalog"),
    ("GET", "namespaces"): ("ListNamespaces", ["ListNamespaces"], "GetDatabases"),
    ("POST", "namespaces"): ("CreateNamespace", ["CreateNamespace"], "CreateDatabase"),
    ("GET", "namespaces/*"): ("LoadNamespace", ["GetNamespace"], "GetDatabase"),
    ("HEAD", "namespaces/*"): ("NamespaceExists", ["GetNamespace"], "GetDatabase"),
    ("DELETE", "namespaces/*"): ("DropNamespace", ["DeleteNamespace"], "DeleteDatabase"),
    ("GET", "namespaces/*/tables"): ("ListTables", ["ListTables"], "GetTables"),
    ("POST", "namespaces/*/tables"): ("CreateTable", ["CreateTable", "PutTableData"], "CreateTable"),
    ("GET", "namespaces/*/tables/*"): ("LoadTable", ["GetTableMetadataLocation", "GetTableData"], "GetTable"),
    ("HEAD", "namespaces/*/tables/*"): ("TableExists", ["GetTable"], "GetTable"),
    ("POST", "namespaces/*/tables/*"): (
        "UpdateTable",
        ["UpdateTableMetadataLocation", "PutTableData", "GetTableData"],
        "UpdateTable",
    ),
    ("DELETE", "namespaces/*/tables/*"): ("DropTable", ["DeleteTable"], "DeleteTable"),
    ("POST", "tables/rename"): ("RenameTable", ["RenameTable"], "UpdateTable"),
}
_KEY_ACTIONS = {"GetTableData": "kms:Decrypt", "PutTableData": "kms:GenerateDataKey"}


class Request:
    def __init__(self, service, method, raw_path, query, body):
        self.service, self.query, self.body = service, query, body
        self.warehouse, self.namespace, self.name = query.get("warehouse", [""])[0], None, None
        shape = unquote(raw_path).removeprefix("/iceberg/v1/")
        if shape.endswith("/transactions/commit") and len(body["table-changes"]) == 1:
            # DuckDB sends even a commit to one table this way.
            self.body = body["table-changes"][0]
            table = self.body["identifier"]
            shape = shape.replace("/transactions/commit", f"/namespaces/{table['namespace'][0]}/tables/{table['name']}")
        if parts := re.fullmatch(r"(.+?)/namespaces(?:/([^/]+)(/tables)?(?:/([^/]+))?)?", shape):
            self.warehouse, self.namespace, tables, self.name = parts.groups()
            shape = "namespaces" + "/*" * bool(self.namespace) + (tables or "") + "/*" * bool(self.name)
            self.name = self.name or body.get("name")
        elif shape.endswith("/tables/rename"):
            self.warehouse, shape = shape.removesuffix("/tables/rename"), "tables/rename"
            self.namespace, self.name = body["source"]["namespace"][0], body["source"]["name"]
        self.operation, self._actions, self._glue_action = _ROUTES.get((method, shape), (f"{method} {shape}", [], ""))

    def answer(self):
        if not self._actions:
            raise Refusal("UnknownOperationException", f"Not supported: {self.operation}", 404)
        self.bucket = glue.bucket_arn(self.warehouse) if self.service == "glue" else self.warehouse
        self.address = self.bucket, self.namespace, self.name
        self._require(self._actions, self._glue_action)
        return getattr(self, re.sub(r"(?<!^)(?=[A-Z])", "_", self.operation).lower())()

    def _require(self, actions, glue_action):
        if self.service == "glue" and glue.require(glue_action, *self.address):
            return
        for action in actions:
            store.require(action, *self.address)
            key = store.key(*self.address)
            if key and action in _KEY_ACTIONS:
                iam.require(_KEY_ACTIONS[action], key, context={"kms:ViaService": f"s3.{get_region()}.amazonaws.com"})

    def get_config(self):
        store.bucket(self.bucket)
        return {"defaults": {"prefix": quote(self.warehouse, safe="")}, "overrides": {}}

    def list_namespaces(self):
        names = store.bucket(self.bucket)["_namespaces"]
        return {"namespaces": [[name] for name in names if self.service != "glue" or glue.shows(self.bucket, name)]}

    def create_namespace(self):
        store.create_namespace(self.bucket, ".".join(self.body["namespace"]))
        return {"namespace": self.body["namespace"], "properties": {}}

    def load_namespace(self):
        return {"namespace": store.namespace(self.bucket, self.namespace)["namespace"], "properties": {}}

    def namespace_exists(self):
        store.namespace(self.bucket, self.namespace)

    def drop_namespace(self):
        store.delete_namespace(self.bucket, self.namespace)

    def list_tables(self):
        names = store.namespace(self.bucket, self.namespace)["_tables"]
        return {"identifiers": [{"namespace": [self.namespace], "name": name} for name in names]}

    def create_table(self):
        if self.body.get("stage-create"):
            raise store.bad_request("Stage-create is currently not supported.")
        table = store.create_table(*self.address)
        store.commit(table, first_metadata(table, self.body))
        return self.load_table()

    def load_table(self):
        table = store.table(*self.address)
        metadata = store.metadata(table)
        return {"metadata-location": table["metadataLocation"], "metadata": metadata, "config": self._file_access()}

    def table_exists(self):
        store.table(*self.address)

    def update_table(self):
        table = store.table(*self.address)
        metadata = store.metadata(table)
        try:
            upstream._check_iceberg_requirements(metadata, self.body.get("requirements"))
            upstream._apply_iceberg_updates(metadata, self.body["updates"])
        except upstream.IcebergCommitFailed as conflict:
            raise Refusal("CommitFailedException", str(conflict), 409) from None
        except ValueError as problem:
            raise store.bad_request(str(problem)) from None
        store.commit(table, _reconciled(metadata, self.body["updates"]))
        return self.load_table()

    def drop_table(self):
        if self.service != "glue" and self.query.get("purgeRequested", [""])[0].lower() != "true":
            raise store.bad_request("DropTable is supported only with purge enabled.")
        store.delete_table(*self.address)

    def rename_table(self):
        if self.service == "glue":
            raise store.bad_request("RenameTable is not supported.")
        destination = self.body["destination"]
        store.require("RenameTable", self.bucket, destination["namespace"][0], destination["name"])
        store.rename_table(*self.address, destination["namespace"][0], destination["name"])

    def _file_access(self):
        key = "ASIAVENDEDREADWRITE0"
        try:
            self._require(["PutTableData"], "UpdateTable")
        except Refusal:
            key = READ_ONLY_KEY
        credentials = iam.open_session(f"arn:aws:iam::{get_account_id()}:root", key)
        return {
            "s3.endpoint": os.environ["AWS_ENDPOINT_URL"],
            "s3.access-key-id": key,
            "s3.secret-access-key": credentials["aws_secret_access_key"],
            "s3.session-token": credentials["aws_session_token"],
            "s3.path-style-access": "true",
            "s3.region": get_region(),
            "client.region": get_region(),
        }


def error_body(refusal):
    kind = refusal.code
    if kind == "NotFoundException":
        kind = "NoSuchTableException" if "table" in str(refusal) else "NoSuchNamespaceException"
    elif kind == "ConflictException":
        kind = "AlreadyExistsException"
    return {"error": {"message": str(refusal), "type": kind, "code": refusal.status}}


def first_metadata(table, request):
    metadata = upstream._initial_iceberg_metadata(table["name"], [], table["warehouseLocation"])
    properties = dict(request.get("properties") or {})
    metadata["format-version"] = int(properties.pop("format-version", 2))
    metadata["properties"] = properties
    metadata["schemas"] = [{**request["schema"], "schema-id": 0}]
    if spec := request.get("partition-spec"):
        metadata["partition-specs"] = [{**spec, "spec-id": 0}]
    if (order := request.get("write-order")) and order["fields"]:
        metadata["sort-orders"], metadata["default-sort-order-id"] = [order], order["order-id"]
    return _reconciled(metadata, [])


def _field_ids(node):
    if isinstance(node, list):
        return [number for each in node for number in _field_ids(each)]
    if isinstance(node, dict):
        own = [node[key] for key in ("id", "element-id", "key-id", "value-id") if key in node]
        return own + _field_ids([node.get(key) for key in ("fields", "type", "element", "key", "value")])
    return []


def _reconciled(metadata, updates):
    """Mends what ministack's commit leaves stale: left alone, ids are reused and columns return each other's values."""
    partition_ids = [field["field-id"] for spec in metadata["partition-specs"] for field in spec["fields"]]
    metadata["last-column-id"] = max([metadata["last-column-id"], *_field_ids(metadata["schemas"])])
    metadata["last-partition-id"] = max([metadata["last-partition-id"], *partition_ids])
    metadata["last-updated-ms"] = int(time.time() * 1000)
    for update in updates:
        if update["action"] == "remove-snapshot-ref":
            metadata["refs"].pop(update["ref-name"], None)
        elif update["action"] == "remove-snapshots":
            gone = update["snapshot-ids"]
            metadata["snapshots"] = [each for each in metadata["snapshots"] if each["snapshot-id"] not in gone]
            metadata["snapshot-log"] = [each for each in metadata["snapshot-log"] if each["snapshot-id"] not in gone]
        elif update["action"] == "set-snapshot-ref" and update["ref-name"] == "main":
            entry = {"snapshot-id": update["snapshot-id"], "timestamp-ms": metadata["last-updated-ms"]}
            metadata["snapshot-log"].append(entry)
        elif update["action"] == "add-snapshot":
            metadata["next-row-id"] += update["snapshot"].get("added-rows") or 0
    metadata["current-snapshot-id"] = metadata["refs"].get("main", {}).get("snapshot-id", -1)
    return metadata
