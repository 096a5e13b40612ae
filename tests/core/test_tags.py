"""Which of a table's tags a dataset changes."""

from hypothesis import given
from hypothesis import strategies as st

from depot_core import names, tags
from depot_core.steps import UNKNOWN
from depot_core.stored.properties import Declaration, Identity, NamespaceManagement

DATASET = Identity(environment="prod", alias="sales, EU", bucket="lake", bucket_arn="", namespace="sales")
TAGS = st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["", "1", "2"]))


def declared(wanted, management=NamespaceManagement.MANAGED):
    return Declaration(dataset=DATASET, path="Sales", management=management, tags=wanted)


def plan(want, have, earlier=(), deployed=("another",)):
    return next(tags.plan(want, {"t": have}, earlier, deployed.__contains__), None)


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
    change = plan(declared(want), have, [declared(old)]) or tags.ChangeTags((), {}, ())
    after = applied(change, have)

    assert after == dict(have.items() - old.items()) | want
    assert not plan(declared(want), after, [declared(old)])
    assert applied(change.undone(have), after) == have


def test_only_an_external_dataset_leaves_another_datasets_table_alone():
    wanted, theirs = tags.cost_tags(DATASET, "lake"), {tags.DATASET_ID: "another"}

    assert not plan(declared(wanted, NamespaceManagement.EXTERNAL), theirs)
    assert plan(declared(wanted, NamespaceManagement.EXTERNAL), {}).put == wanted
    assert plan(declared(wanted), theirs).put == wanted


def test_an_external_dataset_takes_over_a_table_whose_dataset_is_gone():
    wanted = tags.cost_tags(DATASET, "lake")

    assert plan(declared(wanted, NamespaceManagement.EXTERNAL), {tags.DATASET_ID: "gone"}).put == wanted


def test_a_plan_shows_a_tag_that_becomes_known_only_at_deploy_time():
    old, new = (declared({"team": value}) for value in ("sales", f"{UNKNOWN}/Team"))
    tables = {"orders": {"team": "sales"}}

    assert [list(step.put) for step in tags.plan(new, tables, [old], bool)] == [["team"]]
    assert list(tags.plan(new, tables, [new], bool)) == []
