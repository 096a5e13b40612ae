"""What synth checks and writes for queries, limited readers and masks."""

import json

import pytest
from aws_cdk import aws_iam as iam

import depot_constructs as depot
from depot_core.stored.properties import INTEGRATION_TYPE
from tests.constructs.builders import Lake, statements

POLICY = "GOVERNANCE.POLICIES.MASK"
CUSTOMERS = {"id": "long", "email": "string", "address": "struct<country:string>", "tags": "list<string>"}


def package(customers=None, **queries):
    tables = [
        depot.Table(**{"name": "customers", "columns": CUSTOMERS, **(customers or {})}),
        depot.Table(name="orders", columns={"id": "long", "email": "string", "total": "decimal(12,2)"}),
    ]
    listed = [depot.Query(name=name, sql=sql) for name, sql in queries.items()]
    return depot.Package(name="sales", version="1", tables=tables, queries=listed)


def declare(contents, *, executor=None, environment="prod", **config):
    lake = Lake(name=environment, snowflake={"warehouse": "WH"} if executor is None else executor)
    return lake, lake.dataset(name="sales", package=contents, s3tables={"snowflake": config})


def deployed(contents, **config):
    return declare(contents, **config)[0].only(INTEGRATION_TYPE)["Properties"]


def test_a_query_is_written_out_in_full_and_after_those_that_it_reads():
    contents = package(
        german="SELECT * FROM Countries WHERE country = 'DÉ';", countries="select id, address.country from customers"
    )

    texts = deployed(contents)["Queries"]

    assert all(text.isascii() for text in texts)
    assert [(each["Name"], each["Sql"].replace('"', "")) for each in map(json.loads, texts)] == [
        (
            "countries",
            "SELECT customers.id AS id, customers.address['country'] AS country "
            "FROM PROD_SALES.sales.customers AS customers",
        ),
        (
            "german",
            "SELECT countries.id AS id, countries.country AS country FROM countries AS countries "
            "WHERE countries.country = 'DÉ'",
        ),
    ]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("select nope from orders", "column 'nope' could not be resolved"),
        ("select id from orders group by id having max(nope) > 1", "column 'nope' could not be resolved"),
        ("select address.contry from customers", 'did you mean "country"'),
        ("select id from order_s", 'did you mean "orders"'),
        ("select id from secrets.public.orders", "not a table or a query of this package"),
        ("select id from q", "reads itself"),
        ("select count(*) from orders", "name it with AS"),
        ("select * from orders, customers", 'two columns called "id"'),
        ("select id from orders; drop table orders", "not one SELECT"),
        ("delete from orders", "not one SELECT"),
        ("", "not one SELECT"),
        ("select id\nfrom", "on line 2"),
        ("select " + "(" * 3000 + "1" + ")" * 3000 + " as a", "cannot be read"),
        ("select id from orders where id = ?", "needs no parameter"),
        *(
            (sql, "cannot tell")
            for sql in (
                "select object_construct(*) o from customers",
                "select hash(c.*) h from customers c",
                "select $2 as second from customers",
                "select identifier('email') as e from customers",
                "select id from identifier('customers')",
                "select id from table(result_scan(last_query_id()))",
            )
        ),
        ("select b from customers t(a, b)", "may not rename"),
    ],
)
def test_a_query_that_cannot_be_checked_is_refused(sql, words):
    with pytest.raises(depot.DepotError, match='Query "q"') as caught:
        package(q=sql)

    assert words in str(caught.value)


@pytest.mark.parametrize(
    "sql",
    [
        "select * from customers",
        "select id from customers order by email",
        "select id from customers group by id having email > 'a'",
        "select id as email from customers where email = 'a'",
        "select total from orders natural join customers",
        "select id from customers c where exists (select 1 from orders o where o.email = c.email)",
        "with all_of as (select * from customers) select id from all_of",
        "select id from orders union all select length(email) from customers",
        "select id from customers qualify row_number() over (partition by email order by id) = 1",
    ],
)
def test_a_query_may_not_use_a_masked_column_anywhere(sql):
    with pytest.raises(depot.DepotError, match=r'"q" uses the masked column "customers\.email"'):
        declare(package(q=sql), masking_policies={"customers.email": POLICY})


