from dataclasses import FrozenInstanceError, fields

import aws_cdk as cdk
import pytest

from depot_constructs.packages.package import Package, Table
from depot_core.errors import DepotError
from depot_core.tables.spec import SETTINGS

ORDERS = {"name": "orders", "columns": {"id": "long!"}}


def package(*tables, **arguments):
    return Package(**{"name": "sales", "version": "1.0.0", "tables": tables, **arguments})


def test_a_table_may_be_a_dict_in_either_spelling():
    table = Table(**ORDERS, partition_by=["id"], target_file_size_mb=64)
    assert package({**ORDERS, "partitionBy": ["id"], "target_file_size_mb": 64})._specs == package(table)._specs
    assert package(table)._specs[0].maintenance.target_file_size_mb == 64


def test_code_and_files_take_the_same_settings():
    assert {field.name for field in fields(Table)} == SETTINGS


def test_a_table_is_checked_when_it_is_made():
    with pytest.raises(DepotError, match='Table "orders", column "id"'):
        Table(name="orders", columns={"id": "lnog"})


def test_a_package_does_not_change_once_it_is_made():
    columns = {"id": "long"}
    sales = package(Table(name="orders", columns=columns))
    columns["Bad"] = "nonsense"

    assert [column.name for column in sales._specs[0].columns] == ["id"]
    with pytest.raises(FrozenInstanceError):
        sales.version = "2"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"tables": [ORDERS, ORDERS]}, '2 tables called "orders"'),
        ({"tables": []}, "no tables"),
        ({"tables": ORDERS}, "not a list"),
        ({"tables": ["orders"]}, "not a Table"),
        ({"tables": [{**ORDERS, "partitonBy": []}]}, 'did you mean "partition_by"'),
        ({"tables": [ORDERS] * 501}, "the limit is 500"),
        ({"version": 1.1}, "not text"),
        ({"name": "my sales"}, "letters, digits"),
    ],
)
def test_a_bad_package_is_refused_with_its_rule(arguments, complaint):
    with pytest.raises(DepotError, match=complaint):
        package(**{"tables": [ORDERS], **arguments})


def test_a_token_is_refused_in_any_text():
    token = f"in {cdk.Aws.REGION}"
    for settings in (
        {"name": token},
        {"description": token},
        {"columns": {"id": token}},
        {"column_descriptions": {"id": token}},
        {"properties": {token: "x"}},
        {"properties": {"x": token}},
        {"partition_by": cdk.Fn.split(",", token)},
    ):
        with pytest.raises(DepotError, match="is a token"):
            Table(**{**ORDERS, **settings})
    with pytest.raises(DepotError, match="is a token"):
        package(ORDERS, version=token)
