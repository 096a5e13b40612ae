"""Queries and limited readers, as the Snowflake function deploys them."""

from dataclasses import replace
from functools import partial

import pytest

from depot_local.snowflake.parameters import CACHE
from tests.handlers import narrow, snowflake_stack
from tests.handlers.narrow import with_queries
from tests.handlers.snowflake_stack import CHANGES, INTEGRATION, dataset, identity

account = snowflake_stack.account
ROLES = {"reader_roles": ("ANALYST",), "query_readers": {"INTERN": ("ids",)}}
FIRST = with_queries({"ids": '"id"', "more": '"id"'}, **ROLES)
TENS = '"id" * 10 AS "id"'


@pytest.fixture(autouse=True)
def snowflake(account):
    narrow.prepare(account.snowflake)
    account.snowflake.catalog.commit("sales", "customers", ["email"])
    account.configure(warehouse="WH")
    return account.snowflake


@pytest.fixture
def view(snowflake):
    return partial(narrow.reads, snowflake, database="SALES_QUERIES")


def grant_by_hand(snowflake, name):
    targets = ("USAGE ON DATABASE SALES_QUERIES", 'USAGE ON SCHEMA SALES_QUERIES."sales"')
    targets += (f'SELECT ON VIEW SALES_QUERIES."sales"."{name}"',)
    snowflake.sql(";".join(f"GRANT {target} TO ROLE LOADER" for target in targets))


def test_a_limited_reader_gets_its_query_and_nothing_behind_it(account, snowflake, view):
    account.resource().deploy(FIRST)

    assert (view("ANALYST", "ids"), view("ANALYST", "more")) == ([1], [1])
    assert (view("INTERN", "ids"), view("INTERN", "more")) == ([1], None)
    assert snowflake.readable("INTERN") == set()
    assert all(each.secure for each in snowflake.databases["SALES_QUERIES"].schemas["sales"].views.values())


def test_a_changed_query_keeps_its_grants_and_an_unchanged_one_is_left_alone(account, snowflake, view):
    resource = account.resource().deploy(FIRST)
    grant_by_hand(snowflake, "ids")
    snowflake.statements.clear()

    resource.deploy(with_queries({"ids": TENS, "more": '"id"'}, **ROLES))

    assert (view("INTERN", "ids"), view("LOADER", "ids")) == ([10], [10])
    assert len(snowflake.sent(CHANGES + ".*_QUERIES")) == 1


@pytest.mark.parametrize(
    "change",
    [
        with_queries({"ids": TENS, "new": '"id"'}, reader_roles=("INTERN",)),
        with_queries({}),
        with_queries({"ids": '"id"', "more": '"id"'}, database_name="REVENUE", **ROLES),
        with_queries({"ids": '"id"'}, limited_readers={"ANALYST": ("orders",)}, query_readers={"ANALYST": ("ids",)}),
        replace(FIRST, settings=dataset(database_name=None).settings, queries=None),
    ],
    ids=["changed, added and removed", "all removed", "a renamed database", "a reader is limited", "no database"],
)
def test_each_change_rolls_back_with_the_grants_that_people_made(account, snowflake, view, change):
    resource = account.resource().deploy(FIRST)
    grant_by_hand(snowflake, "more")
    before = account.contents()

    resource.deploy_and_roll_back(change)

    assert account.contents() == before
    assert [view(role, "ids") for role in ("ANALYST", "INTERN", "LOADER")] == [[1], [1], None]
    assert [view(role, "more") for role in ("ANALYST", "INTERN", "LOADER")] == [[1], None, [1]]
    assert set(snowflake.databases["SALES_QUERIES"].schemas["sales"].views) == {"ids", "more"}


def test_the_views_follow_a_renamed_database_with_their_grants(account, snowflake):
    resource = account.resource().deploy(FIRST)
    grant_by_hand(snowflake, "ids")

    resource.deploy(with_queries({"ids": '"id"'}, database_name="REVENUE", **ROLES))

    assert narrow.reads(snowflake, "LOADER", "ids", database="REVENUE_QUERIES") == [1]
    assert "SALES_QUERIES" not in snowflake.databases


