"""What `depot doctor` says of things that no deploy mends."""

from dataclasses import replace

from depot_core.ownership import orphans
from depot_core.snowflake.orphans import Marked
from depot_core.stored.properties import CatalogApi, SnowflakeSettings
from depot_core.stored.records import Record
from tests.faults.lake import Dataset


def test_no_sql_drops_an_orphan_under_a_name_that_a_dataset_needs():
    wishes = SnowflakeSettings(catalog_api=CatalogApi.AWS_GLUE, refresh_interval_seconds=60, database_name="SALES")
    record = Record(stack_id="stack", declaration=replace(Dataset().properties().declaration, snowflake=wishes))
    left = [Marked("database", name, "Data", "gone", f"DROP DATABASE {name}") for name in ("OTHER", "SALES")]

    findings = orphans.in_snowflake(left, {Dataset().record_name: record})

    assert ["DROP" in finding.fix for finding in findings] == [True, False]
