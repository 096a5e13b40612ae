import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depot_constructs.package import Package, Table
from depot_runtime.core.errors import DepotError
from depot_runtime.core.tables.spec import TableSpec
from depot_runtime.core.tables.warnings import engine_warnings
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
        (TABLE + "    a: struct<b: int>\n", ":7: it is not valid YAML.*needs quotes"),
        (TABLE + "\tx: int\n", ":7: .*use spaces"),
        (TABLE + "    a: !long\n", ":7: .*YAML tag"),
        (TABLE + "    a: \0\n", ":7: .*control character"),
        (TABLE + '    a: "\\UFFFFFFFF"\n', "not valid YAML"),
        (TABLE + "---\nname: q\n", ":8: a second document"),
        (TABLE + TABLE.removeprefix(HEAD), 'p.yaml: Package "p": it has 2 tables'),
        (HEAD + "- {name: t, columns: {a: decimal(9,2)}}", ":4: .*put the value in quotes"),
        (HEAD + "  t: {}", ":3: tables is not a list"),
        (TABLE.replace("name: p", "name:\u00a0p"), ":1: .*no-break spaces"),
        (f"```yaml\n{TABLE}```", ":1: .*Markdown fence"),
        ("format: 2\nviews: []\n", ":1: the format is .*upgrade"),
        ("name: p\ntables: []", "has no version"),
        ("# nothing\n", "it is empty"),
        ("- a", "not a package"),
        ((TABLE + "  description: café").encode("cp1252"), ":7: .*save the file as UTF-8"),
        ("a: &a [*a]", "no anchor"),
        (BOMB, "aliases written out"),
        ("a: &a [[[[[[x]]]]]]\nb: [[[[*a]]]]", ":2: it is nested more than 8"),
        ("[" * 100_000, "nested more than 8"),
        ("#" * (2**20 + 1), "over 1048576 bytes"),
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
        ('{\n// why\n"name": "a"}', ':2: it is not valid JSON.*near "// why"'),
        ("[" * 100_000, "nested more than 8"),
        ("", "it is empty"),
    ],
    ids=["duplicate", "unknown", "comment", "deep", "empty"],
)
def test_a_mistake_in_json_is_refused_with_its_line(read, content, complaint):
    with pytest.raises(DepotError, match=complaint):
        read(content, ".json")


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
