"""The Iceberg REST catalog, with the rules of S3 Tables or of Glue, whichever the request is signed for."""

import os
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote

from ministack.core.responses import get_account_id, get_region

from depot_local.aws import glue, glue_iceberg, iam, iceberg_commits
from depot_local.aws import table_store as store
from depot_local.aws.common import Json, Refusal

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
_LEVEL_SEPARATOR = "\x1f"


class Request:
    def __init__(
        self, service: str, method: str, raw_path: str, query: Mapping[str, Sequence[str]], body: Json
    ) -> None:
        self.service, self.query, self.body = service, query, body
        self.warehouse, self.namespace, self.name = query.get("warehouse", [""])[0], "", ""
        shape = unquote(raw_path).removeprefix("/iceberg/v1/")
        if shape.endswith("/transactions/commit") and len(body["table-changes"]) == 1:
            # DuckDB sends even a commit to one table this way.
            self.body = body["table-changes"][0]
            table = self.body["identifier"]
            shape = shape.replace("/transactions/commit", f"/namespaces/{table['namespace'][0]}/tables/{table['name']}")
        if parts := re.fullmatch(r"(.+?)/namespaces(?:/([^/]+)(/tables)?(?:/([^/]+))?)?", shape):
            self.warehouse, self.namespace, tables, self.name = parts.groups("")
            shape = "namespaces" + "/*" * bool(self.namespace) + tables + "/*" * bool(self.name)
            self.name = self.name or body.get("name", "")
        elif shape.endswith("/tables/rename"):
            self.warehouse, shape = shape.removesuffix("/tables/rename"), "tables/rename"
            self.namespace, self.name = body["source"]["namespace"][0], body["source"]["name"]
        self.operation, self._actions, self._glue_action = _ROUTES.get((method, shape), (f"{method} {shape}", [], ""))

    def answer(self) -> Json | None:
        if not self._actions:
            raise Refusal("UnknownOperationException", f"Not supported: {self.operation}", 404)
        if self.operation == "LoadTable" and _LEVEL_SEPARATOR in self.namespace:
            # Spark takes orders.snapshots for a table in a nested namespace first. Only this answer makes it go on to
            # the metadata table. No namespace here is nested, so the answer tells the caller nothing.
            raise Refusal("NotFoundException", "The specified table does not exist.", 404)
        method = re.sub(r"(?<!^)(?=[A-Z])", "_", self.operation).lower()
        self._purge = self.query.get("purgeRequested", [""])[0].lower() == "true"
        if self.service == "glue" and self.warehouse.removeprefix("catalogs/") in ("", ":", get_account_id()):
            own = glue_iceberg.Request(self.namespace, self.name, self.body, purge=self._purge)
            return own.answer(method, self._glue_action)
        self.bucket = glue.bucket_arn(self.warehouse) if self.service == "glue" else self.warehouse
        self.address = self.bucket, self.namespace, self.name
        self._require(self._actions, self._glue_action)
        answer: Json | None = getattr(self, method)()
        return answer

    def _require(self, actions: Sequence[str], glue_action: str) -> None:
        if self.service == "glue" and glue.require(glue_action, *self.address):
            return
        for action in actions:
            store.require(action, *self.address)
            key = store.key(*self.address)
            if key and action in _KEY_ACTIONS:
                iam.require(_KEY_ACTIONS[action], key, context={"kms:ViaService": f"s3.{get_region()}.amazonaws.com"})

    def get_config(self) -> Json:
        store.bucket(self.bucket)
        return {"defaults": {"prefix": quote(self.warehouse, safe="")}, "overrides": {}}

    def list_namespaces(self) -> Json:
        names = store.bucket(self.bucket)["_namespaces"]
        return {"namespaces": [[name] for name in names if self.service != "glue" or glue.shows(self.bucket, name)]}

    def create_namespace(self) -> Json:
        store.create_namespace(self.bucket, ".".join(self.body["namespace"]))
        return {"namespace": self.body["namespace"], "properties": {}}

    def load_namespace(self) -> Json:
        return {"namespace": store.namespace(self.bucket, self.namespace)["namespace"], "properties": {}}

    def namespace_exists(self) -> None:
        store.namespace(self.bucket, self.namespace)

    def drop_namespace(self) -> None:
        store.delete_namespace(self.bucket, self.namespace)

    def list_tables(self) -> Json:
        names = store.namespace(self.bucket, self.namespace)["_tables"]
        return {"identifiers": [{"namespace": [self.namespace], "name": name} for name in names]}

    def create_table(self) -> Json:
        if self.body.get("stage-create"):
            raise store.bad_request("Stage-create is currently not supported.")
        table = store.create_table(*self.address)
        store.commit(table, iceberg_commits.first_metadata(table, self.body))
        return self.load_table()

    def load_table(self) -> Json:
        table = store.table(*self.address)
        metadata = store.metadata(table)
        return {"metadata-location": table["metadataLocation"], "metadata": metadata, "config": self._file_access()}

    def table_exists(self) -> None:
        store.table(*self.address)

    def update_table(self) -> Json:
        table = store.table(*self.address)
        store.commit(table, iceberg_commits.next_metadata(store.metadata(table), self.body))
        return self.load_table()

    def drop_table(self) -> None:
        if self.service != "glue" and not self._purge:
            raise store.bad_request("DropTable is supported only with purge enabled.")
        store.delete_table(*self.address)

    def rename_table(self) -> None:
        if self.service == "glue":
            raise store.bad_request("RenameTable is not supported.")
        destination = self.body["destination"]
        store.require("RenameTable", self.bucket, destination["namespace"][0], destination["name"])
        store.rename_table(*self.address, destination["namespace"][0], destination["name"])

    def _file_access(self) -> dict[str, str]:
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


def error_body(refusal: Refusal) -> Json:
    kind = refusal.code
    if kind == "NotFoundException":
        kind = "NoSuchTableException" if "table" in str(refusal) else "NoSuchNamespaceException"
    elif kind == "ConflictException":
        kind = "AlreadyExistsException"
    return {"error": {"message": str(refusal), "type": kind, "code": refusal.status}}
