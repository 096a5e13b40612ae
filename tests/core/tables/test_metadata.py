"""Commits are applied by PyIceberg's own implementation of the specification, which needs no catalog."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import SortOrder
from pyiceberg.table.update import update_table_metadata

from depot_core.tables import evolution, metadata
from depot_core.tables.spec import TableSpec
from depot_core.tables.types import walk
from tests.core.tables.strategies import declarations, names


def table(columns, **settings):
    return TableSpec.declare({"name": "t", "columns": columns, **settings})


def create(spec, **properties):
    schema, partitioning, order = metadata.creation(spec)
    made = new_table_metadata(
        Schema.model_validate(schema),
        PartitionSpec.model_validate(partitioning),
        SortOrder.model_validate(order),
        "s3://bucket/t",
        properties,
    )
    return made.model_dump(mode="json")


def plan(spec, state):
    deployed = metadata.read("t", state)
    return evolution.plan(spec, deployed, previous=replace(deployed.spec, identifier_fields=()))


def evolve(state, spec):
    commit = CommitTableRequest.model_validate(
        {"identifier": {"namespace": ["n"], "name": "t"}, **metadata.commit(plan(spec, state), state)}
    )
    base = TableMetadataUtil.parse_obj(state)
    for requirement in commit.requirements:
        requirement.validate(base)
    return update_table_metadata(base, commit.updates, enforce_validation=True).model_dump(mode="json")


def field_ids(state):
    return {path: part.id for path, part in walk(metadata.read("t", state).spec.columns)}


def partition_fields(state):
    (spec,) = [spec for spec in state["partition-specs"] if spec["spec-id"] == state["default-spec-id"]]
    return [(part["field-id"], part["name"]) for part in spec["fields"]]


layouts = st.lists(st.sampled_from(["id", "day(at)", "bucket(4,id)", "bucket(8,id)"]), unique=True, max_size=2)
tables = st.builds(
    lambda columns, partition_by, sort_by: table(
        {"id": "long", "at": "date", **columns}, partition_by=partition_by, sort_by=sort_by
    ),
    st.dictionaries(names, declarations, max_size=2),
    layouts,
    layouts,
)


@settings(max_examples=60)
@given(tables, st.lists(tables, min_size=1, max_size=4))
def test_any_history_keeps_each_fields_id_and_lets_every_earlier_package_deploy(first, later):
    state, deployed = create(first), [first]
    assert plan(first, state).changes == []
    for spec in later:
        if plan(spec, state).refusals:
            continue
        before, state = field_ids(state), evolve(state, spec)
        after = field_ids(state)
        deployed.append(spec)

        assert before.items() <= after.items()
        assert len(set(after.values())) == len(after)
        assert plan(spec, state).changes == []
        assert [plan(older, state).refusals for older in deployed] == [[]] * len(deployed)


def test_a_partition_field_that_comes_back_has_its_old_id_and_a_new_size_has_a_new_one():
    four, eight = (table({"id": "long"}, partition_by=[f"bucket({size},id)"]) for size in (4, 8))
    changed = evolve(create(four), eight)
    restored = evolve(changed, four)

    assert partition_fields(changed) == [(1001, "id_bucket_8")]
    assert partition_fields(restored) == [(1000, "id_bucket_4")]
    assert len(restored["partition-specs"]) == 2


def test_a_partition_field_avoids_the_name_of_a_column():
    state = create(table({"at": "date", "at_day": "int"}, partition_by=["day(at)", "at_day"]))
    assert partition_fields(state) == [(1000, "at_day_"), (1001, "at_day")]


def test_a_column_cannot_take_the_name_of_a_past_partition_field():
    state = evolve(create(table({"at": "date"}, partition_by=["day(at)"])), table({"at": "date"}))
    (refusal,) = plan(table({"at_day": "int"}), state).refusals
    assert "partition field of that name" in refusal.error.problem


def test_a_new_column_never_takes_the_id_of_one_that_an_engine_dropped():
    state = create(table({"a": "int", "dropped": "int"}))
    state["schemas"][0]["fields"].pop()
    assert field_ids(evolve(state, table({"b": "int"}))) == {"a": 1, "b": 3}


def test_what_an_engine_added_to_the_schema_survives():
    state = create(table({"id": "int!", "other": "int"}))
    state["schemas"][0]["identifier-field-ids"] = [1]
    state["schemas"][0]["fields"][1] |= {"name": "Other", "write-default": 7}

    schema = evolve(state, table({"id": "long!"}))["schemas"][-1]

    assert schema["identifier-field-ids"] == [1]
    assert schema["fields"][1] == state["schemas"][0]["fields"][1]
    assert "identifier fields" in plan(table({"id": "int"}), state).refusals[0].error.problem
    assert 'the table has "Other"' in plan(table({"other": "int"}), state).refusals[0].error.problem


def test_a_table_in_format_1_is_raised_and_repartitioned_in_one_commit():
    state = create(table({"a": "int", "b": "int"}, partition_by=["a"]), **{"format-version": "1"})
    state = evolve(state, table({"b": "int"}, partition_by=["b"]))
    assert (state["format-version"], partition_fields(state)) == (2, [(1001, "b")])
