"""Table buckets, namespaces and tables, with the rules that hold whichever endpoint is asked."""

import json
import re
import time
import uuid

from ministack.core.responses import AccountRegionScopedDict, get_account_id, get_region, now_iso
from ministack.services import s3

from depot_local.aws import iam
from depot_local.aws.common import Refusal, arn, clock

buckets = AccountRegionScopedDict()
_deleted_at = AccountRegionScopedDict()
_NAME_BLOCKED_SECONDS = 600

_BUCKET_NAME = re.compile(
    r"(?!xn--|sthree-|amzn-s3-demo-|aws)(?!.*(-s3alias|--ol-s3|--x-s3|--table-s3)$)[a-z0-9][a-z0-9-]{1,61}[a-z0-9]"
)
_NAME = re.compile(r"[a-z0-9][a-z0-9_]{0,254}")
_TAG = re.compile(r"[\w .:/=+@-]*")


def bad_request(message):
    return Refusal("BadRequestException", message)


def _found(record, kind):
    if record is None:
        raise Refusal("NotFoundException", f"The specified {kind} does not exist.", 404)
    return record


def _check_free(name, taken, kind):
    if name in taken:
        raise Refusal("ConflictException", f"A {kind} with an identical name already exists: {name}", 409)


def _created():
    return {"createdAt": now_iso(), "createdBy": get_account_id(), "ownerAccountId": get_account_id()}


def bucket(bucket_arn):
    parts = re.fullmatch(r"arn:aws:s3tables:([\w-]+):(\d{12}):bucket/[a-z0-9_-]{3,63}", bucket_arn)
    if not parts or parts[1] != get_region():
        raise bad_request("The specified table bucket ARN is not valid.")
    if parts[2] != get_account_id():
        raise Refusal("ForbiddenException", "Access Denied", 403)
    return _found(buckets.get(bucket_arn), "bucket")


def namespace(bucket_arn, name):
    return _found(bucket(bucket_arn)["_namespaces"].get(name), "namespace")


def table(bucket_arn, namespace_name, name):
    return _found(namespace(bucket_arn, namespace_name)["_tables"].get(name), "table")


def key(bucket_arn, namespace_name, name):
    """A table keeps the KMS key that it was made with. A new one gets the bucket's."""
    holder = bucket(bucket_arn)
    holder = holder["_namespaces"].get(namespace_name, {}).get("_tables", {}).get(name, holder)
    return (holder["_encryption"] or {}).get("kmsKeyArn")


def tables(bucket_arn):
    return [each for space in bucket(bucket_arn)["_namespaces"].values() for each in space["_tables"].values()]


def by_arn(resource):
    bucket_arn, is_table, _ = resource.partition("/table/")
    if not is_table:
        return bucket(bucket_arn)
    return _found(next((each for each in tables(bucket_arn) if each["tableARN"] == resource), None), "table")


def create_bucket(name, tags, encryption):
    if not _BUCKET_NAME.fullmatch(name):
        raise bad_request("The specified bucket name isn't valid.")
    bucket_arn = arn("s3tables", f"bucket/{name}")
    _check_free(bucket_arn, buckets, "table bucket")
    if bucket_arn in _deleted_at and clock.now() < _deleted_at[bucket_arn] + _NAME_BLOCKED_SECONDS:
        raise Refusal("ConflictException", "The bucket is in a transitional state because of a previous deletion.", 409)
    record = {"arn": bucket_arn, "name": name, "type": "customer", "tableBucketId": str(uuid.uuid4()), **_created()}
    buckets[bucket_arn] = {**record, "_namespaces": {}, "_tags": checked_tags(tags), "_encryption": encryption}
    return bucket_arn


def delete_bucket(bucket_arn):
    if bucket(bucket_arn)["_namespaces"]:
        raise bad_request("The bucket that you tried to delete is not empty.")
    del buckets[bucket_arn]
    _deleted_at[bucket_arn] = clock.now()


def create_namespace(bucket_arn, name):
    spaces = bucket(bucket_arn)["_namespaces"]
    if not _NAME.fullmatch(name) or name.startswith("aws"):
        raise bad_request("The specified namespace name isn't valid.")
    _check_free(name, spaces, "namespace")
    spaces[name] = {"namespace": [name], "namespaceId": str(uuid.uuid4()), **_created(), "_tables": {}}


