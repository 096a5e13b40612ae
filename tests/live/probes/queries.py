"""Views over linked tables, what a query gives back, and a write from Snowflake."""

import json
import secrets
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow

from depot_core.stored.properties import Access, CatalogApi
from tests.live.aws import EMAIL
from tests.live.probe import NotTried, expect, must_work, probe, refusal


class View:
    """A secure view in an ordinary database, over a linked table with the rows 1 and 2."""

    def __init__(self, lab):
        self.snowflake, self.link = lab.snowflake, lab.snowflake.link(lab.aws.namespace(t=[1, 2]))
        self.schema = lab.snowflake.schema()
        self.name = f'{self.schema}."v"'

    def put(self, session, columns='"id", "email"'):
        select = f"SELECT {columns} FROM {self.link.table('t')}"
        session(f"CREATE OR REPLACE SECURE VIEW {self.name} COPY GRANTS COMMENT = 'digest' AS {select}")

    def share(self):
        database = self.schema.partition(".")[0]
        for what in (f"USAGE ON DATABASE {database}", f"USAGE ON SCHEMA {self.schema}", f"SELECT ON VIEW {self.name}"):
            self.snowflake.executor(f"GRANT {what} TO ROLE {self.snowflake.team.reader}")

    def read(self, where="", *bound):
        """The ids that the reader gets."""
        return sorted(self.snowflake.reader.values(f'SELECT "id" FROM {self.name} {where}', *bound))


def _shared_view(lab):
    view = View(lab)
    view.put(lab.snowflake.owner)
    view.share()
    return view


@probe
def view_over_linked(lab):
    view = View(lab)
    with must_work():
        view.put(lab.snowflake.owner)
        view.share()
        expect(view.read() == [1, 2], "the view did not give the table's rows")
    expect(refusal(lambda: view.link.ids("t", lab.snowflake.reader)), "the reader could read the table itself")
    return "the reader got the rows through the view, and was refused the table"


@probe
def view_keeps_grants(lab):
    view = _shared_view(lab)
    view.read()
    with must_work():
        view.put(lab.snowflake.owner, '"id" + 10 AS "id"')
        expect((found := view.read()) == [11, 12], f"the replaced view gave {found}")
    return "the reader got the new query's rows with no new grant"


@probe
def view_follows_recreation(lab):
    view = _shared_view(lab)
    if not view.link.recreate("t", [3]):
        raise NotTried("Snowflake listed no new table in five minutes")
    with must_work():
        expect((found := view.read()) == [3], f"the view gave {found}, and the new table holds [3]")
    return "the view gave the new table's row"


@probe
def bound_values(lab):
    view = _shared_view(lab)
    with must_work():
        found = [
            view.read('WHERE "id" = ? AND "email" = ?', 2, EMAIL),
            view.read('WHERE "id" = ?', "2"),
            view.read('WHERE "email" = ?', "x' OR 'a' = 'a"),
        ]
    expect(found == [[2], [2], []], f"a number, the same as text, and text with quotes gave {found}")
    return "a number matched also when it was bound as text, and text with quotes stayed text"


def _read_back(lab, data):
    space = lab.aws.namespace()
    space.bucket.catalog.create_table((space.name, "t"), data.schema).append(data)
    link = lab.snowflake.link(space)
    with must_work():
        return lab.snowflake.owner(f"SELECT * FROM {link.table('t')}")


@probe
def values_arrive_whole(lab):
    moment, big = datetime(2024, 2, 29, 23, 59, 59, 999999), 2**63 - 1
    plain = {
        "big": (big, pyarrow.int64()),
        "exact": (Decimal("1234567890123456789012345678.0123456789"), pyarrow.decimal128(38, 10)),
        "wall": (moment, pyarrow.timestamp("us")),
        "instant": (moment.replace(tzinfo=UTC), pyarrow.timestamp("us", "UTC")),
        "raw": (b"\x00\xff'", pyarrow.binary()),
    }
    nested = {
        "record": ({"n": big}, pyarrow.struct({"n": pyarrow.int64()})),
        "items": (["é", "a,b"], pyarrow.list_(pyarrow.string())),
        "pairs": ({"k": 1}, pyarrow.map_(pyarrow.string(), pyarrow.int64())),
    }
    columns = plain | nested
    (row,) = _read_back(lab, pyarrow.table({name: pyarrow.array([v], kind) for name, (v, kind) in columns.items()}))
    row |= {name: json.loads(row[name]) for name in nested if isinstance(row[name], str)}
    changed = {name: row[name] for name, (value, _) in columns.items() if row[name] != value}
    expect(not changed, f"these came back changed: {changed}")
    return f"values of {len(columns)} types came back equal"


@probe
def large_result(lab):
    texts = [secrets.token_hex(200) for _ in range(10_000)]
    found = _read_back(lab, pyarrow.table({"text": texts}))
    expect(sorted(row["text"] for row in found) == sorted(texts), f"{len(found):,} rows came back, of {len(texts):,}")
    return "all 10,000 rows, of 4 MB together, came back"


@probe
def write_from_snowflake(lab):
    space, role = lab.aws.namespace(t=[1]), lab.snowflake.team.writer
    rights = space.snowflake_rights(CatalogApi.AWS_S3TABLES, Access.WRITE)
    link = lab.snowflake.link(space, writes="ALL", integration=lab.snowflake.new_integration(rights)[0])
    link.grant("SELECT, INSERT, UPDATE, DELETE, TRUNCATE", "t", role)
    with must_work():
        lab.snowflake.as_role(role)(f"""INSERT INTO {link.table("t")} ("id", "email") VALUES (2, 'x')""")
    expect((found := space.ids("t")) == [1, 2], f"PyIceberg then read {found}")
    return "PyIceberg read the writer's row straight after the INSERT"
