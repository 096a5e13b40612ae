"""The adapter on the rig. PyIceberg and DuckDB write the rows, and both read them back."""

import json
import socket
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from uuid import UUID

import duckdb
import pyarrow
import pyarrow.parquet
import pytest
import requests
from pyiceberg.types import LongType
from requests.adapters import HTTPAdapter

from depot_adapters import aws, waiting
from depot_adapters.catalogs import iceberg
from depot_core.errors import DepotError
from depot_core.steps import raise_refusals
from depot_core.tables import evolution
from depot_core.tables.folders import Layout
from depot_core.tables.plan import check
from depot_core.tables.spec import TableSpec
from depot_core.tables.types import FORMAT_3_KINDS, PRIMITIVE_KINDS
from tests.duckdb_client import duckdb_on

DATASET = "0123456789ab"


def table(columns, name="t", **settings):
    return TableSpec.declare({"name": name, "columns": columns, **settings})


class Lake:
    def __init__(self, rig):
        self.rig = rig
        self.arn = rig.client("s3tables").create_table_bucket(name="lake")["arn"]
        rig.client("s3tables").create_namespace(tableBucketARN=self.arn, namespace=["ns"])
        self.catalog = iceberg.Catalog(self.arn, "ns")
        self.engine = rig.iceberg(self.arn)

    def plan(self, spec):
        """As if the deployed package declared the table just as it is."""
        deployed = self.catalog.read([spec.name]).get(spec.name)
        return evolution.plan(spec, deployed, deployed and deployed.spec)

    def apply(self, spec):
        self.catalog.apply(spec.name, lambda have: evolution.plan(spec, have, have and have.spec), DATASET)

    def check(self, *specs):
        raise_refusals(check(specs, self.catalog.read(spec.name for spec in specs), Layout()))

    def deploy(self, *specs):
        raise_refusals(refusal for spec in specs for refusal in self.plan(spec).refusals)
        for spec in specs:
            self.apply(spec)
        assert [self.plan(spec).steps for spec in specs] == [[]] * len(specs)

    def load(self, name="t"):
        return self.engine.load_table(("ns", name))

    def append(self, *rows):
        target = self.load()
        target.append(pyarrow.Table.from_pylist(list(rows), target.schema().as_arrow()))

    def sql(self, statement):
        with duckdb_on(self.rig, self.arn) as connection:
            return connection.execute(statement).to_arrow_table().to_pylist()

    def rows(self, where="id > 0"):
        """What both engines read. They must agree."""
        read = self.load().scan(row_filter=where).to_arrow().sort_by("id").to_pylist()
        read = [{key: str(value) if isinstance(value, UUID) else value for key, value in row.items()} for row in read]
        assert self.sql(f"SELECT * FROM lake.ns.t WHERE {where} ORDER BY id") == read
        return read


@pytest.fixture
def lake(rig, monkeypatch):
    monkeypatch.setattr(waiting, "attempts", lambda seconds: iter(range(4)))
    aws.client.cache_clear()
    yield Lake(rig)
    aws.client.cache_clear()


@pytest.fixture
def on_write(monkeypatch):
    """Puts a function in the way of the next POST. It gets a function that sends the request, and gives the answer."""
    send, waiting = HTTPAdapter.send, []

    def intercept(adapter, request, **options):
        action = waiting.pop(0) if waiting and request.method == "POST" else lambda forward: forward()
        return action(lambda: send(adapter, request, **options))

    monkeypatch.setattr(HTTPAdapter, "send", intercept)
    yield waiting.append
    assert waiting == []


def answer(status):
    response = requests.Response()
    response.status_code = status
    response._content = json.dumps({"error": {"message": "no", "type": "Injected", "code": status}}).encode()
    return response


VALUES = {
    "boolean": True,
    "int": -(2**31),
    "long": 2**63 - 1,
    "float": 1.5,
    "double": 0.1,
    "decimal(38,2)": Decimal("12.25"),
    "string": "é'",
    "uuid": str(UUID(int=7)),
    "fixed(2)": b"ab",
    "binary": b"\x00",
    "date": date(2024, 2, 29),
    "time": time(1, 2, 3, 4),
    "timestamp": datetime(2024, 2, 29, 1, 2, 3, 4),
    "timestamptz": datetime(2024, 2, 29, 1, 2, 3, 4, UTC),
    "list<int!>": [1, 2],
    "map<string,list<long>>": [("k", [1])],
    "struct<a:int!,b:struct<c:string>>": {"a": 1, "b": {"c": "x"}},
}


