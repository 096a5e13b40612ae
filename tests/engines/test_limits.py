"""Each limit that a warning or docs/reference/engines.md states is still there, and its advice works."""

import pytest

import depot_constructs as depot
from depot_core.tables.types import FORMAT_3_KINDS
from tests.engines.clients import EngineError, PyIceberg

# The type of the column c, the partitioning, and a value in Trino's SQL.
NOT_FOR_TRINO = {
    "nested": ("struct<a:int>", "c.a", "CAST(ROW(1) AS ROW(a INT))"),
    "bucket_fixed": ("fixed(2)", "bucket(4, c)", "X'0102'"),
    "truncate_binary": ("binary", "truncate(1, c)", "X'0102'"),
}


def table(name, type, **settings):
    return depot.Table(name=name, columns={"id": "long", "c": type}, **settings)


@pytest.fixture(scope="module", autouse=True)
def _tables(lake):
    lake.deploy(
        *(table(f"with_{kind}", kind, format_version=3) for kind in ("string", *FORMAT_3_KINDS)),
        *(table(name, type, partition_by=[by]) for name, (type, by, _) in NOT_FOR_TRINO.items()),
        *(table(name, name) for name in ("timestamp", "timestamptz")),
        table("sorted", "string", sort_by=["c desc"]),
        table("floats", "float"),
        table("decimals", "decimal(18,2)"),
    )


@pytest.mark.parametrize(("type", "values"), [("timestamp", 2), ("timestamptz", 1)])
def test_spark_jobs_in_two_zones_store_one_instant_as_two_values_unless_the_column_has_a_zone(
    lake, spark, type, values
):
    for zone in ("Asia/Tokyo", "UTC"):
        spark.sql(f"SET TIME ZONE '{zone}'")
        spark.sql(f"INSERT INTO `{type}` VALUES (1, TIMESTAMP '2026-01-02 03:00:00Z')")

    stored = PyIceberg(lake).select("epoch(c)", type)

    assert (len(stored), len(set(stored))) == (2, values)


def test_spark_uses_format_3_until_a_column_has_one_of_its_new_types(spark):
    spark.insert("with_string", "1, 'a'")
    assert spark.select("id, c", "with_string") == ["1 a"]

    for kind in sorted(FORMAT_3_KINDS):
        with pytest.raises(EngineError, match=r"Cannot convert|not support"):
            spark.sql(f"SELECT id FROM with_{kind}")


def test_spark_reads_metadata_tables_and_removes_a_sort_order(lake, spark):
    spark.insert("sorted", "1, 'a'")
    assert spark.sql("SELECT operation FROM sales.sorted.snapshots") == [["append"]]
    assert PyIceberg(lake).load("sorted").sort_order().fields

    spark.sql("ALTER TABLE sorted WRITE UNORDERED")

    assert not PyIceberg(lake).load("sorted").sort_order().fields


@pytest.mark.parametrize("statement", ["DROP TABLE scratch.plain", "DROP TABLE scratch.plain PURGE"])
def test_spark_cannot_drop_a_table_though_the_role_may(spark, statement):
    with pytest.raises(EngineError, match="only with purge"):
        spark.sql(statement)


def test_spark_creates_a_table_but_not_from_a_query(spark, trino):
    with pytest.raises(EngineError, match="Stage-create"):
        spark.sql("CREATE TABLE made USING iceberg AS SELECT 1 AS id")
    with pytest.raises(EngineError, match="location must be set"):
        trino.sql("CREATE TABLE made (id BIGINT)")

    spark.sql("CREATE TABLE made (id BIGINT) USING iceberg")
    spark.insert("made", "1")

    assert trino.select("id", "made") == ["1"]


@pytest.mark.parametrize("name", NOT_FOR_TRINO)
def test_trino_cannot_write_to_some_partitionings(trino, name):
    assert trino.select("id", name) == []

    with pytest.raises(EngineError, match=r"nested field is unsupported|ClassCastException"):
        trino.sql(f"INSERT INTO {name} VALUES (1, {NOT_FOR_TRINO[name][2]})")


def test_trino_cannot_filter_old_rows_by_a_widened_column_until_they_are_rewritten(lake, spark, trino):
    wider = {"floats": "double", "decimals": "decimal(19,2)"}
    for name in wider:
        spark.sql(f"INSERT INTO {name} VALUES (1, 1.5), (2, 2.5)")

    lake.deploy(*(table(name, type) for name, type in wider.items()))

    for name in wider:
        assert spark.select("id", name, "c > 2") == ["2"]
        with pytest.raises(EngineError, match="Corrupted statistics"):
            trino.select("id", name, "c > 2")
        spark.sql(f"CALL system.rewrite_data_files(table => 'sales.{name}', options => map('rewrite-all', 'true'))")
        assert trino.select("id", name, "c > 2") == ["2"]
