"""The engines on a dataset in the Glue catalog, with only the rights that `grant_write` gives."""

import pytest

import depot_constructs as depot
from tests.engines import clients

pytestmark = pytest.mark.parametrize("lake", ["glue"], indirect=True)


def test_each_engine_reads_what_the_others_wrote_before_and_after_a_rename(lake, engines):
    lake.deploy(depot.Table(name="orders", columns={"id": "long"}))
    for number, engine in enumerate(engines.values()):
        engine.insert("orders", f"{number}")

    lake.deploy(depot.Table(name="purchases", renamed_from="orders", columns={"id": "long", "state": "string"}))
    for number, engine in enumerate(engines.values(), start=4):
        engine.insert("purchases", f"{number}, 'new'")

    rows = ["0 None", "1 None", "2 None", "3 None", "4 new", "5 new", "6 new", "7 new"]
    assert [engine.select("id, state", "purchases") for engine in engines.values()] == [rows] * 4


@pytest.mark.parametrize("statement", ["SELECT * FROM depot.prod_hr.plain", "DROP TABLE plain"])
def test_spark_neither_reads_another_dataset_nor_drops_a_table(spark, lake, statement):
    with pytest.raises(clients.EngineError, match=r"Forbidden|403"):
        spark.sql(statement)