def test_the_same_name_in_another_declared_table_is_neither_masked_nor_suspect():
    contents = package(q="select email from orders", r="select * exclude (email) from customers")

    settings = deployed(contents, masking_policies={"customers.email": 'governance."my.policies".mask'})["Settings"]

    assert settings["MaskingPolicies"] == {"customers.email": 'GOVERNANCE."my.policies".MASK', "orders.email": ""}


RENAMED = {"columns": {"id": "long", "contact": "string"}, "renamed_columns": {"email": "contact"}}
REUSED = RENAMED | {"columns": {"id": "long", "contact": "string", "email": "string"}}
MASK = {"masking_policies": {"customers.email": POLICY}}


@pytest.mark.parametrize(
    ("customers", "config", "words"),
    [
        (RENAMED, MASK, 'mask "customers.contact" in its place'),
        (REUSED, MASK, 'mask "customers.contact" too'),
        ({"name": "clients", "renamed_from": "customers"}, MASK, 'mask "clients.email" in its place'),
        (None, {"masking_policies": {"custmers.email": POLICY}}, 'did you mean "customers.email"'),
        (None, {"masking_policies": {"customers.address": POLICY}}, "only columns of a simple type"),
        (None, {"masking_policies": {"email": POLICY}}, "not a table and its column"),
        (None, {"masking_policies": {"customers.email": "MASK"}}, "not the full name"),
        (None, {"masking_policies": {"customers.email": "A.B.C; DROP DATABASE A"}}, "not the full name"),
        (None, MASK | {"linked_database": False}, "would have no effect"),
        (None, {"limited_readers": {"INTERN": ["order"]}}, 'did you mean "orders"'),
        (None, {"limited_readers": {"INTERN": "orders"}}, "not a list"),
        (None, {"limited_readers": {"INTERN": []}}, "the list is empty"),
        (None, {"limited_readers": {"intern": ["orders"]}, "reader_roles": ["INTERN"]}, "only one of them"),
        (None, {"metadata_cache_level": "schema"}, "without metadata_cache_seconds"),
        (None, {"metadata_cache_level": "table", "metadata_cache_seconds": 1}, "not one of database, schema"),
    ],
)
def test_a_setting_that_would_not_protect_what_it_names_is_refused(customers, config, words):
    with pytest.raises(depot.DepotError) as caught:
        declare(package(customers), **config)

    assert words in str(caught.value)


def test_a_limited_reader_follows_a_rename_and_its_queries_are_kept_apart_from_tables():
    contents = package({"name": "clients", "renamed_from": "customers"}, q="select id from clients")

    settings = deployed(contents, limited_readers={"intern": ["customers", "q"]})["Settings"]

    assert (settings["LimitedReaders"], settings["QueryReaders"]) == ({"INTERN": ["clients"]}, {"INTERN": ["q"]})


@pytest.mark.parametrize(
    ("options", "words"),
    [({"executor": {}}, "need a warehouse"), ({"environment": "prod-transaction"}, "could match the name")],
)
def test_queries_are_refused_where_they_cannot_run_safely(options, words):
    with pytest.raises(depot.DepotError, match=words):
        declare(package(q="select id from orders"), **options)


def test_a_right_to_refresh_names_no_function_that_reads_rows():
    lake, dataset = declare(package(q="select id from orders"))
    for name, grant in {"Loader": dataset.grant_refresh, "Reader": dataset.grant_query}.items():
        grant(iam.Role(lake.stack, name, assumed_by=iam.AccountRootPrincipal()))

    policies = lake.resources("AWS::IAM::Policy")
    loader, reader = (
        str(statements(next(p for id, p in policies.items() if id.startswith(n)))) for n in ("Loader", "Reader")
    )

    assert ("depot-prod-transaction-" in loader, "depot-prod-query-" in loader) == (True, False)
    assert ("depot-prod-transaction-" in reader, "depot-prod-query-" in reader) == (False, True)


def test_a_mistake_in_a_files_query_has_its_line(tmp_path):
    file = tmp_path / "package.yaml"
    head = "name: s\nversion: 1\ntables:\n  - name: t\n    columns: {id: long}\nqueries:\n"
    file.write_text(head + "  - name: a\n    sql: select id from t\n  - name: b\n    sql: select di from t\n")

    with pytest.raises(depot.DepotError, match=r'package\.yaml:10: Query "b"'):
        depot.Package.from_file(file)
