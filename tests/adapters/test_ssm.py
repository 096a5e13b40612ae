"""Pins and records against moto's Parameter Store, which was written apart from the rig's."""

from dataclasses import replace
from functools import cache

import pytest
from moto import mock_aws

from depot_adapters import aws
from depot_adapters.aws import ssm
from depot_core.errors import DepotError
from depot_core.stored import records
from depot_core.stored.records import Holder, Pin, Record
from tests.faults.lake import Dataset

PIN = Pin(alias="sales", bucket="lake", namespace="sales", holders=(Holder(stack_id="s", logical_id="Guard"),))
NAME = records.pin_name("prod", "sales")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(aws, "client", cache(aws.client.__wrapped__))
    with mock_aws():
        yield aws.client("ssm")


def record(namespace, environment="prod", stack="one", **options):
    dataset = Dataset(namespace=namespace, environment=environment, **options)
    written = Record(stack_id=stack, declaration=dataset.properties().declaration)
    ssm.write(dataset.record_name, written)
    return dataset.record_name, written


def test_what_is_written_is_read_until_it_is_deleted(store):
    ssm.write(NAME, PIN)
    assert ssm.read(Pin, NAME) == PIN

    for _ in range(2):
        ssm.delete(NAME)
        assert ssm.read(Pin, NAME) is None


def test_a_write_that_may_not_overwrite_says_so_and_changes_nothing(store):
    assert ssm.write(NAME, PIN, overwrite=False)
    assert not ssm.write(NAME, replace(PIN, namespace="other"), overwrite=False)
    assert ssm.read(Pin, NAME) == PIN


def test_a_listing_has_every_page_and_only_its_own_kind_and_environment(store):
    prod = dict(record(f"n{number}") for number in range(25))
    # A name that starts like another's, and one that reads like a kind.
    others = dict([record("n", "prod-2", "two"), record("n", "pins", "two")])
    ssm.write(NAME, PIN)

    assert (ssm.records("prod"), ssm.records(), ssm.pins()) == (prod, prod | others, {NAME: PIN})
    assert ssm.stack_records(None, "two") == list(others.values())


def test_a_damaged_record_hides_no_other(store):
    (broken, _), (_, whole) = record("a"), record("b")
    store.put_parameter(Name=broken, Value="{", Type="String", Overwrite=True)

    assert isinstance(ssm.records()[broken], DepotError)
    assert ssm.stack_records("prod", "one") == [whole]


def test_a_record_may_grow_past_the_free_tier_and_shrink_again(rig, monkeypatch):
    # moto knows no tiers.
    monkeypatch.setattr(aws, "client", rig.client)
    tiers = []
    for count in (0, 20, 0):
        name, written = record("a", tags=tuple((f"key{number}", "v" * 250) for number in range(count)))
        assert ssm.read(Record, name) == written
        tiers += [
            each["Tier"] for each in rig.client("ssm").describe_parameters()["Parameters"] if each["Name"] == name
        ]

    assert tiers == ["Standard", "Advanced", "Advanced"]
