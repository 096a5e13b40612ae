"""Which of a table's tags a dataset changes."""

from hypothesis import given
from hypothesis import strategies as st

from depot_runtime.core import names, tags
from depot_runtime.core.payloads import Declaration, Identity, NamespaceManagement

DATASET = Identity(environment="prod", alias="sales, EU", bucket="lake", bucket_arn="", namespace="sales")
TAGS = st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["", "1", "2"]))


def declared(wanted, management=NamespaceManagement.MANAGED):
    return Declaration(dataset=DATASET, path="Sales", management=management, tags=wanted)


def applied(change, have):
    return {key: value for key, value in have.items() if key not in change.remove} | change.put


def test_the_cost_tags_are_these_five():
    assert tags.cost_tags(DATASET, "lake*") == {
        "depot:dataset:id": DATASET.dataset_id,
        "depot:dataset:alias": "sales_ EU",
        "depot:location:id": names.location_id("prod", "lake*"),
        "depot:location:name": "lake_",
        "depot:location:type": "S3Tables",
    }


@given(TAGS, TAGS, TAGS)
def test_a_change_sets_what_is_wanted_removes_only_depots_own_and_can_be_undone(want, have, old):
    change = tags.plan(declared(want), have, [declared(old)])
    after = applied(change, have)

    assert after == dict(have.items() - old.items()) | want
    assert not tags.plan(declared(want), after, [declared(old)])
    assert applied(tags.undo(change, have), after) == have


def test_only_an_external_dataset_leaves_another_datasets_table_alone():
    wanted, theirs = tags.cost_tags(DATASET, "lake"), {tags.DATASET_ID: "another"}

    assert not tags.plan(declared(wanted, NamespaceManagement.EXTERNAL), theirs)
    assert tags.plan(declared(wanted, NamespaceManagement.EXTERNAL), {}).put == wanted
    assert tags.plan(declared(wanted), theirs).put == wanted
