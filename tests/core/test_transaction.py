import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depot_core.errors import DepotError
from depot_core.stored import requests
from depot_core.stored.requests import Action, Operation, Request


def request(*actions, **fields):
    return {"dataset": "sales.orders", "actions": list(actions), **fields}


REFRESH = {"operation": "REFRESH"}


def test_a_request_gives_its_actions_once_each_whatever_their_letter_case():
    event = request({**REFRESH, "table": "orders"}, {"operation": "refresh", "table": "ORDERS"}, REFRESH, version=1)

    assert requests.parse(event) == Request(
        "sales.orders", (Action(Operation.REFRESH, "orders"), Action(Operation.REFRESH))
    )


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (None, "is not a mapping.*a whole request is"),
        (json.dumps(request(REFRESH)), "is not a mapping.*a whole request is"),
        ({"actions": [REFRESH]}, '"dataset" is missing'),
        (request(REFRESH, dataset=7), "7 is not text"),
        (request(), "no actions"),
        (request(actions=REFRESH), "not a list"),
        (request(*[REFRESH] * 101), "the limit is 100"),
        (request(REFRESH, version=2), "reads version 1"),
        (request(REFRESH, account="other"), '"account" is not a key'),
        (request(REFRESH, Version=1), 'did you mean "version"'),
        (request({**REFRESH, "tables": "a"}), 'did you mean "table"'),
        (request({"operation": "REFRSH"}), 'did you mean "REFRESH"'),
        (request({"operation": "DROP"}), "use one of QUERY, REFRESH, STATUS"),
        (request({**REFRESH, "table": ""}), "not a table's name"),
        (request({**REFRESH, "table": None}), "not a table's name"),
        (request({**REFRESH, "table": "orders\n"}), "not a table's name"),
        (request({**REFRESH, "table": 'a" REFRESH; DROP TABLE "b'}), "not a table's name"),
    ],
)
def test_a_malformed_request_is_told_what_is_wrong(event, words):
    with pytest.raises(DepotError, match=words):
        requests.parse(event)


@pytest.mark.parametrize(
    ("suffix", "alias"), [("", None), (":$LATEST", None), (":dataset-1", "dataset-1"), (":3", "3")]
)
def test_any_qualifier_but_the_latest_version_confines_the_request(suffix, alias):
    assert requests.qualifier(f"arn:aws:lambda:us-east-1:123456789012:function:f{suffix}") == alias


WORDS = st.sampled_from(["dataset", "actions", "operation", "table", "version", "REFRESH", "STATUS"]) | st.text()
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
ACTIONS = st.fixed_dictionaries({"operation": st.just("REFRESH") | JSON}, optional={"table": JSON})


@given(JSON | st.fixed_dictionaries({"dataset": WORDS, "actions": st.lists(ACTIONS | JSON, max_size=2)}))
def test_any_json_gives_plain_names_or_a_short_refusal(event):
    try:
        parsed = requests.parse(event)
    except DepotError as error:
        refusal = json.dumps(requests.refusal(error), ensure_ascii=False).encode()
    else:
        refusal = b""
        assert all(action.table is None or action.table.replace("_", "a").isalnum() for action in parsed.actions)
    assert len(refusal) < 2000
