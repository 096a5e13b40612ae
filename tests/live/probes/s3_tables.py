"""What S3 Tables and its Iceberg endpoint accept."""

import json
import uuid
from datetime import date, timedelta
from functools import partial

from botocore.exceptions import ClientError
from pyiceberg.types import LongType, NestedField, StringType, StructType

from depot_core.ownership.recovery import BLOCKED_SECONDS
from depot_core.stored.properties import Access
from depot_core.tags import DATASET_ID
from tests.live.aws import EMAIL
from tests.live.probe import NotTried, expect, must_work, probe, refusal


@probe
def format_3_types(lab):
    space, refused = lab.aws.namespace(), {}
    for kind in ("timestamp_ns", "timestamptz_ns", "unknown", "geometry", "geography"):
        schema = {"type": "struct", "fields": [{"id": 1, "name": "c", "required": False, "type": kind}]}
        table = {"name": kind, "schema": schema, "properties": {"format-version": "3"}}
        response = space.bucket.rest("POST", f"namespaces/{space.name}/tables", table)
        if not response.ok:
            refused[kind] = response.text
    expect(not refused, f"refused: {refused}")
    return "a table was created with each of the five types"


@probe
def required_in_new_struct(lab):
    space = lab.aws.namespace(t=[1])
    struct = StructType(NestedField(10, "zip", LongType(), required=True), NestedField(11, "city", StringType()))
    with must_work(), space.load("t").update_schema() as change:
        change.add_column("address", struct)
    expect(space.load("t").schema().find_field("address.zip").required, "the field came back as optional")
    return "the struct was added to a table with rows, and its field stayed required"


@probe
def dropped_column_returns(lab):
    space = lab.aws.namespace(t=[1])
    table = space.load("t")
    old = table.schema().model_dump(mode="json")
    with table.update_schema() as change:
        change.delete_column("email")
        change.add_column("note", StringType())
    # The added column stays, as in a rollback, so this is a schema that the table has never had.
    fields = [*old["fields"], table.schema().find_field("note").model_dump(mode="json")]
    updates = [
        {"action": "add-schema", "schema": {**old, "schema-id": table.schema().schema_id + 1, "fields": fields}},
        {"action": "set-current-schema", "schema-id": -1},
    ]
    response = space.bucket.rest("POST", f"namespaces/{space.name}/tables/t", {"requirements": [], "updates": updates})
    expect(response.ok, f"refused: {response.text}")
    found = space.load("t").scan().to_arrow().to_pylist()
    expect(found == [{"id": 1, "email": EMAIL, "note": None}], f"the table reads as {found}")
    return "the column came back with its value"


@probe
def large_metadata(lab):
    space = lab.aws.namespace(t=[1])
    table, at = space.load("t"), {**space.address, "name": "t"}
    with table.io.new_input(table.metadata_location).open() as file:
        metadata = json.loads(file.read())
    metadata["properties"] = metadata.get("properties", {}) | {f"filler{n}": "x" * 1000 for n in range(6000)}
    location = f"{table.location()}/metadata/00009-{uuid.uuid4()}.metadata.json"
    with table.io.new_output(location).create() as file:
        file.write(json.dumps(metadata).encode())
    token = space.bucket.api.get_table(**at)["versionToken"]
    with must_work():
        space.bucket.api.update_table_metadata_location(**at, versionToken=token, metadataLocation=location)
        with space.load("t").update_schema() as change:
            change.add_column("note", StringType())
    return "a table with 6 MB of metadata was loaded, and took a new column"


@probe
def no_schema_is_404(lab):
    space = lab.aws.namespace()
    space.bucket.api.create_table(**space.address, name="bare", format="ICEBERG")
    response = space.bucket.rest("GET", f"namespaces/{space.name}/tables/bare")
    expect(response.status_code == 404, f"the answer was {response.status_code}: {response.text}")
    return "the answer was 404"


@probe
def move_needs_both(lab):
    source, target = lab.aws.namespace(t=[]), lab.aws.namespace()
    rights = source.bucket.rights.to_use([source.dataset, target.dataset], Access.DROP)
    client = lab.aws.client("s3tables", lab.aws.role("mover", rights))
    lab.patiently(lambda: client.get_table(**source.address, name="t"))
    with must_work():
        lab.patiently(lambda: client.rename_table(**source.address, name="t", newNamespaceName=target.name), 30)
    expect(target.tables() == ["t"], "the table is not in the other namespace")
    return "a role that was confined to the two namespaces moved the table"


