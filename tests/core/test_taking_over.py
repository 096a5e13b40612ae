"""What `depot check` and `depot plan` say of an adoption and of a move, with the services assumed."""

from dataclasses import replace

import pytest

from depot_core import observed, plan
from depot_core.access.grants import Grantee
from depot_core.snowflake import adoption, found, model, orphans
from depot_core.snowflake.shares import READ, RevokeRole
from depot_core.stored.lock import Settings
from depot_core.stored.marker import Found, Marker
from depot_core.stored.properties import Access, CatalogApi, NamespaceManagement, SnowflakeSettings
from tests.cli.entries import PLAIN, app_of

LINKED = SnowflakeSettings(
    catalog_api=CatalogApi.AWS_GLUE, refresh_interval_seconds=3600, database_name="SALES", reader_roles=("ANALYST",)
)
KEPT = replace(PLAIN, stack="Old", stack_name="Old", settings=Settings(snowflake=LINKED))
FREE = replace(KEPT, hand_over=True)
ADOPTED = replace(KEPT, management=NamespaceManagement.ADOPTED, removal=None)
BY_HAND = replace(ADOPTED, integration="LAKE")
HEIR = replace(ADOPTED, stack="New", stack_name="New", integration="DEPOT_PROD_SALES_0123456789AB")
ADOPTS = {"adopt", "adopt-integration", "adopt-database", "grant-role"}
LETS_GO = {"release-integration", "release-database", "risky revoke-role"}


def planned(before, after):
    desired, previous = app_of(after)[0], app_of(before)[0]
    return plan.plan(desired, previous, observed.assume(desired, previous))


def kinds(steps):
    return {f"{each.said.risk} {each.said.kind}".removeprefix("safe ") for each in steps} - {"note"}


CASES = {
    "adopt": ([], [BY_HAND], ADOPTS),
    "nothing": ([BY_HAND], [BY_HAND], set()),
    "remove what was adopted": ([BY_HAND], [], {"risky removal", *LETS_GO}),
    "trade Depot's for one made by hand": ([KEPT], [BY_HAND], {*ADOPTS, "risky drop-database", "drop-integration"}),
    "hand over": ([KEPT], [FREE], {"hand-over"}),
    "take back": ([FREE], [KEPT], {"take-back"}),
    "leave": ([FREE], [], {"risky leave"}),
    "move": ([FREE], [HEIR], {"leave", "claim", *ADOPTS}),
    "move without adopt": (
        [FREE],
        [replace(HEIR, integration=None)],
        {"leave", "claim", "adopt", "refused name-taken"},
    ),
    "move without a hand-over": (
        [KEPT],
        [HEIR],
        {"refused move", "risky move", "risky drop-database", "drop-integration"},
    ),
}


@pytest.mark.parametrize(("before", "after", "expected"), CASES.values(), ids=CASES)
def test_each_change_is_a_step_with_its_risk(before, after, expected):
    assert kinds(planned(before, after)) == expected


def test_a_claim_that_names_another_database_is_refused():
    other = replace(HEIR, settings=Settings(snowflake=replace(LINKED, database_name="OTHER")))

    assert "set database_name to SALES" in str([each.said.fix for each in planned([FREE], [other])])


def linking(entry, **changes):
    return replace(entry, settings=Settings(snowflake=replace(LINKED, **changes)))


def test_a_claim_revokes_the_readers_that_it_leaves_out():
    assert "risky revoke-role" in kinds(planned([FREE], [linking(HEIR, reader_roles=())]))


def claimed_from_another_app(free, heir):
    """The plan of an app that has only the former stack's record to go by."""
    giver, nothing = app_of([free])[0], app_of([])[0]
    (old,) = giver.datasets
    name = heir.integration and old.identity.integration_name(old.stack.account, old.stack.region)
    desired = app_of([replace(heir, integration=name)])[0]
    (seen,) = (world := observed.assume(desired, nothing)).values()
    seen.records = observed.assume(giver, giver)[old.key].records
    seen.snowflake = observed.assume_handed_over(desired.datasets[0], seen.records.values(), nothing) or seen.snowflake
    return plan.plan(desired, nothing, world)


FORGETS = replace(HEIR, integration=None)
CLAIMS = {
    "the same settings": (FREE, HEIR, set(), ""),
    "no writes": (
        linking(FREE, writable=True, writer_roles=("LOADER",)),
        HEIR,
        {"risky revoke-role", "risky change-setting"},
        "keep it in writer_roles",
    ),
    "no adopt": (FREE, FORGETS, {"refused name-taken"}, "set adopt"),
    "no adopt, and made by hand": (replace(BY_HAND, hand_over=True), FORGETS, {"refused name-taken"}, "with adopt"),
    "another environment": (FREE, replace(HEIR, environment="team"), {"refused cannot-adopt"}, "environment name"),
    "no database": (
        FREE,
        linking(HEIR, database_name=None, reader_roles=()),
        {"refused cannot-adopt"},
        "take linked_database=False out",
    ),
    "no Snowflake": (FREE, replace(FORGETS, settings=Settings()), {"risky claim"}, "Snowflake executor"),
}


