"""Properties, pins and records: what was written is read back, and anything else works or raises DepotError."""

import json
from dataclasses import fields, is_dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depot_core.errors import DepotError
from depot_core.stored import codec, properties
from depot_core.stored.records import Holder, Pin, Record

STORED = [
    Pin,
    Record,
    properties.Identity,
    properties.TablesProperties,
    properties.PreflightProperties,
    properties.IntegrationProperties,
    properties.GrantProperties,
    properties.LakeFormationProperties,
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["true", "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def values(hint):
    """Unlike `st.from_type`, it fills the fields that have a default too."""
    if hint == "Record | None":
        return st.none() | st.builds(Record, stack_id=values(str), declaration=values(properties.Declaration))
    if is_dataclass(hint):
        return st.builds(hint, **{field.name: values(field.type) for field in fields(hint)})
    arguments = getattr(hint, "__args__", ())
    if type(None) in arguments:
        return st.none() | values(arguments[0])
    if ... in arguments:
        return st.lists(values(arguments[0]), max_size=2).map(tuple)
    if arguments:
        return st.dictionaries(values(str), values(arguments[1]), max_size=2)
    plain = {str: st.text('a{}"\\\xe9\N{PILE OF POO}', max_size=4), int: st.integers(-1, 86400)}
    return plain[hint] if hint in plain else st.from_type(hint)


VALUES = st.one_of(*map(values, STORED))


def as_cloudformation_sends(document):
    return json.loads(json.dumps(document).replace(": true", ': "true"').replace(": false", ': "false"'), parse_int=str)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@given(VALUES)
def test_what_is_written_is_read_back_from_ssm_and_from_an_event(value):
    text = codec.dumps(value)

    assert "{{" not in text
    assert codec.loads(type(value), text, "here") == value
    assert codec.load(type(value), as_cloudformation_sends(codec.dump(value)), "here") == value


@settings(max_examples=300)
@given(VALUES, JSON, st.booleans(), st.data())
def test_a_document_with_any_part_replaced_or_removed_is_read_or_refused(value, junk, remove, data):
    document = codec.dump(value)
    parent, key = data.draw(st.sampled_from(list(places(document))))
    parent[key] = junk
    if remove:
        del parent[key]

    try:
        read = codec.load(type(value), document, "here")
    except DepotError as error:
        read = error

    if isinstance(read, DepotError):
        assert (read.where, len(read.problem) < 300) == ("here", True)
    else:
        assert codec.loads(type(value), codec.dumps(read), "here") == read


@given(st.binary(max_size=20) | st.text(max_size=20) | JSON.map(json.dumps))
def test_text_that_is_no_document_is_refused(text):
    with pytest.raises(DepotError):
        codec.loads(Pin, text, "here")


@pytest.mark.parametrize(
    "value", ["9" * 5000, *("[" * depth + "]" * depth for depth in (900, 1400, 4000, 100_000))], ids=len
)
@pytest.mark.parametrize("document", ['{"FormatVersion": %s}', '{"FormatVersion": 1, "Alias": %s}'])
def test_a_huge_number_or_deep_nesting_is_refused(document, value):
    with pytest.raises(DepotError):
        codec.loads(Pin, document % value, "here")


def test_a_refusal_names_the_part_and_its_value():
    document = {"FormatVersion": "1", "Alias": "a", "Bucket": "b", "Namespace": "n", "Holders": [{"StackId": 7}]}

    with pytest.raises(DepotError, match=r"Holders\[0\]\.StackId cannot be 7"):
        codec.load(Pin, document, "here")


def test_the_first_releases_pin_and_record_are_read_whatever_a_later_one_adds():
    pin = '{"Alias":"a","Bucket":"b","FormatVersion":1,"Holders":[{"LogicalId":"G","StackId":"s"}],"Namespace":"n"}'
    dataset = {"Environment": "e", "Alias": "a", "Bucket": "b", "BucketArn": "arn", "Namespace": "n"}
    declaration = {"Dataset": dataset, "Path": "P", "Management": "MANAGED", "Removal": "DESTROY", "Later": 1}

    assert (
        codec.dumps(Pin(alias="a", bucket="b", namespace="n", holders=(Holder(stack_id="s", logical_id="G"),))) == pin
    )
    read = codec.load(Record, {"FormatVersion": 1, "StackId": "s", "Declaration": declaration}, "here").declaration
    assert (read.removal, read.auto_delete_tables) == (properties.Removal.DESTROY, False)


def test_raising_one_formats_version_leaves_the_others_alone(monkeypatch):
    pin, identity = Pin(alias="a", bucket="b", namespace="n", holders=()), properties.Identity
    stored = codec.dumps(pin)
    monkeypatch.setattr(identity, "FORMAT", 2)

    assert codec.dumps(pin) == stored
    with pytest.raises(DepotError) as refusal:
        codec.loads(Pin, stored.replace('Version":1', 'Version":2'), "here")
    assert refusal.value.code == "newer-format"
