"""Each example app is clean under CDK's strict validation, cdk-nag and cfn-lint, and matches its snapshot."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import aws_cdk as cdk
import pytest
from syrupy.extensions.json import JSONSnapshotExtension

from depot_constructs import testing

ROOT = Path(__file__).parents[1]
APPS = [ROOT / "app.py", *sorted((ROOT / "examples").glob("*.py"))]
CONTEXT = json.loads((ROOT / "cdk.json").read_text())["context"]

# A process of its own, since CDK reads CDK_VALIDATION from the environment that Node starts with. It serves all the
# apps, because starting the validator takes longer than any of them.
VALIDATE = """
import json, pathlib, runpy, sys
import aws_cdk as cdk
from cdk_nag import AwsSolutionsChecks
from depot_constructs import testing

context, folder, *paths = sys.argv[1:]
for path in paths:
    app = testing.app(json.loads(context), outdir=f"{folder}/{pathlib.Path(path).stem}")
    cdk.Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    cdk.App = lambda: app
    runpy.run_path(path, run_name="__main__")
"""


def test_every_example_passes_every_linter(tmp_path):
    from cfnlint.api import lint

    context = json.dumps({**CONTEXT, "@aws-cdk/core:validateAgainstDefaultRules": True})
    command = [sys.executable, "-c", VALIDATE, context, tmp_path, *APPS]
    run = subprocess.run(command, env=os.environ | {"CDK_VALIDATION": "true"}, capture_output=True, text=True)

    assert (run.returncode, run.stderr) == (0, "")
    for path in APPS:
        report = json.loads((tmp_path / path.stem / "validation-report.json").read_text())
        assert [violation for plugin in report["pluginReports"] for violation in plugin["violations"]] == []
    # The teams' stacks differ only in names, so one stands for all.
    templates = [path for path in tmp_path.glob("*/*.template.json") if path.parent.name != "many_teams"]
    templates += [tmp_path / f"many_teams/{name}.template.json" for name in ("Platform", "Sales")]
    findings = [str(finding) for template in templates for finding in lint(template.read_text())]
    # CDK makes every function depend on its role as well as refer to it, which W3005 calls needless.
    assert [finding for finding in findings if not re.search(r"W3005.*Role.*Function.*/Role", finding)] == []


@pytest.mark.parametrize("path", [path for path in APPS if path.stem != "many_teams"], ids=lambda path: path.stem)
def test_an_example_matches_its_snapshot(path, monkeypatch, snapshot):
    monkeypatch.setattr(cdk, "App", lambda: testing.app(CONTEXT))

    stack = runpy.run_path(str(path))["stack"]

    assert testing.snapshot(stack) == snapshot(extension_class=JSONSnapshotExtension)
