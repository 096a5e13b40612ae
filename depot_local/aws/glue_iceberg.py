"""Glue's Iceberg endpoint over its own catalog. It reads and writes metadata files with the caller's rights."""

import json
import re
import uuid

from ministack.core.responses import get_account_id, get_region
from ministack.services import s3

from depot_local.aws import glue_databases as store
from depot_local.aws import iam, iceberg_commits, lakeformation
from depot_local.aws.common import Json, Refusal


class Request:
    """`iceberg.Request` has read the address and the body."""

    def __init__(self, namespace: str, name: str, body: Json, *, purge: bool) -> None:
        self._namespace, self._name, self._body, self._purge = namespace, name, body, purge

    def answer(self, method: str, action: str) -> Json | None:
        store.require(action, self._namespace or "".join(self._body.get("namespace", ())), self._name)
        try:
            answer: Json | None = getattr(self, method)()
        except Refusal as refusal:
            # `iceberg.error_body` gives these the names that Iceberg's clients know.
            codes = {
                "EntityNotFoundException": ("NotFoundException", 404),
                "AlreadyExistsException": ("ConflictException", 409),
            }
            code, status = codes.get(refusal.code, (refusal.code, refusal.status))
            raise Refusal(code, str(refusal), status) from None
        return answer

    def get_config(self) -> Json:
        return {"defaults": {"prefix": f"catalogs/{get_account_id()}"}, "overrides": {}}

    def list_namespaces(self) -> Json:
        return {"namespaces": [[each["Name"]] for each in store.get_databases({})["DatabaseList"]]}

    def create_namespace(self) -> Json:
        (name,), location = self._body["namespace"], self._body.get("properties", {}).get("location")
        store.create_database({"DatabaseInput": {"Name": name, **({"LocationUri": location} if location else {})}})
        return {"namespace": [name], "properties": {}}

    def load_namespace(self) -> Json:
        location = store.database(self._namespace).get("LocationUri")
        return {"namespace": [self._namespace], "properties": {"location": location} if location else {}}

    def namespace_exists(self) -> None:
        store.database(self._namespace)

    def drop_namespace(self) -> None:
        if store.database(self._namespace)["_tables"]:
            raise Refusal("NamespaceNotEmptyException", "The namespace is not empty.", 409)
        store.delete_database({"Name": self._namespace})

    def list_tables(self) -> Json:
        """Also those that are not Iceberg."""
        names = store.database(self._namespace)["_tables"]
        return {"identifiers": [{"namespace": [self._namespace], "name": name} for name in names]}

    def create_table(self) -> Json:
        location = (self._body.get("location") or "").rstrip("/")
        if self._body.get("stage-create"):
            raise store.invalid("Stage-create is currently not supported.")
        if not location.startswith("s3://"):
            raise store.invalid("Location information cannot be null while creating an iceberg table")
        if self._name in store.database(self._namespace)["_tables"]:
            raise Refusal("AlreadyExistsException", "Table already exists.")
        metadata = iceberg_commits.first_metadata({"name": self._name, "warehouseLocation": location}, self._body)
        store.create_table(self._written(metadata, {}))
        return self.load_table()

    def load_table(self) -> Json:
        file = self._entry()["Parameters"]["metadata_location"]
        bucket, key = _require_file("s3:GetObject", "kms:Decrypt", file)
        if (content := s3._get_object_data(bucket, key)) is None:
            raise store.invalid(f"The metadata file {file} does not exist.")
        return {"metadata-location": file, "metadata": json.loads(content), "config": {}}

    def table_exists(self) -> None:
        self._entry()

    def update_table(self) -> Json:
        metadata = iceberg_commits.next_metadata(self.load_table()["metadata"], self._body)
        store.update_table(self._written(metadata, self._entry()["Parameters"]))
        return self.load_table()

    def drop_table(self) -> None:
        if self._purge:
            raise store.invalid("PurgeRequested cannot be true for Glue iceberg tables.")
        store.delete_table({"DatabaseName": self._namespace, "Name": self._entry()["Name"]})

    def rename_table(self) -> None:
        raise store.invalid("RenameTable is not supported.")

    def _entry(self) -> Json:
        found = store.table(self._namespace, self._name)
        if found.get("Parameters", {}).get("table_type", "").upper() != "ICEBERG":
            raise store.invalid("Input table is not an iceberg table.")
        return found

    def _written(self, metadata: Json, parameters: Json) -> Json:
        """Stores the metadata, and returns the request that points the table at it."""
        file = f"{metadata['location']}/metadata/{uuid.uuid4()}.metadata.json"
        bucket, key = _require_file("s3:PutObject", "kms:GenerateDataKey", file)
        if bucket not in s3._buckets:
            raise store.invalid(f"The bucket {bucket} does not exist.")
        s3._put_object(bucket, key, json.dumps(metadata).encode(), {})
        entry = {
            "Name": self._name,
            "TableType": "EXTERNAL_TABLE",
            "StorageDescriptor": {"Location": metadata["location"]},
            "Parameters": parameters | {"table_type": "ICEBERG", "metadata_location": file},
        }
        return {"DatabaseName": self._namespace, "TableInput": entry}


def _require_file(action: str, on_key: str, file: str) -> tuple[str, str]:
    bucket, _, key = file.removeprefix("s3://").partition("/")
    registration = lakeformation.registration_of_file(f"arn:aws:s3:::{bucket}/{key}")
    if registration and not (registration["HybridAccessEnabled"] or iam.is_root()):
        raise Refusal("AccessDeniedException", f"Insufficient Lake Formation permission(s) on {file}", 403)
    iam.require(action, f"arn:aws:s3:::{bucket}/{key}")
    encryption = s3._bucket_encryption.get(bucket) or b""
    if found := re.search(
        r"<KMSMasterKeyID>(.*?)<", encryption if isinstance(encryption, str) else encryption.decode()
    ):
        context = {
            "kms:ViaService": f"s3.{get_region()}.amazonaws.com",
            "kms:EncryptionContext:aws:s3:arn": f"arn:aws:s3:::{bucket}",
        }
        iam.require(on_key, found[1], context=context)
    return bucket, key
