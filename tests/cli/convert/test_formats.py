"""`depot convert` on the formats other than SQL."""

import json
import sys

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

import depot_constructs as depot
from tests.cli.convert.converting import SAMPLES, convert, refusal


def write_parquet(path, *fields, **options):
    parquet.write_table(pa.schema(fields).empty_table(), path, **options)
    return path


def test_a_dbt_schema_gives_its_models_and_sources():
    found = convert(SAMPLES / "schema.yml", "--dialect", "bigquery")

    assert found.tables == {
        "orders": {
            "description": "One row for each order",
            "columns": {"id": "long!", "placed": "timestamptz!", "no": "decimal(12,2)!", "note": "string"},
            "column_descriptions": {"no": "Its number, in café style"},
            "partition_by": ["month(placed)"],
            "identifier_fields": ["id"],
        },
        "raw_people": {"columns": {"tags": "list<string>"}},
    }
    assert (found.code, found.left_out) == (1, ['table "Orders", column "untyped": data_type is missing.'])


@pytest.mark.parametrize("kind", ["record", "struct", "array"])
def test_a_nested_type_without_its_parts_is_listed_for_that_reason(tmp_path, kind):
    columns = f"[{{name: id, data_type: int64}}, {{name: home, data_type: {kind}}}]"
    (file := tmp_path / "schema.yml").write_text(f"models: [{{name: t, columns: {columns}}}]")

    assert convert(file, "--dialect", "bigquery").left_out[0].endswith("does not say what it holds.")


def test_an_odcs_contract_gives_its_name_and_version_and_the_dialect_of_its_server():
    found = convert(SAMPLES / "contract.yaml")

    assert (found.package.name, found.package.version) == ("shop_orders", "1.10")
    assert found.tables["orders_v1"] == {
        "description": "One row for each order",
        "columns": {
            "id": "long!",
            "day": "date",
            "units": "int",
            "seen": "timestamptz",
            "lines": "list<struct<sku:string!>>",
        },
        "column_descriptions": {"day": "When it was placed"},
        "partition_by": ["day"],
        "identifier_fields": ["id"],
    }
    assert found.left_out == ['table "shop.orders_v1", column "total": number does not say which Iceberg type it is.']


@pytest.mark.parametrize(
    ("server", "physical", "zoned", "expected"),
    [
        ("snowflake", "timestamp", True, "timestamptz"),
        ("snowflake", "TIMESTAMP(6)", True, "timestamptz"),
        ("snowflake", "timestamp(6)", False, "timestamp"),
        ("snowflake", "timestamp_ntz", True, None),
        ("postgres", "timestamp", True, None),
        ("postgres", "time", True, None),
        ("postgres", "timestamptz", False, None),
        ("postgres", "timestamptz", True, "timestamptz"),
    ],
)
def test_a_contracts_timezone_is_kept_unless_the_type_contradicts_it(tmp_path, server, physical, zoned, expected):
    at = {"name": "at", "physicalType": physical, "logicalTypeOptions": {"timezone": zoned}}
    table = {"name": "t", "properties": [{"name": "day", "physicalType": "date"}, at]}
    contract = {"kind": "DataContract", "servers": [{"type": server}], "schema": [table]}
    (file := tmp_path / "contract.json").write_text(json.dumps(contract))

    found = convert(file)

    assert found.tables["t"]["columns"].get("at") == expected
    assert ("contradicts timezone" in found.stderr) == (expected is None)


def test_an_avro_schema_keeps_its_named_and_logical_types():
    found = convert(SAMPLES / "order.avsc")

    assert found.tables["order"] == {
        "description": "One row for each order",
        "columns": {
            **{"orderid": "long!", "note": "string", "placed": "timestamptz!", "total": "decimal(12,2)"},
            **{"state": "string!", "bill": "struct<city:string!>!", "stops": "list<struct<city:string!>!>!"},
            "hashes": "map<string,fixed(16)>!",
        },
        "column_descriptions": {"orderid": "As in café"},
    }
    assert [line.partition(": ")[2] for line in found.left_out] == [
        "a union of int and string has no Iceberg form.",
        "shop.Order holds itself, which no Iceberg type can.",
    ]


def test_iceberg_metadata_gives_the_current_schema_and_layout_without_the_old_tables_folders():
    found = convert(SAMPLES / "v3.metadata.json")

    assert found.tables["events"] == {
        "description": "Clicks",
        "columns": {"id": "long!", "at": "timestamptz_ns"},
        "column_descriptions": {"id": "The key"},
        "partition_by": ["hour(at)"],
        "sort_by": ["id desc"],
        "identifier_fields": ["id"],
        "properties": {"owner": "web"},
        "format_version": 3,
    }
    assert found.left_out == ['table "events", column "body": variant is a type that a package cannot declare.']


def test_a_parquet_file_with_mixed_case_names_converts_whole(tmp_path):
    file = write_parquet(
        tmp_path / "part-0",
        pa.field("OrderID", pa.int64(), nullable=False, metadata={"comment": "The key"}),
        ("Home", pa.struct([("ZipCode", pa.uint32())])),
        ("Tags", pa.list_(pa.dictionary(pa.int8(), pa.string()))),
        ("prices", pa.map_(pa.string(), pa.decimal128(12, 2))),
        ("At", pa.timestamp("s", "UTC")),
        ("Big", pa.uint64()),
    )

    found = convert(file, "--name", "orders")

    assert (found.code, found.package.name) == (0, "orders")
    assert found.tables["orders"] == {
        "columns": {
            **{"orderid": "long!", "home": "struct<zipcode:long>", "tags": "list<string>"},
            **{"prices": "map<string,decimal(12,2)>", "at": "timestamptz", "big": "decimal(20,0)"},
        },
        "column_descriptions": {"orderid": "The key"},
    }
    assert 'Lower-cased in table "orders": OrderID, Home, Home.ZipCode, Tags, At, Big\n' in found.stderr