def test_every_type_of_format_2_round_trips(lake):
    assert {type_.split("(")[0] for type_ in VALUES} >= PRIMITIVE_KINDS - FORMAT_3_KINDS
    lake.deploy(table({"id": "long!"} | {f"c{n}": type_ for n, type_ in enumerate(VALUES)}))
    row = {"id": 1} | {f"c{n}": value for n, value in enumerate(VALUES.values())}

    lake.append(row | {"c7": UUID(row["c7"]).bytes})

    assert lake.rows() == [row]


def test_every_type_of_format_3_can_be_created_and_added(lake):
    columns = {"id": "long"} | {f"a_{kind}": kind for kind in sorted(FORMAT_3_KINDS)}
    lake.deploy(table({"id": "long"}))
    lake.deploy(table(columns, format_version=3), table(columns, "fresh", format_version=3))

    for name in ("t", "fresh"):
        assert {field.name: str(field.field_type) for field in lake.load(name).schema().fields} == columns


def test_duckdb_can_insert_and_delete_with_the_defaults(lake):
    lake.deploy(table({"id": "long!", "seen": "date"}, partition_by=["day(seen)"]))

    lake.sql("INSERT INTO lake.ns.t VALUES (1, DATE '2024-01-01'), (2, DATE '2024-01-01')")
    lake.sql("DELETE FROM lake.ns.t WHERE id = 1")

    assert lake.rows() == [{"id": 2, "seen": date(2024, 1, 1)}]


def test_duckdb_refuses_what_the_warnings_say_it_does(lake):
    lake.deploy(table({"id": "long"}, write_mode="copy-on-write"), table({"id": "long"}, "sorted", sort_by=["id"]))
    lake.append({"id": 1})

    with pytest.raises(duckdb.Error, match="merge-on-read"):
        lake.sql("DELETE FROM lake.ns.t")
    with pytest.raises(duckdb.Error, match="sort"):
        lake.sql("INSERT INTO lake.ns.sorted VALUES (1)")


def test_a_new_table_has_all_that_was_declared(lake):
    lake.deploy(
        table(
            {"a": "struct<b:string>", "id": "long!"},
            description="Café",
            column_descriptions={"a.b": "Bee"},
            partition_by=["truncate(2,a.b)", "id"],
            sort_by=["id desc"],
            write_mode="copy-on-write",
        )
    )

    made = lake.load()
    assert made.schema().find_field("a.b").doc == "Bee"
    assert [(f.name, made.schema().find_column_name(f.source_id)) for f in made.spec().fields] == [
        ("a_b_truncate_2", "a.b"),
        ("id", "id"),
    ]
    assert str(made.sort_order().fields[0]) == "2 DESC NULLS LAST"
    expected = {"comment": "Café", "depot.made-by": DATASET, "depot.names": "t", "write.delete.mode": "copy-on-write"}
    assert expected.items() <= made.properties.items()


COLUMNS = {
    "id": "int!",
    "price": "decimal(9,2)",
    "ratio": "float",
    "seen": "date!",
    "note": "string",
    "lines": "list<struct<sku:string!,n:int>>",
    "counts": "map<string,int>",
}
ROW = {
    "id": 1,
    "price": Decimal("1.25"),
    "ratio": 0.5,
    "seen": date(2024, 1, 1),
    "note": "n",
    "lines": [{"sku": "a", "n": 1}],
    "counts": [("k", 1)],
}
FIRST = {"partition_by": ["bucket(4,id)", "month(seen)"]}