def delete_namespace(bucket_arn, name):
    if namespace(bucket_arn, name)["_tables"]:
        raise bad_request("The namespace that you tried to delete is not empty.")
    del bucket(bucket_arn)["_namespaces"][name]


def _place_for_table(bucket_arn, namespace_name, name):
    siblings = namespace(bucket_arn, namespace_name)["_tables"]
    if not _NAME.fullmatch(name):
        raise bad_request("The specified table name isn't valid.")
    _check_free(name, siblings, "table")
    return siblings


def create_table(bucket_arn, namespace_name, name, tags=None, encryption=None):
    siblings, table_id = _place_for_table(bucket_arn, namespace_name, name), str(uuid.uuid4())
    siblings[name] = {
        "name": name,
        "type": "customer",
        "format": "ICEBERG",
        "namespace": [namespace_name],
        "tableARN": f"{bucket_arn}/table/{table_id}",
        "warehouseLocation": f"s3://{table_id}--table-s3",
        "versionToken": uuid.uuid4().hex[:20],
        **_created(),
        "modifiedAt": now_iso(),
        "modifiedBy": get_account_id(),
        "_tags": checked_tags(tags),
        "_maintenance": {},
        "_encryption": encryption or bucket(bucket_arn)["_encryption"],
    }
    s3._buckets[_warehouse(siblings[name])] = {"created": now_iso(), "objects": {}, "region": get_region()}
    return siblings[name]


def rename_table(bucket_arn, namespace_name, name, new_namespace, new_name):
    record = table(bucket_arn, namespace_name, name)
    _place_for_table(bucket_arn, new_namespace, new_name)[new_name] = record
    del namespace(bucket_arn, namespace_name)["_tables"][name]
    record.update(name=new_name, namespace=[new_namespace])
    touch(record)


def delete_table(bucket_arn, namespace_name, name):
    s3._buckets.pop(_warehouse(table(bucket_arn, namespace_name, name)))
    del namespace(bucket_arn, namespace_name)["_tables"][name]


def _warehouse(record):
    return record["warehouseLocation"].removeprefix("s3://")


def touch(record):
    if "modifiedAt" in record:
        time.sleep(0.001)  # The clock shows milliseconds, and two changes must not share one.
        record["modifiedAt"] = now_iso()


def metadata(record):
    location = _found(record.get("metadataLocation"), "table's metadata")
    return json.loads(s3._get_object_data(*location.removeprefix("s3://").split("/", 1)))


def point_at(record, location):
    record.update(metadataLocation=location, versionToken=uuid.uuid4().hex[:20])
    touch(record)


def commit(record, new_metadata):
    key = f"metadata/{uuid.uuid4()}.metadata.json"
    s3._put_object(_warehouse(record), key, json.dumps(new_metadata).encode(), {})
    point_at(record, f"{record['warehouseLocation']}/{key}")


def checked_tags(tags):
    tags = dict(tags or {})
    for key, value in tags.items():
        too_long = len(key) > 128 or len(value) > 256
        if not key or too_long or key.lower().startswith("aws:") or not _TAG.fullmatch(key + value):
            raise bad_request(f"The specified tag isn't valid: {key}={value}")
    if len(tags) > 50:
        raise bad_request("A resource can have at most 50 tags.")
    return tags


_ON_BUCKET = {"CreateNamespace", "ListNamespaces", "GetNamespace", "DeleteNamespace", "ListTables", "CreateTable"}
_WITHOUT_NAMESPACE_KEY = {"CreateNamespace", "ListNamespaces"}


def require(action, bucket_arn, namespace_name=None, name=None):
    """Checks an s3tables action against the resource and the condition keys that IAM has for it."""
    context, resource = {}, bucket_arn
    if namespace_name and action not in _WITHOUT_NAMESPACE_KEY:
        context["s3tables:namespace"] = namespace_name
    if name:
        context["s3tables:tableName"] = name
    if name and action not in _ON_BUCKET:
        try:
            record = table(bucket_arn, namespace_name, name)
        except Refusal:
            record = {"tableARN": f"{bucket_arn}/table/*", "_tags": {}}
        resource = record["tableARN"]
        context |= {f"aws:ResourceTag/{key}": value for key, value in record["_tags"].items()}
    iam.require(f"s3tables:{action}", resource, context=context)
