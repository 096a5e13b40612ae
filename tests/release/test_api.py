"""The check of the public API against a commit, and the reference that is made from it."""

import shutil
import subprocess

import pytest

from tools import api_check, api_reference
from tools.public_api import ROOT

ARGUMENT = "        auto_delete_tables: bool = False,\n"
FIELD = "    writable: bool = False\n"


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for package in ("depot_constructs", "depot_core"):
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Release"]):
        subprocess.run([*git, *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def edit(committed, tmp_path, monkeypatch):
    copy = shutil.copytree(committed, tmp_path / "copy")
    monkeypatch.chdir(copy)

    def replace(file, old, new):
        text = (copy / file).read_text(encoding="utf-8")
        assert old in text
        (copy / file).write_text(text.replace(old, new), encoding="utf-8")

    return replace


def test_each_kind_of_break_fails_the_check_by_name(edit, capsys):
    edit("depot_constructs/dataset/construct.py", ARGUMENT, "")
    edit("depot_constructs/dataset/construct.py", "def grant_read(", "def grant_reading(")
    edit("depot_constructs/snowflake/config.py", FIELD, "")
    edit(
        "depot_constructs/snowflake/config.py",
        "refresh_interval_seconds: int = 3600",
        "refresh_interval_seconds: int = 60",
    )
    edit("depot_constructs/environment/executor.py", "    user: str\n", "    user: str\n    region: str\n")
    edit("depot_constructs/testing.py", "def snapshot(stack: Stack)", "def snapshot(scope: Stack)")
    edit("depot_constructs/__init__.py", '    "GlueCatalog",\n', "")
    edit("depot_core/stored/properties.py", '    EXTERNAL = "EXTERNAL"', '    FOREIGN = "FOREIGN"')

    assert api_check.main(["HEAD"]) == 1

    output = capsys.readouterr().out
    expected = [
        "Dataset.__init__(auto_delete_tables): Parameter was removed",
        "Dataset.grant_read: Public object was removed",
        "SnowflakeConfig.__init__(writable): Parameter was removed",
        "SnowflakeConfig.__init__(refresh_interval_seconds): Parameter default was changed",
        "SnowflakeExecutor.__init__(region): Parameter was added as required",
        "testing.snapshot(stack): Parameter was removed",
        "GlueCatalog: Public object was removed",
        "NamespaceManagement.EXTERNAL: Public object was removed",
    ]
    assert [line for line in expected if line not in output] == [], output


def test_additions_moves_and_private_changes_pass(edit, capsys):
    edit("depot_constructs/dataset/construct.py", ARGUMENT, f"{ARGUMENT}        owner: str | None = None,\n")
    edit("depot_constructs/snowflake/config.py", FIELD, f"    comment: str | None = None\n{FIELD}")
    edit("depot_constructs/dataset/construct.py", "def _grant(", "def _allow(")
    edit("depot_constructs/functions/bundling.py", "def code_archive(", "def code_zip(")
    edit("depot_constructs/snowflake/integration.py", "database: str | None) -> None", "name: str | None) -> None")
    edit("depot_core/stored/properties.py", "class Access(", "class Right(")
    edit("depot_constructs/__init__.py", "packages.package ", "packages.tables ")
    shutil.move("depot_constructs/packages/package.py", "depot_constructs/packages/tables.py")

    assert api_check.main(["HEAD"]) == 0, capsys.readouterr().out


@pytest.mark.usefixtures("edit")
def test_an_unknown_commit_is_no_pass(capsys):
    with pytest.raises(SystemExit, match="2"):
        api_check.main(["v9"])

    assert 'cannot read "v9"' in capsys.readouterr().err


def test_the_reference_is_current_and_explains_everything():
    page = api_reference.page()

    assert (ROOT / "docs/reference/api.md").read_text(encoding="utf-8") == page, "run `make docs`"
    assert [line for line in page.splitlines() if line.endswith("|  |")] == []
