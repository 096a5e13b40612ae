"""The local Snowflake runs queries over real rows, with Snowflake's rules for names, rights, views and masks."""

import pytest
from snowflake.connector.errors import ProgrammingError

from depot_local.snowflake import SnowflakeDouble, SqlError
from tests.local.test_snowflake_double import EXECUTOR, LINK, ORDERS, SHARE, integration


@pytest.fixture
def double():
    with SnowflakeDouble() as made:
        for _ in range(3):
            made.catalog.commit("sales", "orders", ["email"])
        made.sql(f"{integration()}; {LINK}; CREATE DATABASE plain", role=EXECUTOR)
        made.discover()
        yield made


def rows(double, text, role=EXECUTOR):
    return [list(row.values()) for row in double.sql(text, role=role)]


def code(double, text, role=EXECUTOR):
    with pytest.raises(SqlError) as caught:
        double.sql(text, role=role)
    return caught.value.code


def test_a_query_is_read_in_snowflakes_dialect(double):
    text = f"""WITH big AS (SELECT * FROM {ORDERS} WHERE "id" > 1)
        SELECT COUNT(*), IFF(MAX(o."id") = 3, CURRENT_ROLE(), 'no') AS who
        FROM big JOIN {ORDERS} o ON big."id" = o."id" """

    assert double.sql(text, role=EXECUTOR) == [{"COUNT(*)": 2, "WHO": EXECUTOR}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"SELECT id FROM {ORDERS}", 904),
        (f'SELECT "email"."part" FROM {ORDERS}', 904),
        ("SELECT * FROM db.sales.orders", 2003),
        (f"SELECT * FROM {ORDERS} AT(OFFSET => -60)", 2),
        ("SELECT * FROM read_text('/etc/hostname')", 2140),
        ("SELECT getenv('HOME')", 2140),
        ("SELECT 'a'::INT", 100038),
        ("SELECT FROM", 1003),
        (f"DELETE FROM {ORDERS}", 2),
        ("VACUUM", 1003),
        ("", 900),
    ],
)
def test_what_snowflake_would_refuse_or_is_not_modelled_is_refused(double, text, expected):
    assert code(double, text) == expected


def test_a_query_sees_a_commit_only_once_the_refresh_interval_has_passed(double):
    double.catalog.commit("sales", "orders")
    seen = []
    for seconds in (29, 1):
        double.let_pass(seconds)
        seen += rows(double, f"SELECT COUNT(*) FROM {ORDERS}")

    assert seen == [[3], [4]]


def test_a_subquery_needs_the_grant_too_and_a_view_reads_with_its_owners_rights(double):
    hidden = f'SELECT (SELECT MAX("id") FROM {ORDERS}) AS "most"'
    double.sql(f"CREATE SECURE VIEW plain.public.v AS {hidden}", role=EXECUTOR)
    for what in ("USAGE ON DATABASE plain", "USAGE ON SCHEMA plain.public", "SELECT ON VIEW plain.public.v"):
        double.sql(f"GRANT {what} TO ROLE analyst")

    assert (code(double, hidden, "ANALYST"), rows(double, "SELECT * FROM plain.public.v", "ANALYST")) == (2003, [[3]])

    double.sql("CREATE OR REPLACE VIEW plain.public.v COPY GRANTS AS SELECT 1 AS one", role=EXECUTOR)
    assert rows(double, "SELECT one FROM plain.public.v", "ANALYST") == [[1]]
    double.sql("CREATE OR REPLACE VIEW plain.public.v AS SELECT 1 AS one", role=EXECUTOR)
    assert code(double, "SELECT one FROM plain.public.v", "ANALYST") == 2003


def test_a_mask_hides_a_column_from_filters_too_and_goes_by_the_role(double):
    body = f"CASE WHEN CURRENT_ROLE() = '{EXECUTOR}' THEN v ELSE '***' END"
    double.sql(f"CREATE MASKING POLICY plain.public.p AS (v STRING) RETURNS STRING -> {body}", role=EXECUTOR)
    double.sql(f'ALTER ICEBERG TABLE {ORDERS} MODIFY COLUMN "email" SET MASKING POLICY plain.public.p', role=EXECUTOR)
    double.sql(SHARE.format("ALL"))
    text = f"""SELECT "email" FROM {ORDERS} WHERE "email" = 'email 1' OR "id" = 2"""

    assert (rows(double, text), rows(double, text, "ANALYST")) == ([["email 1"], ["email 2"]], [["***"]])
    assert code(double, f'ALTER ICEBERG TABLE {ORDERS} MODIFY COLUMN "id" SET MASKING POLICY plain.public.p') == 3530


def test_a_login_reads_rows_only_with_a_warehouse_and_its_values_are_bound(double):
    double.sql(f"CREATE WAREHOUSE w; GRANT USAGE ON WAREHOUSE w TO ROLE {EXECUTOR}")
    text = f'SELECT "id" FROM {ORDERS} WHERE "email" = ?'
    with double.connect(paramstyle="qmark") as connection, connection.cursor() as cursor:
        with pytest.raises(ProgrammingError, match="No active warehouse"):
            cursor.execute(text, ["email 2"])
        cursor.execute("USE WAREHOUSE w")

        assert [cursor.execute(text, [value]).fetchall() for value in ("email 2", "' OR ''='")] == [[(2,)], []]
