"""The query function's limits."""

import json
from dataclasses import replace

import pytest

from depot_core.snowflake import model, views
from depot_core.stored import codec, records, requests
from depot_core.stored.properties import StoredQuery
from depot_runtime.handlers import query
from tests.handlers import jobs, narrow


@pytest.fixture
def ask(rig, monkeypatch):
    with jobs.open_world(rig, monkeypatch) as world:
        narrow.prepare(world.snowflake)
        monkeypatch.setenv("DEPOT_SNOWFLAKE_WAREHOUSE", "WH")
        declared = world.dataset("sales", "orders", "orders", "orders")

        def run(columns, *more):
            stored = StoredQuery(name="q", sql=f'SELECT {columns} FROM SALES."sales"."orders"')
            want = replace(model.recorded(declared, declared.snowflake), queries=(codec.dumps(stored),))
            steps = views.converge(records.StackId(jobs.STACK), want, None, ())
            world.snowflake.sql(";".join(text for step in steps for text in step.statements), role=world.snowflake.role)
            actions = [{"operation": "QUERY", "query": "q"} | each for each in more or [{}]]
            return query.handler({"dataset": "sales", "actions": actions}, jobs.context())

        yield run


def test_the_queries_of_one_request_share_its_bytes(ask):
    answer = ask("REPEAT('é', 250000) AS \"text\"", {}, {})

    assert [(len(each["rows"]), each["cut"]) for each in answer["results"]] == [(2, "bytes"), (0, "bytes")]
    assert 3_000_000 < len(json.dumps(answer)) < requests.MAX_BYTES


def test_values_that_json_or_python_cannot_hold_arrive_as_text(ask):
    answer = ask("'NaN'::FLOAT AS \"f\", '2024-01-02 03:04:05.123456789'::TIMESTAMP_NTZ(9) AS \"t\"", {"limit": 1})

    assert answer["results"][0].get("rows") == [{"f": "NaN", "t": "2024-01-02T03:04:05.123456789"}], answer


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ({"table": "orders"}, "wrap the table"),
        ({"limit": 10_001}, "from 1 to 10000"),
        ({"limit": 0}, "from 1 to 10000"),
        ({"arguments": {"id": [1, 2]}}, "several values"),
        ({"query": 'q"; DROP'}, "a-z, 0-9 and _"),
    ],
)
def test_a_malformed_query_is_refused_before_any_login(action, words):
    with pytest.raises(requests.DepotError, match=words):
        requests.parse({"dataset": "sales", "actions": [{"operation": "QUERY", "query": "q"} | action]})