def test_a_rejected_query_fails_the_deploy_with_snowflakes_reason_and_leaves_nothing(account, snowflake):
    reason = account.resource().refuse(with_queries({"good": '"id"', "bad": 'NO_SUCH("id") AS "x"'}))

    assert 'rejects the query "bad"' in reason
    assert "Unknown function NO_SUCH" in reason
    assert set(snowflake.databases) == {"GOVERNANCE"}


def test_depot_replaces_and_drops_nothing_that_it_did_not_make(account, snowflake, view):
    resource = account.resource().deploy(FIRST)
    snowflake.sql('CREATE VIEW SALES_QUERIES."sales"."theirs" AS SELECT 7 AS "id"', role=snowflake.role)
    snowflake.sql(f"GRANT ROLE {snowflake.role} TO ROLE ACCOUNTADMIN; CREATE TABLE SALES_QUERIES.PUBLIC.KEPT (ID INT)")

    assert "is not Depot's" in resource.refuse(with_queries({"theirs": '"id"'}))
    resource.delete()

    left = snowflake.databases["SALES_QUERIES"]
    assert (set(left.schemas["sales"].views), set(left.schemas["PUBLIC"].plain_tables)) == ({"theirs"}, {"KEPT"})
    assert left.grants == set()
    account.resource().deploy(FIRST)
    assert view("INTERN", "ids") == [1]


@pytest.mark.parametrize("role", ["ACCOUNTADMIN", "DEPOT_DEPLOYER"], ids=["hidden", "visible"])
def test_a_database_of_that_name_that_is_not_depots_is_refused(account, snowflake, role):
    snowflake.sql("CREATE DATABASE SALES_QUERIES", role=role)

    assert "set another database_name" in account.resource().refuse(FIRST)
    assert set(snowflake.databases) == {"GOVERNANCE", "SALES_QUERIES"}


def test_another_namespace_under_the_same_database_name_gives_the_views_back_in_a_rollback(account, snowflake, view):
    account.resource().deploy(FIRST)
    snowflake.catalog.commit("other", "orders")

    account.resource().deploy_and_roll_back(with_queries({"ids": TENS}, of=identity("other"), tables=("orders",)))

    assert view("INTERN", "ids") == [1]


def test_the_views_move_to_another_stack_and_a_claim_may_not_change_them(account, snowflake, view):
    old = account.resource().deploy(FIRST).deploy(replace(FIRST, hand_over=True))
    adopting = replace(FIRST.dataset, integration=INTEGRATION)
    new = account.resource("New")

    assert "declare the query as that stack did" in new.refuse(with_queries({"ids": '"id"'}, of=adopting))
    new.deploy_and_roll_back(replace(FIRST, dataset=adopting, settings=dataset(reader_roles=("LOADER",)).settings))
    assert [view(role, "ids") for role in ("ANALYST", "INTERN", "LOADER")] == [[1], [1], None]

    snowflake.after_statement = lambda: pytest.fail("lost") if view("INTERN", "ids") is None else None
    new.deploy(replace(FIRST, dataset=adopting))
    old.delete()
    assert view("INTERN", "ids") == [1]


def test_a_limited_reader_gains_and_loses_single_tables(account, snowflake):
    resource = account.resource().deploy(with_queries({}, limited_readers={"INTERN": ("orders",)}))
    assert snowflake.readable("INTERN") == {"SALES.sales.orders"}

    resource.deploy_and_roll_back(with_queries({}, reader_roles=("INTERN",)))
    assert snowflake.readable("INTERN") == {"SALES.sales.orders"}

    resource.deploy(with_queries({}, limited_readers={"INTERN": ("customers",)}))
    assert snowflake.readable("INTERN") == {"SALES.sales.customers"}

    resource.deploy(with_queries({}))
    assert snowflake.sql("SHOW GRANTS TO ROLE INTERN") == []


def test_the_cache_moves_between_the_database_and_the_schema(account, snowflake):
    snowflake.preview = True
    resource = account.resource().deploy(dataset(metadata_cache_seconds=60))
    database = snowflake.databases["SALES"]
    on_schema = dataset(metadata_cache_seconds=5, cache_on_schema=True)

    resource.deploy_and_roll_back(on_schema)
    assert (database.parameters, database.schemas["sales"].parameters) == ({CACHE: 60}, {})

    resource.deploy(on_schema)
    assert (database.parameters, database.schemas["sales"].parameters) == ({}, {CACHE: 5})
