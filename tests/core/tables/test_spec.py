import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depot_core.errors import DepotError
from depot_core.tables.spec import SETTINGS, TableSpec
from depot_core.tables.warnings import engine_warnings

STORED = (
    '{"v":1,"name":"t","columns":{"id":"long!","a":"struct<b:list<int>>"},"description":"caf\\u00e9 {\\u007b}}",'
    '"column_descriptions":{"a.b":"Bee"},"partition_by":["bucket(4,id)"],"sort_by":["id desc"],'
    '"properties":{"a":"true","z":"1"},"format_version":3,"write_mode":"copy-on-write","expire_snapshots":false,'
    '"target_file_size_mb":64,"compaction_strategy":"z-order"}'
)


def table(**settings):
    return TableSpec.declare({"name": "t", "columns": {"id": "long!"}, **settings})


def test_the_stored_form_of_the_first_release_is_still_written_and_read():
    spec = table(
        columns={"id": "BIGINT not null", "a": "struct<b: array<integer>>"},
        description="café {{}}",
        column_descriptions={"a.b": "Bee"},
        partition_by=["bucket(id, 4)"],
        sort_by=["id DESC NULLS LAST"],
        properties={"z": 1, "a": True},
        format_version=3,
        write_mode="COPY_ON_WRITE",
        expire_snapshots=False,
        target_file_size_mb=64,
        compaction_strategy="z-order",
    )
    assert spec.to_json() == STORED
    assert TableSpec.from_json(STORED) == spec


def test_defaults_and_snowflakes_setting_are_not_stored():
    spec = table(format_version=2, description=" ", partition_by=[], properties={}, metadata_cache_seconds=0)
    assert spec.metadata_cache_seconds == 0
    assert spec.to_json() == '{"v":1,"name":"t","columns":{"id":"long!"}}'


@given(st.text(alphabet='{}\\"u$é\n😀', min_size=1))
def test_any_description_is_stored_without_a_dynamic_reference(text):
    spec = table(description=text, column_descriptions={"id": text}, properties={"{{k": text})
    stored = spec.to_json()
    assert stored.isascii()
    assert "{{" not in stored
    assert TableSpec.from_json(stored) == spec


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"name": "OrderLines"}, 'call it "orderlines", .* or "order_lines"'),
        ({"columns": {"VendorID": "long"}}, 'call it "vendorid", which engines match with "VendorID", or "vendor_id"'),
        ({"columns": {"Vendor ID": "long"}}, 'call it "vendor_id"$'),
        ({"name": "_t"}, "starts with _"),
        ({"name": "t\n"}, "characters of a-z"),
        ({"columns": {}}, "no columns"),
        ({"columns": ["id"]}, "not a mapping"),
        ({"columns": {"ID": "long"}}, 'column "ID".*call it "id"'),
        ({"columns": {2024: "long"}}, "2024 is not text"),
        ({"columns": {"_file": "string"}}, "metadata column"),
        ({"columns": {f"c{n}": "list<int>" for n in range(1001)}}, "over 2000 columns"),
        ({"columns": {"a": "list<timestamp_ns>"}}, '"a.element".*format_version=3'),
        ({"column_descriptions": {"idd": "x"}}, 'did you mean "id"'),
        ({"columns": {"a": "list<int>"}, "column_descriptions": {"a.element": "x"}}, "not a column"),
        ({"partition_by": "id"}, "not a list"),
        ({"properties": {"Depot.made-by": "x"}}, "reserved"),
        ({"properties": {"format-version": 3}}, "set format_version instead"),
        ({"properties": {"a": 0.5}}, "not text"),
        ({"properties": {"write.merge.mode": "copy-on-write"}, "write_mode": "merge-on-read"}, "the same thing"),
        ({"format_version": 1}, "from 2 to 3"),
        ({"write_mode": "merge-on-write"}, "did you mean"),
        ({"metadata_cache_seconds": -2}, "from -1 to 86400"),
        ({"metadata_cache_seconds": True}, "whole number"),
        ({"target_file_size_mb": 513}, "from 64 to 512"),
        ({"compact": "no"}, "neither true nor false"),
        ({"compact": False, "target_file_size_mb": 64}, "no effect"),
        ({"expire_snapshots": False, "min_snapshots_to_keep": 2}, "no effect"),
        ({"compaction_strategy": "sort"}, "needs a sort order"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_rule(settings, complaint):
    with pytest.raises(DepotError, match=complaint):
        table(**settings)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("{", "not JSON"), ("[" * 100_000, "not JSON"), ("[]", "not a table"), ('{"v":2}', "upgrade depot-constructs")],
    ids=["cut short", "deep", "a list", "newer"],
)
def test_a_damaged_or_newer_stored_table_is_refused(text, complaint):
    with pytest.raises(DepotError, match=complaint):
        TableSpec.from_json(text)


@given(
    st.sampled_from([*sorted(SETTINGS - {"metadata_cache_seconds"}), "v", "other"]),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", ""]), inner),
        max_leaves=3,
    ),
)
def test_any_stored_value_is_read_or_refused(key, value):
    try:
        spec = TableSpec.from_json(json.dumps({**json.loads(STORED), key: value}))
    except DepotError:
        return
    assert TableSpec.from_json(spec.to_json()) == spec


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, []),
        ({"write_mode": "merge-on-read", "partition_by": ["id"], "max_snapshot_age_hours": 1}, []),
        ({"columns": {"a": "fixed(2)", "b": "list<fixed(4)>"}}, ["fixedType"]),
        ({"columns": {"a": "time", "b": "uuid"}}, ["timeType", "uuidType"]),
        ({"columns": {"a": "struct<b:int!>"}}, ["requiredNested"]),
        ({"columns": {"a": "list<int!>!"}}, ["requiredNested"]),
        ({"columns": {"a": "struct<b:int!>!", "c": "map<string,int!>"}}, []),
        ({"format_version": 3}, ["formatVersion3"]),
        ({"columns": {"a": "timestamptz", "b": "date"}, "partition_by": ["day(a)"]}, []),
        ({"columns": {"a": "list<timestamp>"}}, ["timestampType"]),
        (
            {"columns": {"a": "struct<b:geometry>", "c": "unknown"}, "format_version": 3},
            ["formatVersion3", "format3Type"],
        ),
        ({"columns": {"a": "struct<b:int>"}, "partition_by": ["a.b"]}, ["trinoPartitioning"]),
        ({"columns": {"a": "fixed(2)"}, "partition_by": ["bucket(4, a)"]}, ["fixedType", "trinoPartitioning"]),
        ({"columns": {"a": "binary"}, "partition_by": ["truncate(4, a)"]}, ["trinoPartitioning"]),
        ({"columns": {"a": "binary", "b": "string"}, "partition_by": ["bucket(4, a)", "truncate(4, b)"]}, []),
        ({"sort_by": ["id"]}, ["sortOrder"]),
        ({"write_mode": "copy-on-write"}, ["copyOnWrite"]),
        ({"properties": {"write.delete.mode": "copy-on-write"}}, ["copyOnWrite"]),
        ({"properties": {"write.parquet.compression-codec": "LZ4"}}, ["compression"]),
        ({"properties": {"history.expire.min-snapshots-to-keep": 5}}, ["snapshotRetention"]),
    ],
)
def test_only_what_an_engine_or_maintenance_cannot_take_draws_a_warning(settings, expected):
    warnings = engine_warnings(table(**settings))
    assert [id_ for id_, _ in warnings] == [f"depot:table:{name}" for name in expected]
    assert all('Table "t"' in message for _, message in warnings)
