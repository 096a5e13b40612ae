"""Depot as a team gets it: from a wheel or a git URL, outside the checkout, in an environment without pip."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from tests.docs.pages import DOCS, blocks, save

ROOT = Path(__file__).parents[1]
UV = find_uv_bin()
GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
CDK = f"aws-cdk-lib=={metadata.version('aws-cdk-lib')}"


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_working_tree(folder):
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init"], ["add", "."], ["commit", "--message", "The working tree"]):
        run(*GIT, *command, cwd=folder)
    return folder


class Project:
    """A team's folder, with a copy of app.py, and a virtual environment and a cache of its own."""

    def __init__(self, folder, source, requirement):
        self.folder, self.bin, self.cache = folder, folder / "venv/bin", folder / "cache/depot-constructs"
        shutil.copytree(source / "examples/packages", folder / "examples/packages")
        shutil.copy(source / "app.py", folder)
        run(UV, "venv", "--python", sys.executable, "venv", cwd=folder)
        run(UV, "pip", "install", "--python", self.bin / "python", requirement, CDK, cwd=folder)
        shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.env = {
            **{name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")},
            "CDK_CONTEXT_JSON": json.dumps(json.loads((source / "cdk.json").read_text())["context"]),
            "CDK_OUTDIR": "cdk.out",
            "XDG_CACHE_HOME": str(self.cache.parent),
            # These would move with it, and need not be filled again.
            "UV_CACHE_DIR": run(UV, "cache", "dir", cwd=folder).strip(),
            "JSII_RUNTIME_PACKAGE_CACHE_ROOT": str(shared / "aws/jsii/package-cache"),
        }

    def run(self, program, *arguments, **env):
        return run(self.bin / program, *arguments, cwd=self.folder, env=self.env | env)

    def synth(self, **env):
        """The template, and the bytes of each archive."""
        out = self.folder / "cdk.out"
        shutil.rmtree(out, ignore_errors=True)
        self.run("python", "app.py", **env)
        archives = {path.name: path.read_bytes() for path in out.glob("asset.*.zip")}
        return json.loads((out / "Depot.template.json").read_text()), archives

    def built(self):
        return {path.name: path.stat().st_mtime_ns for path in self.cache.iterdir()}


def test_a_wheel_and_a_git_url_both_work_and_give_the_same_assets(tmp_path):
    source = commit_working_tree(tmp_path / "source")
    run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist", cwd=source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")

    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    packages = {"depot_adapters", "depot_cli", "depot_constructs", "depot_core", "depot_local", "depot_runtime"}
    assert {name.split("/")[0] for name in names} == packages
    assert names >= {f"{package}/py.typed" for package in packages}
    assert names >= {f"depot_constructs/layers/{layer}.txt" for layer in ("iceberg", "snowflake")}

    results = []
    for name, requirement in {"wheel": wheel, "from git/é": f"git+{source.as_uri()}"}.items():
        project = Project(tmp_path / name, source, requirement)
        assert list(project.folder.glob("venv/lib/*/site-packages/pip")) == []
        results.append(project.synth())
        assert {"sales.orders", "web.clicks"} <= set(project.run("depot", "ls").split())
        # The other commands load these only when they run, and must need nothing that only the tests install.
        project.run("python", "-c", "from depot_cli.commands import convert, doctor, import_, refresh, retired, status")

    base = subprocess.run(
        [project.bin / "depot", "local", "--", "true"], env=project.env, capture_output=True, text=True
    )
    assert (base.returncode, "depot-constructs[local]" in base.stderr) == (2, True)

    assert results[0] == results[1]
    contents = [zipfile.ZipFile(path).namelist() for path in project.folder.glob("cdk.out/asset.*.zip")]
    marks = ["depot_runtime/__init__.py", "python/pyiceberg/__init__.py", "python/snowflake/connector/__init__.py"]
    assert sorted(mark for content in contents for mark in marks if mark in content) == marks

    built = project.built()
    assert project.synth(UV_OFFLINE="1", UV_CACHE_DIR=str(tmp_path / "empty")) == results[0]
    assert project.built() == built


def test_the_wheel_with_its_local_extra_deploys_a_new_project_by_command_and_from_a_test(tmp_path):
    source, shop = commit_working_tree(tmp_path / "source"), tmp_path / "shop"
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path / "dist", cwd=source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    run(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    programs = tmp_path / "venv/bin"
    run(UV, "pip", "install", "--python", programs / "python", f"{wheel}[local]", CDK, "pytest", cwd=tmp_path)
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    run(programs / "depot", "init", shop, cwd=tmp_path, env=variables)
    save(*blocks(DOCS / "reference/local.md", "python"), shop)

    script = (
        "cdk deploy >&2 && depot doctor >&2 && depot sql --csv 'SELECT * FROM dev_sales_orders.sales_orders.orders'"
    )
    printed = run(programs / "depot", "local", "--", "sh", "-c", script, cwd=shop, env=variables)

    assert printed.split() == ["id,status,total"]
    assert "2 passed" in run(programs / "pytest", cwd=shop, env=variables)
    assert list(tmp_path.glob("venv/lib/*/site-packages/duckdb_extension*")) == []


def test_the_suite_runs_the_lowest_cdk_that_is_declared():
    declared = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    (cdk,) = (requirement for requirement in declared if requirement.name == "aws-cdk-lib")

    assert [f"aws-cdk-lib=={limit.version}" for limit in cdk.specifier if limit.operator == ">="] == [CDK]
