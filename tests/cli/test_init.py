"""`depot init` writes a project that works at once, and harms nothing that is there. The tutorial's test deploys it."""

import errno
import json
import re
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from packaging.requirements import Requirement

from depot_cli import installation
from depot_cli.commands import init
from tests.cli.apps import run, run_json

COMMIT = "0123abcd" * 5
GIT = {"vcs_info": {"vcs": "git", "commit_id": COMMIT, "requested_revision": "main"}}
READ_FLAGS = installation.cdk_flags


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Unpacking CDK's archive takes most of the command's time.
    monkeypatch.setattr(installation, "cdk_flags", dict)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_project_has_cdks_flags_and_a_test_that_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "cdk_flags", READ_FLAGS)
    folder = tmp_path / "my lake's $(é)"

    code, answer = run_json("init", folder)
    tested = subprocess.run([Path(sys.executable).with_name("pytest")], cwd=folder, capture_output=True, text=True)

    assert (code, tested.returncode) == (0, 0), tested.stdout
    assert "1 passed" in tested.stdout
    assert all((folder / name).is_file() for name in answer["files"])
    flags = json.loads((folder / "cdk.json").read_text())["context"]
    assert flags["@aws-cdk/aws-iam:minimizePolicies"] is True
    steps = yaml.safe_load((folder / ".github/workflows/pull-request.yml").read_text())["jobs"]["check"]["steps"]
    assert [step["run"] for step in steps[-3:]] == ["pytest", "cdk synth --quiet", "depot check"]


@pytest.mark.parametrize(
    ("name", "stack"),
    [
        ("shop", "Shop"),
        ("my data_lake.v2", "MyDataLakeV2"),
        ("2027 plans", "Lake2027Plans"),
        ("données", "Donnees"),
        ("データ", "Lake"),
        ("-rf", "Rf"),
        ('a"b\\ $(c) `d`', "ABCD"),
        ("new/and/deep", "Deep"),
        ("x" * 200, "X" + "x" * 63),
    ],
)
def test_any_folder_gives_a_valid_stack_name_and_a_cd_that_can_be_pasted(name, stack, tmp_path):
    result = run("init", "--", name)

    assert f'cdk.Stack(app, "{stack}")' in (tmp_path / name / "app.py").read_text()
    (_, target) = shlex.split(re.search("^  (cd .*)", result.stdout, re.MULTILINE)[1])
    assert (tmp_path / target, target.startswith("-")) == (tmp_path / name, False)


def test_it_fills_the_current_folder_and_leaves_other_files_alone(tmp_path):
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/mine.yml").write_text("mine")
    before = contents(tmp_path)

    result = run("init")

    assert (result.exit_code, "cd " in result.stdout) == (0, False)
    assert before.items() < contents(tmp_path).items()


@pytest.mark.parametrize("taken", ["shop", "shop/cdk.json", "shop/.github", "shop/.github/workflows/pull-request.yml"])
@pytest.mark.parametrize("is_link", [False, True], ids=["file", "link to nowhere"])
def test_one_clash_and_nothing_is_written(taken, is_link, tmp_path):
    path = tmp_path / taken
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(tmp_path / "nowhere") if is_link else path.write_text("mine")
    before = contents(tmp_path)

    result = run("init", "shop")

    assert (result.exit_code, contents(tmp_path)) == (2, before)
    assert f"would overwrite {taken}, so nothing was written" in result.stderr


def test_a_failure_midway_leaves_nothing_behind(tmp_path, monkeypatch):
    real_open = Path.open

    def fills_up(path, *arguments, **options):
        if path.name == "cdk.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", fills_up)

    result = run("init", "new/shop")

    assert (result.exit_code, contents(tmp_path)) == (2, {})
    assert "No space left on device" in result.stderr


def test_a_name_that_is_too_long_is_refused(tmp_path):
    result = run("init", "x" * 300)

    assert (result.exit_code, contents(tmp_path)) == (2, {})
    assert "choose another folder" in result.stderr


@pytest.mark.parametrize(
    ("origin", "source", "warning"),
    [
        ({"url": "https://example.com/depot.git", **GIT}, f"git+https://example.com/depot.git@{COMMIT}", None),
        ({"url": "https://me:SECRET@example.com:8443/d", **GIT}, f"git+https://example.com:8443/d@{COMMIT}", None),
        ({"url": "https://SECRET@example.com/d", **GIT}, f"git+https://example.com/d@{COMMIT}", None),
        (
            {"url": "ssh://git@example.com/all.git", "subdirectory": "libs/depot", **GIT},
            f"git+ssh://git@example.com/all.git@{COMMIT}#subdirectory=libs/depot",
            None,
        ),
        ({"url": "https://example.com/d.whl?token=SECRET#SECRET"}, "https://example.com/d.whl", None),
        ({"url": "file:///a%20b/depot", "dir_info": {"editable": True}}, "file:///a%20b/depot", "on this machine"),
        ({"url": "file:///depot", **GIT}, f"git+file:///depot@{COMMIT}", "on this machine"),
        ({"url": "file:///a\n--index-url ${X}"}, "file:///a--index-url%20%24%7BX%7D", "on this machine"),
        ({"url": "depot-constructs"}, init._UNKNOWN_SOURCE, "cannot tell"),
        ([], init._UNKNOWN_SOURCE, "cannot tell"),
        (None, init._UNKNOWN_SOURCE, "cannot tell"),
    ],
)
def test_the_requirements_take_depot_from_where_it_came_and_hold_no_secret(origin, source, warning, monkeypatch):
    real, installed = metadata.distribution, SimpleNamespace(read_text=lambda _: origin and json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda name: installed if name == "depot-constructs" else real(name))

    result = run("init")

    text = Path("requirements.txt").read_text()
    urls = {each.name: each.url for each in (Requirement(line) for line in text.splitlines() if line[0] != "#")}
    assert urls == {"depot-constructs": source, "aws-cdk-lib": None, "pytest": None}
    assert "SECRET" not in text + result.output
    assert warning in result.stderr if warning else result.stderr == ""
