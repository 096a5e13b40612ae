import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depot_constructs.packages.package import Package, Table
from depot_core.errors import DepotError
from depot_core.tables.spec import TableSpec
from depot_core.tables.warnings import engine_warnings
from tests.core.tables.strategies import damaged

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "packages").iterdir())
HEAD = "name: p\nversion: 1.10\ntables:\n"
TABLE = HEAD + "- name: t\n  columns:\n    id: long\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")

    def read(content, suffix=".yaml"):
        path = folder / f"p{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Package.from_file(path)

    return read


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_means_the_same_however_it_was_saved(read, example, encoding):
    text = example.read_text("utf-8").replace("\n", "\r\n")
    specs = read(text.encode(encoding), example.suffix.upper())._specs

    assert specs == Package.from_file(str(example))._specs
    assert [engine_warnings(spec) for spec in specs] == [[]] * len(specs)


def test_yaml_turns_nothing_into_a_boolean_a_number_or_a_date(read):
    package = read(
        HEAD + "- name: 010\n  description: 2024-01-01\n  columns: {no: int, on: int, 2024: int, null: int, 1_0: int}\n"
        "  partition_by: [null, bucket(16, no), 2024]\n  properties: {a: 0.10, b: off}\n"
        "  compact: No\n  maxSnapshotAgeHours: 24.0\n  sort_by:\n"
    )
    expected = Table(
        name="010",
        description="2024-01-01",
        columns=dict.fromkeys(["no", "on", "2024", "null", "1_0"], "int"),
        partition_by=["null", "bucket(16,no)", "2024"],
        properties={"a": "0.10", "b": "off"},
        compact=False,
        max_snapshot_age_hours=24,
    )
    assert package.version == "1.10"
    assert package._specs == Package(name="p", version="1", tables=[expected])._specs


def test_json_may_have_tabs_and_escaped_emoji(read):
    table = {"name": "t", "description": '😀 "[x]": \\', "columns": {"id": "long"}, "compact": False, "sortBy": None}
    package = read(json.dumps({"format": 1.0, "name": "p", "version": 2, "tables": [table]}, indent="\t"), ".json")
    assert package._specs == Package(name="p", version="2", tables=[table])._specs


def test_tables_may_share_columns_through_an_anchor(read):
    package = read(
        HEAD + "- {name: a, columns: &c {id: long, n: int}}\n- {name: b, columns: {<<: *c, n: long, x: date}}"
    )
    assert [(c.name, c.declaration) for c in package._specs[1].columns] == [
        ("id", "long"),
        ("n", "long"),
        ("x", "date"),
    ]


def test_an_alias_means_the_latest_anchor_of_its_name(read):
    package = read(HEAD + "- {name: t, description: !!str null, columns: &t {a: &t int, b: &t long, c: *t}}\n---\n")
    assert [column.declaration for column in package._specs[0].columns] == ["int", "long", "long"]
    assert package._specs[0].description == "null"