@pytest.mark.parametrize(
    ("columns", "settings", "old_row_gains", "new_row"),
    [
        pytest.param({"more": "struct<x:int!>"}, {}, {"more": None}, {"more": {"x": 3}}, id="add a column"),
        pytest.param(
            {"lines": "list<struct<sku:string!,n:int,x:int>>"},
            {},
            {"lines": [{"sku": "a", "n": 1, "x": None}]},
            {"lines": [{"sku": "b", "n": 2, "x": 3}]},
            id="add a nested field",
        ),
        pytest.param(
            {"id": "long!", "price": "decimal(20,2)", "ratio": "double", "counts": "map<string,long>"},
            {},
            {},
            {"id": 2**40, "price": Decimal(10**15), "ratio": 0.1, "counts": [("k", 2**40)]},
            id="widen",
        ),
        pytest.param(
            {"seen": "date", "lines": "list<struct<sku:string,n:int>>"},
            {},
            {},
            {"seen": None, "lines": [{"sku": None, "n": 2}]},
            id="relax",
        ),
        pytest.param({}, {"partition_by": ["bucket(8,id)", "day(seen)", "note"]}, {}, {}, id="repartition"),
        pytest.param({}, {"partition_by": []}, {}, {}, id="stop partitioning"),
        pytest.param(
            {"more": "string"},
            {"partition_by": ["more"], "sort_by": ["more desc"]},
            {"more": None},
            {"more": "x"},
            id="partition and sort by a new column",
        ),
        pytest.param(
            {},
            {"description": "d", "column_descriptions": {"lines.element.n": "d"}, "properties": {"k": "v"}},
            {},
            {},
            id="describe",
        ),
    ],
)
def test_an_allowed_change_and_its_rollback_keep_every_row(lake, columns, settings, old_row_gains, new_row):
    lake.deploy(table(COLUMNS, **FIRST))
    lake.append(ROW)
    rows = [ROW | old_row_gains, ROW | {"id": 2} | new_row]

    lake.deploy(table(COLUMNS | columns, **(FIRST | settings)))
    lake.append(rows[1])
    assert lake.rows("price > 1.00") == rows

    lake.deploy(table(COLUMNS, **FIRST))
    assert lake.rows() == rows
    assert lake.rows("id = 1") == rows[:1]


@pytest.mark.parametrize(
    ("narrow", "wide", "value"),
    [("int", "long", 5), ("float", "double", 1.5), ("decimal(9,2)", "decimal(20,2)", Decimal("1.25"))],
)
def test_widening_a_partition_column_keeps_every_row(lake, narrow, wide, value):
    lake.deploy(table({"id": "long", "c": narrow}, partition_by=["c"]))
    lake.append({"id": 1, "c": value})
    lake.deploy(table({"id": "long", "c": wide}, partition_by=["c"]))
    lake.append({"id": 2, "c": value})

    assert lake.rows(f"c = {value}") == [{"id": 1, "c": value}, {"id": 2, "c": value}]


def test_raising_the_format_keeps_every_row_and_the_older_package_still_deploys(lake):
    lake.deploy(table(COLUMNS))
    lake.append(ROW)

    lake.deploy(table(COLUMNS, format_version=3))
    lake.deploy(table(COLUMNS))

    assert lake.load().format_version == 3
    assert lake.rows() == [ROW]


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ({"price": "decimal(12,4)"}, r'"price".*keep decimal\(9,2\)'),
        ({"note": "binary"}, '"note".*keep string'),
        ({"lines": "list<struct<n:string>>"}, '"lines.element.n".*keep int'),
        ({"counts": "struct<k:int>"}, '"counts".*keep map'),
        ({"keys": "map<long,int>"}, '"keys".*key cannot change'),
        ({"more": "int!"}, '"more".*remove the !'),
        ({"seen_month": "int"}, '"seen_month".*partition field'),
        ({"id": "int"}, '"id".*identifier fields'),
        ({"theirs": "int"}, '"theirs".*"Theirs"'),
    ],
)
def test_a_refused_change_touches_no_table(lake, columns, complaint):
    lake.deploy(table(COLUMNS | {"keys": "map<int,int>"}, **FIRST))
    with lake.load().update_schema() as update:
        update.add_column("Theirs", lake.load().schema().find_type("id"))
        update.set_identifier_fields("id")
    before = lake.load().metadata

    with pytest.raises(DepotError, match=f'Table "t", column {complaint}'):
        lake.deploy(table({"id": "int"}, "earlier"), table(COLUMNS | {"fine": "int"} | columns))

    assert lake.load().metadata == before
    assert lake.engine.list_tables("ns") == [("ns", "t")]