@pytest.mark.parametrize(("free", "heir", "expected", "fix"), CLAIMS.values(), ids=CLAIMS)
def test_a_claim_is_planned_from_the_former_stacks_record(free, heir, expected, fix):
    steps = [each for each in claimed_from_another_app(free, heir) if each.said.risk != "safe"]
    fixes = str([each.said.fix for each in steps])

    assert (kinds(steps), fix in fixes, "drop" in fixes) == (expected, True, False)


def test_no_name_is_made_up_for_an_integration_whose_account_is_unknown():
    (said,) = (each.said for each in planned([FREE], [FORGETS]) if each.said.refused)

    assert (said.object, "integration_name" in said.fix) == ("DEPOT_PROD_SALES_*", False)


def test_no_sql_is_advised_for_a_role_that_was_not_read():
    (dataset,) = app_of([HEIR])[0].datasets

    (refusal,), _ = adoption.take(dataset.stack.id, dataset.integration, model.Actual(), creating=True)

    assert refusal.error.fix == "in that stack, first deploy the dataset with hand_over=True"


@pytest.mark.parametrize(("waits_for", "risk"), [("", "risky"), ("New", "safe")])
def test_a_move_is_risky_for_aws_grantees_unless_the_new_stack_is_sure_to_go_first(waits_for, risk):
    desired, previous = app_of([HEIR])[0], app_of([FREE])[0]
    (old,) = previous.datasets
    old = replace(old, grantees=(Grantee(label="etl", access=Access.READ),))
    previous = replace(previous, datasets=(replace(old, stack=replace(old.stack, after=frozenset({waits_for}))),))

    steps = {each.said.kind: each.said for each in plan.plan(desired, previous, observed.assume(desired, previous))}

    assert (steps["leave"].risk, "refresh ARN changes" in steps["claim"].summary) == (risk, True)


@pytest.mark.parametrize(("now", "expected"), [(FREE, "claimed"), (KEPT, "refused move")])
def test_a_stack_whose_dataset_was_claimed_is_refused_only_a_change_to_it(now, expected):
    desired, previous, heir = (app_of([each])[0] for each in (now, FREE, HEIR))
    (seen,) = (world := observed.assume(desired, previous)).values()
    seen.records = observed.assume(heir, heir)[heir.datasets[0].key].records

    assert kinds(plan.plan(desired, previous, world)) == {expected}


def test_what_a_role_holds_on_every_table_is_noted_once():
    held = {f"table t{number}": {"ALL": READ} for number in range(500)}
    held["table t7"] = {"ALL": READ, "ONE": READ}

    assert found.note(held, "ALL") == {found.OTHER_TABLES: READ}
    assert found.note(held, "ONE") == {"table t7": READ}


def test_a_table_that_a_future_grant_missed_is_revoked_and_a_later_one_is_not():
    spared = found.note({"table old": {}, found.FUTURE_TABLES: {"R": READ}, found.DATABASE: {"R": ("USAGE",)}}, "R")

    assert RevokeRole("D", "R", READ, (), False, spared, "s", ("new", "old")).statements == [
        'REVOKE USAGE ON ALL SCHEMAS IN DATABASE "D" FROM ROLE "R"',
        'REVOKE SELECT ON ICEBERG TABLE "D"."s"."old" FROM ROLE "R"',
    ]


def marked(**notes):
    (dataset,) = app_of([BY_HAND])[0].datasets
    integration = model.wanted_integration(dataset.stack.id, dataset.integration)
    return dataset.stack.id, replace(integration, marker=Marker.parse(replace(integration.marker, **notes).comment))


def test_an_edited_marker_cannot_put_sql_into_a_restored_setting():
    _, integration = marked(found=Found(settings={"ENABLED": "FALSE COMMENT = 'x'", "REFRESH_INTERVAL_SECONDS": "30"}))

    assert [step.statements for step in adoption.let_go_of_integration(integration, as_found=True)] == [
        ['ALTER CATALOG INTEGRATION "LAKE" SET REFRESH_INTERVAL_SECONDS = 30'],
        ["ALTER CATALOG INTEGRATION \"LAKE\" SET COMMENT = ''"],
    ]


@pytest.mark.parametrize(("notes", "advice"), [({"free": True}, []), ({"found": Found()}, ["ALTER"])])
def test_nobody_is_advised_to_drop_what_was_adopted_or_handed_over(notes, advice):
    stack, integration = marked(**notes)

    assert [each.removal.split()[0] for each in orphans.marked(stack, (), {"LAKE": integration.marker}, {})] == advice