def test_a_parquet_type_that_leaves_its_meaning_open_is_not_guessed(tmp_path):
    fields = [("id", pa.int32()), ("at", pa.timestamp("us")), ("blank", pa.null())]

    found = convert(write_parquet(tmp_path / "old.parquet", *fields, use_deprecated_int96_timestamps=True))

    assert (found.code, found.tables) == (1, {"old": {"columns": {"id": "int"}}})
    assert "INT96 does not say whether it has a zone" in found.left_out[0]


def test_a_parquet_interval_is_left_out_and_a_time_in_utc_gets_a_note(tmp_path):
    columns = """map([1], [uuid()]) ids, interval 1 day span, [interval 1 day] spans,
        {'plain': time '01:00:00', 'zoned': timetz '01:00:00+02'} times"""
    with duckdb.connect() as connection:
        connection.sql(f"SELECT {columns}").write_parquet(str(file := tmp_path / "t.parquet"))

    found = convert(file)

    assert found.tables["t"]["columns"] == {"ids": "map<int,uuid>", "times": "struct<plain:time,zoned:time>"}
    assert [line.partition(": ")[2] for line in found.left_out] == ["interval has no Iceberg form."] * 2
    assert "times.zoned is time, which has no zone, but the file marks it as UTC" in found.stderr
    assert "times.plain" not in found.stderr


def test_parquet_bytes_stay_bytes_after_an_extension_type_of_several_columns(tmp_path):
    pair = pa.opaque(pa.struct([("a", pa.string()), ("b", pa.string())]), "pair", "vendor")

    found = convert(write_parquet(tmp_path / "t.parquet", ("pair", pair), ("key", pa.binary(12)), ("raw", pa.binary())))

    assert found.tables["t"]["columns"] == {"key": "fixed(12)", "raw": "binary"}


def test_parquet_without_pyarrow_names_the_extra(tmp_path, monkeypatch):
    file = write_parquet(tmp_path / "a.parquet", ("id", pa.int32()))
    monkeypatch.setitem(sys.modules, "pyarrow", None)

    assert 'pip install "depot-constructs[parquet]"' in refusal(file)


@pytest.mark.parametrize("sample", sorted(path.name for path in SAMPLES.iterdir()))
def test_a_byte_order_mark_and_windows_line_ends_change_nothing(sample, tmp_path):
    (tmp_path / sample).write_bytes(b"\xef\xbb\xbf" + (SAMPLES / sample).read_bytes().replace(b"\n", b"\r\n"))

    assert convert(tmp_path / sample).stdout == convert(SAMPLES / sample).stdout


@pytest.mark.parametrize("sample", [*sorted(path.name for path in SAMPLES.iterdir()), None])
def test_from_file_says_to_use_convert(sample, tmp_path):
    file = SAMPLES / sample if sample else write_parquet(tmp_path / "a.parquet", ("id", pa.int32()))

    with pytest.raises(depot.DepotError, match=r"and not a package file\. Fix: run `depot convert "):
        depot.Package.from_file(file)


_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
_DEEP = '{"type": "record", "name": "r", "fields": [{"name": "a", "type": ' * 400 + '"int"' + "}]}" * 400
BAD = {
    "empty.sql": ("", "it defines no table"),
    "open.sql": ("CREATE TABLE t (a int);\nCOMMENT ON TABLE t IS 'x", "open.sql:2: a quote or a comment"),
    "hive.sql": ("CREATE TABLE `t` (`a` int)", "Fix: pass --dialect"),
    "latin.sql": (b"--\n-- caf\xe9", "latin.sql:2: it is not UTF-8 text"),
    "long.sql": ("INSERT INTO t VALUES (1);" * 2**18, "it has over 4 MiB of SQL"),
    "cut.parquet": (b"PAR1\x15", "cannot read it as Parquet"),
    "cut.avsc": ('{\n"type": ', "cut.avsc:2: it is not valid JSON"),
    "deep.avsc": (_DEEP, "it is nested too deeply"),
    "nameless.yml": ("models: [{columns: []}]", "has no name"),
    "bomb.yml": (_BOMB, "with its aliases written out, it is over 4 MiB"),
    "package.yaml": ("name: a\ntables: []", "it is a package file already"),
    "other.yaml": ("kind: Deployment", "its top level has none of"),
    "v2.yaml": ("kind: DataContract\ndataset: []", "it is a contract of ODCS 2"),
    "v9.json": (json.dumps({"format-version": 9}), "use metadata of format 1, 2 or 3"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_file_that_cannot_be_converted_gets_its_cause(name, tmp_path):
    content, message = BAD[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    assert message in refusal(tmp_path / name)


def test_a_missing_file_and_a_huge_one_are_refused(tmp_path):
    file = tmp_path / "dump.sql"
    assert "No such file" in refusal(file)
    with file.open("wb") as stream:
        stream.truncate(2**33)

    assert "it is over 64 MiB" in refusal(file)