def test_a_check_minds_columns_and_types_and_changes_nothing(lake):
    lake.deploy(table({"id": "long!"}))
    before = lake.load().metadata

    lake.check(table({"id": "int"}, description="d", partition_by=["id"], format_version=3))
    with pytest.raises(DepotError, match=r'column "more": it does not exist.*Table "other"'):
        lake.check(table({"more": "int!"}), table({"id": "int"}, "other"))

    assert lake.load().metadata == before


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("fault", ["throttled", "answer lost", "connection lost"])
def test_a_failed_write_and_a_replay_end_with_one_commit(lake, on_write, exists, fault):
    def fail(forward):
        if fault == "throttled":
            return answer(429)
        forward()
        if fault == "connection lost":
            raise requests.ConnectionError
        return answer(500)

    if exists:
        lake.deploy(table({"id": "int"}))
    spec = table({"id": "long", "more": "int"})
    assert lake.plan(spec).creates is not exists

    on_write(fail)
    lake.apply(spec)
    made = lake.load()
    lake.apply(spec)

    assert (made.schema().column_names, len(made.schemas())) == (["id", "more"], 1 + exists)
    assert lake.load().metadata_location == made.metadata_location


def test_a_column_that_an_engine_adds_during_the_commit_is_kept(lake, on_write):
    def race(forward):
        theirs = lake.load()
        theirs.update_schema().add_column("theirs", theirs.schema().find_type("id")).commit()
        return forward()

    lake.deploy(table({"id": "int"}))
    on_write(race)
    lake.deploy(table({"id": "int", "ours": "string"}))

    assert [(field.field_id, field.name) for field in lake.load().schema().fields] == [
        (1, "id"),
        (2, "theirs"),
        (3, "ours"),
    ]


def test_a_column_that_an_engine_widened_is_told_from_one_that_depot_widened(lake):
    lake.deploy(table({"id": "int", "units": "int"}))
    lake.deploy(table({"id": "long", "units": "int"}))
    lake.load().update_schema().update_column("units", LongType()).commit()

    (notice,) = lake.plan(table({"id": "int", "units": "int"})).steps

    assert notice.describe().found == 'an engine widened the column "units" of "t" from int to long'


def import_file(lake, name, rows):
    """As `add_files` does with a file that has no field ids."""
    target = lake.load()
    location = f"{target.location()}/data/{name}.parquet"
    with target.io.new_output(location).create() as file:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    target.add_files([location])


def test_a_new_column_is_read_from_files_that_are_imported_later(lake):
    lake.deploy(table({"id": "long", "address": "struct<city:string>"}))
    import_file(lake, "first", [{"id": 1, "address": {"city": "Oslo"}}])

    lake.deploy(table({"id": "long", "address": "struct<city:string,zip:string>", "note": "string"}))
    import_file(lake, "second", [{"id": 2, "address": {"city": "Bern", "zip": "3000"}, "note": "kept"}])

    assert lake.rows("id > 1") == [{"id": 2, "address": {"city": "Bern", "zip": "3000"}, "note": "kept"}]


@pytest.mark.parametrize(
    ("columns", "hints"),
    [
        ({"a": "string"}, {"renamed_columns": {"b": "a"}, "dropped_columns": ["a"]}),
        ({"a": "string", "b": "string", "c": "string"}, {"renamed_columns": {"a": "c"}}),
        ({"s": "struct<y:int,x:int>"}, {"renamed_columns": {"s.x": "y"}}),
        ({"gone": "long"}, {}),
    ],
)
def test_no_column_takes_a_name_that_imported_files_use_for_another(lake, columns, hints):
    first = {"a": "string", "b": "string", "s": "struct<x:int>"}
    lake.deploy(table(first | {"gone": "string"}))
    import_file(lake, "first", [{"a": "A", "b": "B", "gone": "secret"}])
    lake.deploy(table(first, dropped_columns=["gone"]))

    (refusal,) = lake.plan(table(columns, **hints)).refusals

    assert "imported" in refusal.error.problem