BOMB = "a: &a [x,x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{f'*{old},' * 30}]\n" for old, new in zip("abcdef", "bcdefg", strict=True)
)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (TABLE + "    id: int\n", r'p.yaml:7: "id" is given twice, first at .*p.yaml:6'),
        (TABLE + "  sort_by: [id]\n  sortBy: [id]\n", ":8: sort_by is given twice"),
        (TABLE + "  partiton_by:\n  - id\n", ':7: "partiton_by" is not a key.*did you mean "partition_by"'),
        (TABLE + "    total: decimal\n", ':7: Table "t", column "total"'),
        (TABLE + "    Total: int\n", ':7: Table "t", column "Total".*call it "total"'),
        (TABLE + "  partition_by: [day(id)]\n", ':7: Table "t", partition_by'),
        (TABLE + "  target_file_size_mb: 64.5\n", ":7: .*not a whole number"),
        (TABLE + "    a: struct<b: int>\n", ":7: it is not valid YAML.*in quotes"),
        (TABLE + "\tx: int\n", ":7: .*Use plain spaces"),
        (TABLE + "    a: !long\n", ":7: .*YAML tag"),
        (TABLE + "    a: \0\n", ":7: .*control character"),
        (TABLE + '    a: "\\UFFFFFFFF"\n', "not valid YAML"),
        (TABLE + "---\nname: q\n", ":8: a second document"),
        (TABLE + TABLE.removeprefix(HEAD), 'p.yaml:7: Package "p": it has 2 tables'),
        (HEAD + "- {name: t, columns: {a: decimal(9,2)}}", ":4: .*or a comma in quotes"),
        (HEAD + "  t: {}", ":3: tables is not a list"),
        (TABLE.replace("name: p", "name:\u00a0p"), ":2: .*or the one above. Use plain spaces"),
        (f"```yaml\n{TABLE}```", ":1: it is not valid YAML"),
        ("format: 2\nviews: []\n", ":1: the format is .*upgrade"),
        ("name: p\ntables: []", ':1: "version" is missing'),
        ("# nothing\n", "it is empty"),
        ("- a", "not a package"),
        ((TABLE + "  description: café").encode("cp1252"), ":7: .*save the file as UTF-8"),
        ("a: &a [*a]", ":1: .*undefined alias"),
        (TABLE.replace("1.10", "1 0"), ":2: Package version"),
        (TABLE + "    a: list<timestamp_ns>\n", ":7: .*format_version=3"),
        (TABLE + "  description: '{{resolve:ssm:a}}'\n", ":7: .*dynamic reference"),
        (TABLE + "    a, sort_by: int\n  sort_by: []\n", ':7: Table "t", column "a, sort_by"'),
        (BOMB, "aliases written out"),
        ("a: &a [[[[[[x]]]]]]\nb: [[[[*a]]]]", ":1: it is nested more than 8"),
        ("[" * 100_000, "nested more than 8"),
        ("#" * (2**22 + 1), "over 4194304 bytes"),
    ],
    ids=lambda value: ascii(value[-30:]),
)
def test_a_mistake_in_yaml_is_refused_with_its_line(read, content, complaint):
    with pytest.raises(DepotError, match=complaint):
        read(content)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{\n"name": "a",\n"name": "b"}', ':3: "name" is given twice'),
        ('{\n"name": "a",\n\n"verson": 1}', ':4: "verson" is not a key'),
        ('{\n// why\n"name": "a"}', ":2: it is not valid JSON.*no comments"),
        ("[" * 100_000, "nested more than 8"),
        ("", "it is empty"),
        (
            '{"name": "p", "version": 1.5e+3, "tables": [{"name": "t", "description": "\\"{[", "compact": true,\r'
            '"columns": {"a": "int",\r"b":\r"lnog"}}]}',
            "p.json:3: Table",
        ),
    ],
    ids=["duplicate", "unknown", "comment", "deep", "empty", "column"],
)
def test_a_mistake_in_json_is_refused_with_its_line(read, content, complaint):
    with pytest.raises(DepotError, match=complaint):
        read(content, ".json")


MISTAKES = """\
name: my sales
tables:
- name: Orders
  columns:
    VendorID: lnog
    total: decimal
    total: int
    at: date
  column_descriptions:
    VendorID: Who sold it
    att: When
  partiton_by: [at]
  sort_by: [total desc, hour(at), nothing]
  compaction_strategy: sort
  properties:
    comment: a
    depot.a: b
  compact: perhaps
  target_file_size_mb: 1
- name: lines
  columns: [id]
  partition_by: [id]
"""


def test_all_of_a_files_mistakes_are_reported_at_once_and_each_only_once(read):
    with pytest.raises(DepotError) as refusal:
        read(MISTAKES)

    heading, *lines = str(refusal.value).splitlines()
    assert heading == "Depot found 16 mistakes:"
    numbers = [int(re.search(r"p\.yaml:(\d+): ", line)[1]) for line in lines]
    assert numbers == [1, 1, 3, 5, 5, 6, 7, 11, 12, 13, 13, 16, 17, 18, 19, 21]
    assert refusal.value.problem == '"version" is missing'


def test_a_file_full_of_mistakes_gets_the_first_hundred(read):
    with pytest.raises(DepotError, match=r"(?s)^Depot found 100 mistakes, and there may be more:.*:106: [^\n]*$"):
        read(TABLE + "".join(f"    c{n}: lnog\n" for n in range(1000)))


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    for path in (tmp_path / "missing.yaml", tmp_path):
        with pytest.raises(DepotError, match=f"{path.name}: cannot read it"):
            Package.from_file(path)


PIECES = [*"{}[]:,-?!|>#%'\"\n\t ", "&a ", "*a", "<<: ", "---\n", "\\ud800", "null", "[]", "{}", "9" * 5000, ""]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
@settings(max_examples=200)
@given(data=st.data())
def test_any_file_is_read_or_refused(read, example, data):
    content = data.draw(damaged(st.just(example.read_text("utf-8")), PIECES) | st.binary())
    try:
        package = read(content, example.suffix)
    except DepotError:
        return
    assert all(TableSpec.from_json(spec.to_json()).columns == spec.columns for spec in package._specs)


def test_renames_drops_and_retirements_are_read_from_a_file(read):
    found = read(
        HEAD + "- name: t\n  renamedFrom: old.t\n  columns: {id: long!, on: int}\n  identifier_fields: [id]\n"
        "  renamed_columns: {no: on}\n  droppedColumns: [2024]\nretired_tables: [010]\nreleasedTables: [off]\n"
    )
    hints = {"renamed_from": "old.t", "renamed_columns": {"no": "on"}, "dropped_columns": ["2024"]}
    expected = Table(name="t", columns={"id": "long!", "on": "int"}, identifier_fields=["id"], **hints)

    assert found._specs == (expected._spec,)
    assert (list(found.retired_tables), list(found.released_tables)) == (["010"], ["off"])