def _attempts(lab, role, space, name):
    """Each way to reach a table, and whether the role may take it. The files are asked for directly."""
    table, s3 = space.load(name), lab.aws.client("s3", role)
    (task,) = table.scan().plan_files()
    bucket, key = task.file.file_path.removeprefix("s3://").split("/", 1)
    path, rest = f"namespaces/{space.name}/tables/{name}", partial(space.bucket.rest, role=role)
    commit = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"probe": "yes"}}]}
    return {
        "load": rest("GET", path).ok,
        "read a file": not refusal(lambda: s3.get_object(Bucket=bucket, Key=key)["Body"].read()),
        "commit": rest("POST", path, commit).ok,
        "write a file": not refusal(lambda: s3.put_object(Bucket=bucket, Key=f"{key}.copy.parquet", Body=b"PAR1")),
    }


@probe
def table_name_confines(lab):
    space = lab.aws.namespace(t=[1], other=[1])
    rights = space.bucket.rights
    for access, wanted in ((Access.READ, 2), (Access.WRITE, 4)):
        statements = [rights.to_open(), *rights.to_use_tables(space.dataset, {"t": None}, access)]
        role = lab.aws.role("one-table", statements)
        lab.until(lambda role=role: _attempts(lab, role, space, "t")["load"], 120)
        own, other = (_attempts(lab, role, space, name) for name in ("t", "other"))
        expect(list(own.values()) == [True] * wanted + [False] * (4 - wanted), f"with {access}, its table gave {own}")
        expect(not any(other.values()), f"with {access}, another table gave {other}")
    return "a reader could load and read its table, a writer also commit and write, and neither reach another table"


@probe
def bucket_name_frees(lab):
    bucket = lab.aws.table_bucket(lab.name("twice"))
    bucket.api.create_table_bucket(name=bucket.name)
    bucket.remove()
    lab.let_pass(BLOCKED_SECONDS)
    with must_work():
        bucket.api.create_table_bucket(name=bucket.name)
    return f"the name was free after {BLOCKED_SECONDS} seconds"


@probe
def tag_letters(lab):
    space, tags = lab.aws.namespace(t=[]), {"équipe": "größe 数据"}
    api = space.bucket.api
    arn = api.get_table(**space.address, name="t")["tableARN"]
    with must_work():
        api.tag_resource(resourceArn=arn, tags=tags)
    found = api.list_tags_for_resource(resourceArn=arn)["tags"]
    expect(found == tags, f"the tag came back as {found}")
    return "the tag came back unchanged"


@probe
def tags_reach_charges(lab):
    """A tag takes days to reach a bill, so this reads the bill of datasets that were in the account before."""
    lab.needs_real_accounts("billing")
    today = date.today()
    try:
        answer = lab.aws.client("ce").get_cost_and_usage(
            TimePeriod={"Start": str(today - timedelta(days=30)), "End": str(today)},
            Granularity="MONTHLY",
            Metrics=["UsageQuantity"],
            Filter={"Not": {"Tags": {"Key": DATASET_ID, "MatchOptions": ["ABSENT"]}}},
            GroupBy=[{"Type": "DIMENSION", "Key": "USAGE_TYPE"}],
        )
    except ClientError as error:
        raise NotTried(f"Cost Explorer cannot be read: {error}") from error
    usage = {group["Keys"][0] for month in answer["ResultsByTime"] for group in month["Groups"]}
    tagged = sorted({each.partition("Tables-")[2] for each in usage} - {""})
    if not any("TimedStorage" in each for each in tagged):
        raise NotTried(f"it needs a dataset that has been in use for some days, with the cost tag {DATASET_ID} active")
    seen = f"the tag is on {', '.join(tagged)}"
    expect(any("Requests" in each for each in tagged), seen)
    if not any("Compacted" in each or "ProcessedBytes" in each for each in tagged):
        raise NotTried(f"{seen}. Either no table was compacted, or that charge lacks the tag")
    return seen