def test_a_renamed_column_is_read_from_files_that_were_imported_under_either_name(lake):
    lake.deploy(table({"a": "long"}))
    import_file(lake, "first", [{"a": 1}])
    lake.deploy(table({"b": "long"}, renamed_columns={"a": "b"}))
    import_file(lake, "second", [{"b": 2}])
    lake.deploy(table({"a": "long"}, renamed_columns={"b": "a"}))

    assert sorted(lake.load().scan().to_arrow()["a"].to_pylist()) == [1, 2]


def test_a_name_mapping_that_was_left_stale_is_completed(lake):
    spec, stale = table({"id": "long", "note": "string"}), '[{"field-id": 1, "names": ["id"]}]'
    lake.deploy(spec)
    lake.load().transaction().set_properties({"schema.name-mapping.default": stale}).commit_transaction()
    assert [step.describe().kind for step in lake.plan(spec).steps] == ["map-names"]

    lake.deploy(spec)

    assert [(field.field_id, field.names) for field in lake.load().name_mapping()] == [(1, ["id"]), (2, ["note"])]


def test_a_plan_that_has_become_unsafe_is_refused(lake):
    lake.deploy(table({"id": "string"}))

    with pytest.raises(DepotError, match="cannot change from string to int"):
        lake.apply(table({"id": "int"}))


def test_only_a_table_that_depot_made_for_this_dataset_and_nobody_wrote_is_unused(lake):
    lake.deploy(table({"id": "int"}))
    lake.engine.create_table(("ns", "theirs"), lake.load().schema())
    lake.deploy(table({"id": "long"}, "theirs"))
    lake.rig.client("s3tables").create_table(tableBucketARN=lake.arn, namespace="ns", name="bare", format="ICEBERG")

    assert lake.catalog.is_unused("t", DATASET)
    assert not lake.catalog.is_unused("t", "another")
    assert not any(lake.catalog.is_unused(name, DATASET) for name in ("theirs", "bare", "missing"))

    lake.append({"id": 1})
    lake.load().delete()
    assert not lake.catalog.is_unused("t", DATASET)


def test_a_table_that_pyiceberg_cannot_read_is_reported_and_never_taken_for_unused(lake):
    lake.sql(f"CREATE TABLE lake.ns.t (v VARIANT) WITH ('format-version' = 3, 'depot.made-by' = '{DATASET}')")

    assert not lake.catalog.is_unused("t", DATASET)
    with pytest.raises(DepotError, match="remove the table from the package"):
        lake.deploy(table({"id": "int"}))


def test_a_missing_namespace_is_reported(lake):
    catalog = iceberg.Catalog(lake.arn, "absent")
    with pytest.raises(DepotError, match=r'"absent\.t".*create the namespace'):
        catalog.apply("t", partial(evolution.plan, table({"id": "int"})), DATASET)


def test_a_catalog_that_never_answers_is_given_up_on(lake, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr(iceberg, "TIMEOUT_SECONDS", 0.05)
        with pytest.raises(DepotError, match=r"Timeout.*can be reached"):
            lake.catalog.is_unused("t", DATASET)


WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = sys.modules["pyiceberg_core"] = None
from depot_adapters.catalogs.iceberg import Catalog
from depot_core.tables.spec import TableSpec
from depot_core.tables import evolution
catalog = Catalog(sys.argv[1], "ns")
for stored in sys.argv[2:]:
    catalog.apply("t", lambda have: evolution.plan(TableSpec.from_json(stored), have), "dataset")
"""


def test_tables_are_made_and_evolved_without_pyarrow(lake):
    specs = [table(COLUMNS, **FIRST), table(COLUMNS | {"more": "int"}, partition_by=["more"], sort_by=["id"])]
    command = [sys.executable, "-c", WITHOUT_PYARROW, lake.arn, *(spec.to_json() for spec in specs)]

    result = subprocess.run(command, env=lake.rig.env, capture_output=True, text=True, timeout=120)

    assert (result.returncode, result.stderr) == (0, "")
    assert [field.name for field in lake.load().spec().fields] == ["more"]
