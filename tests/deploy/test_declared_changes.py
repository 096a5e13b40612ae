"""A rename, a drop and a retirement through `cdk deploy`, with Depot's real roles and a reader in Snowflake."""

import pyarrow

from tests.deploy.snowflake_app import BUCKET_ARN, DATABASE, GLUE, Project
from tests.faults.packages import package, table

FIRST = package(table("refunds", "id status note"), table("legacy"))
SECOND = package(
    table("returns", "id state", renamed_from="refunds", renamed_columns={"status": "state"}, dropped_columns=["note"]),
    retired=["legacy"],
)
ROW = {"id": "1", "status": "paid", "note": "fragile"}


def test_a_reader_follows_the_new_names_at_once_and_the_old_ones_after_a_rollback(rig, snowflake):
    def seen():
        names = (each.rpartition(".")[2] for each in snowflake.readable("ANALYST"))
        return {name: snowflake.sql(f'SELECT * FROM {DATABASE}."sales"."{name}"', role="ANALYST") for name in names}

    project = Project(rig, snowflake, route=GLUE, setup={}, package=FIRST).with_config(reader_roles=["ANALYST"])
    project.deploys()
    for name, row in (("refunds", ROW), ("legacy", {"id": "old"})):
        rig.iceberg(BUCKET_ARN).load_table(("sales", name)).append(pyarrow.Table.from_pylist([row]))
    snowflake.pass_interval()

    project.but(package=SECOND, fails_last=True).rolls_back()
    assert seen() == {"refunds": [ROW], "legacy": [{"id": "old"}]}

    project.but(package=SECOND).deploys()
    assert seen() == {"returns": [{"id": "1", "state": "paid"}]}

    project.but(package=package(*SECOND.tables, table("legacy"))).deploys()
    assert seen()["legacy"] == [{"id": "old"}]
