"""What one engine writes, every other reads, also after a deploy has changed and renamed the table."""

import subprocess
from contextlib import ExitStack

import duckdb
import pytest
import yaml
from pyiceberg.exceptions import ForbiddenError

import depot_constructs as depot
from tests.engines import clients, installed, processes

COMMON = {"id": "long!", "placed_at": "timestamptz", "tags": "list<string>"}
FIRST = depot.Table(
    name="orders",
    columns={**COMMON, "items": "int", "total": "decimal(9,2)", "address": "struct<town:string>"}
    | {"status": "string", "note": "string"},
    partition_by=["day(placed_at)"],
    write_mode="merge-on-read",
)
SECOND = depot.Table(
    name="purchases",
    renamed_from="orders",
    columns={**COMMON, "items": "long", "total": "decimal(18,2)", "address": "struct<city:string>"}
    | {"state": "string", "channel": "string"},
    renamed_columns={"status": "state", "address.town": "city"},
    dropped_columns=["note"],
    partition_by=["month(placed_at)", "bucket(4, id)"],
    write_mode="merge-on-read",
)
INSTANT, SECONDS = "TIMESTAMPTZ '2026-01-02 01:00:00+02:00'", 1767308400
READ = "id, CAST(epoch(placed_at) AS BIGINT), array_to_string(tags, '+'), items, total"


def read_by_all(engines, *query):
    """The rows, on which all the engines must agree."""
    seen = {name: engine.select(*query) for name, engine in engines.items()}
    assert seen == dict.fromkeys(engines, seen["spark"])
    return seen["spark"]


def test_each_engine_reads_what_the_others_wrote_before_and_after_a_deploy_changes_the_table(lake, engines):
    writers = dict(enumerate(engines, start=1))
    lake.deploy(FIRST)
    for n, name in writers.items():
        engines[name].insert("orders", f"{n}, {INSTANT}, ['a', 'b'], {n}, {n}.25, {{'town': 'Zürich'}}, '{name}', 'x'")

    old = [f"{n} {SECONDS} a+b {n} {n}.25 Zürich {name}" for n, name in writers.items()]
    assert read_by_all(engines, f"{READ}, address.town, status, note", "orders") == [f"{row} x" for row in old]

    lake.deploy(SECOND)
    items, total = 2**40, "1234567890123456.78"  # Neither would fit the old type.
    for n, name in writers.items():
        row = f"{n + 4}, {INSTANT}, ['c'], {items}, {total}, {{'city': 'Oslo'}}, '{name}', 'web'"
        engines[name].insert("purchases", row)

    # DuckDB marks its ints in a way that Iceberg's vectorized reader cannot widen.
    with pytest.raises(clients.EngineError, match="BigIntVector cannot be cast"):
        engines["spark"].select("items", "purchases")
    engines["spark"].sql("SET spark.sql.iceberg.vectorization.enabled = false")

    new = [f"{n + 4} {SECONDS} c {items} {total} Oslo {name} web" for n, name in writers.items()]
    everything = read_by_all(engines, f"{READ}, address.city, state, channel", "purchases")
    assert everything == [*(f"{row} None" for row in old), *new]
    # A filter goes by the bounds in each file, which the old files hold under the old names and types.
    assert read_by_all(engines, "id", "purchases", "items > 1 AND total < 3.50") == ["2", "3"]
    assert read_by_all(engines, "id", "purchases", "state = 'trino'") == ["2", "6"]
    # Each engine must have put its new row into the bucket in which the others look for it.
    assert read_by_all(engines, "id", "purchases", "id IN (5, 6, 7, 8)") == ["5", "6", "7", "8"]

    for name, id in {"spark": 2, "trino": 3}.items():
        engines[name].on("purchases", f"DELETE FROM purchases WHERE id = {id}")
    engines["spark"].on("purchases", "UPDATE purchases SET state = 'paid' WHERE id = 7")

    left = ["1 spark", "4 pyiceberg", "5 spark", "6 trino", "7 paid", "8 pyiceberg"]
    assert read_by_all(engines, "id, state", "purchases") == left

    # The partitioning has changed, so DuckDB files its delete under the wrong partition.
    engines["duckdb"].on("purchases", "DELETE FROM purchases WHERE id = 5")
    assert [name for name, engine in engines.items() if engine.select("id", "purchases", "id = 5")] == ["pyiceberg"]


def test_no_engine_reads_another_dataset_or_drops_a_table(lake, engines):
    for name in ("spark", "trino", "duckdb"):
        for statement in ("SELECT * FROM depot.hr.plain", "DROP TABLE plain"):
            with pytest.raises((clients.EngineError, duckdb.Error), match=r"Forbidden|403"):
                engines[name].sql(statement)
    with pytest.raises(ForbiddenError):
        engines["pyiceberg"].load("plain").catalog.load_table("hr.plain")

    assert read_by_all(engines, "id", "plain", "id < 0") == []


def finish(command, **options):
    with ExitStack() as cleanup:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = processes.start(cleanup, command, **pipes, **options)
        output, _ = process.communicate(timeout=900)
    assert process.returncode == 0, output[-4000:]


def test_the_printed_spark_command_itself_writes(lake):
    command, environment = clients.spark_command(lake)

    finish([*command, "-e", "INSERT INTO plain VALUES (7)"], env=environment, cwd=lake.folder)

    assert clients.PyIceberg(lake).select("id", "plain", "id = 7") == ["7"]


MODEL = """
{{ config(materialized="incremental", unique_key="id", full_refresh=false) }}
select id, sum(total) as total from {{ source("sales", "payments") }} group by id
"""


def test_dbt_reads_one_declared_table_and_keeps_another_up_to_date(lake, tmp_path, monkeypatch):
    lake.deploy(
        *(depot.Table(name=n, columns={"id": "long", "total": "decimal(12,2)"}) for n in ("payments", "totals"))
    )
    reader = clients.PyIceberg(lake)
    profile = yaml.safe_load(lake.connect("dbt"))
    profile["depot"]["outputs"]["prod"]["config_options"] = installed.duckdb_config(lake.folder)
    (tmp_path / "models").mkdir()
    (tmp_path / "profiles.yml").write_text(yaml.safe_dump(profile))
    (tmp_path / "dbt_project.yml").write_text("{name: shop, profile: depot}")
    (tmp_path / "models/sources.yml").write_text("sources: [{name: sales, tables: [{name: payments}]}]")
    (tmp_path / "models/totals.sql").write_text(MODEL)
    monkeypatch.setenv("DO_NOT_TRACK", "1")

    for expected in ("1 2.50", "1 5.00"):
        reader.insert("payments", "1, 2.50")
        finish([installed.program("dbt"), "run", "--no-send-anonymous-usage-stats", "--no-version-check"], cwd=tmp_path)

        assert reader.select("id, total", "totals") == [expected]
