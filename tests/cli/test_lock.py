import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depot_cli import lock
from depot_core import locking
from depot_core.errors import DepotError
from depot_core.stored.lock import Lock
from tests.cli.entries import app_of

TEXT = (Path(__file__).parent / "lock-v1.json").read_text()
LOCK = lock.parse(TEXT.encode(), "lock")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


def test_the_first_format_reads_as_it_was_written():
    (entry,) = LOCK.datasets

    assert (entry.alias, entry.bucket, entry.namespace) == ("sales.orders", "depot-prod-data", "sales_orders")
    assert entry.tables["orders"].columns == {"id": "long!", "total": "decimal(12,2)", "units": "int"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_an_editor_may_change_the_encoding_and_line_ends(encoding):
    assert lock.parse(TEXT.replace("\n", "\r\n").encode(encoding), "lock") == LOCK


def twice():
    document = json.loads(TEXT)
    return json.dumps({**document, "Datasets": document["Datasets"] * 2})


REFUSED = {
    "appears twice": TEXT.replace('"id": "long!"', '"id": "long!", "id": "int"'),
    'dataset "sales.orders" twice': twice(),
    "has no Removal": TEXT.replace('"Removal"', '"removal"'),
    "Tables is missing": TEXT.replace('"Tables"', '"Table"'),
    'column "id"': TEXT.replace("long!", "lung!"),
    "recursion": "[" * 100_000,
    "over 32 MB": " " * lock.MAX_BYTES + TEXT,
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_damaged_lock_is_refused_rather_than_misread(words):
    with pytest.raises(DepotError, match=words) as caught:
        lock.parse(REFUSED[words].encode(), "the.lock")

    assert caught.value.where == "the.lock"
    assert "version control" in caught.value.fix


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


def compares_or_is_refused(content):
    with suppress(DepotError):
        assert all(each.said.fix for each in locking.findings(lock.parse(content, "lock"), *app_of(LOCK.datasets)))


@given(st.integers(0, 1000), JSON)
def test_any_value_anywhere_is_read_or_refused(position, value):
    document = json.loads(TEXT)
    found = list(places(document))
    parent, key = found[position % len(found)]
    parent[key] = value

    compares_or_is_refused(json.dumps(document).encode())


@given(st.integers(0, len(TEXT)), st.integers(0, 20), st.binary(max_size=8))
def test_any_bytes_anywhere_are_read_or_refused(start, length, noise):
    compares_or_is_refused(TEXT.encode()[:start] + noise + TEXT.encode()[start + length :])


def test_a_write_that_fails_leaves_the_old_lock_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / lock.FILE_NAME
    path.write_text(TEXT)
    monkeypatch.setattr("os.fsync", full)

    with pytest.raises(DepotError, match="No space left"):
        lock.write(path, Lock(()))

    assert path.read_text() == TEXT
    assert list(tmp_path.iterdir()) == [path]
