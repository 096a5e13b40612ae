"""`testing.snapshot` follows what a team declares, and not the code of Depot's functions."""

import shutil
from pathlib import Path

import aws_cdk as cdk
import pytest
from aws_cdk import aws_lambda as lambda_
from aws_cdk.assertions import Template

import depot_runtime
from depot_constructs import testing
from depot_constructs.functions import bundling
from tests.constructs.builders import Lake


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Depot bundles from this copy of its functions' code and layers, which pin one small package to be quick."""
    runtime = shutil.copytree(Path(depot_runtime.__file__).parent, tmp_path / "depot_runtime")
    layers = shutil.copytree(bundling.REQUIREMENTS, tmp_path / "layers")
    for path in layers.glob("*.txt"):
        path.write_text("six==1.16.0\n")
    monkeypatch.setattr(depot_runtime, "__file__", str(runtime / "__init__.py"))
    monkeypatch.setattr(bundling, "REQUIREMENTS", layers)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield tmp_path
    bundling.code_archive.cache_clear()


def stacks(app, **dataset):
    bundling.code_archive.cache_clear()
    lake = Lake(cdk.Stack(app, "Lake"), snowflake={})
    lake.dataset(**dataset)
    nested = cdk.NestedStack(lake.stack, "Nested")
    lake.dataset("Clicks", "web.clicks", scope=nested, **dataset)
    return [lake.stack, nested]


@pytest.mark.parametrize("new_app", [testing.app, cdk.App], ids=["skipped", "bundled"])
def test_new_function_code_or_layer_pins_leave_a_snapshot_alone(copy, new_app):
    def look():
        built = stacks(new_app())
        return [testing.snapshot(stack) for stack in built], [Template.from_stack(stack).to_json() for stack in built]

    first, templates = look()
    changes = {
        "depot_runtime/handlers/guard.py": "handler = None\n",
        "layers/iceberg.txt": "six==1.17.0\n",
        "layers/snowflake.txt": "six==1.17.0\n",
    }
    for name, text in changes.items():
        (copy / name).write_text(text)
        earlier, (snapshots, templates) = templates, look()

        assert snapshots == first
        assert [new != old for new, old in zip(templates, earlier, strict=True)] == [new_app is cdk.App] * 2


def test_a_changed_dataset_changes_the_snapshot():
    before = stacks(testing.app())
    after = stacks(testing.app(), s3tables={"snowflake": {"refresh_interval_seconds": 600}})

    for old, new in zip(before, after, strict=True):
        assert testing.snapshot(old) != testing.snapshot(new)


@pytest.mark.parametrize("id", ["Loader", "DepotLoader"])
def test_a_teams_own_function_keeps_its_hash(tmp_path, id):
    def snapshot(text):
        (tmp_path / "index.py").write_text(text)
        stack = cdk.Stack(testing.app(), "Own")
        code = lambda_.Code.from_asset(str(tmp_path), asset_hash=text)
        lambda_.Function(stack, id, runtime=lambda_.Runtime.PYTHON_3_13, handler="index.handler", code=code)
        lambda_.LayerVersion(stack, f"{id}Layer", code=lambda_.Code.from_asset(str(tmp_path), asset_hash=text))
        return testing.snapshot(stack)["Resources"]

    before, after = snapshot("one = 1"), snapshot("two = 2")

    changed = [resource["Type"] for key, resource in before.items() if resource != after[key]]
    assert sorted(changed) == ["AWS::Lambda::Function", "AWS::Lambda::LayerVersion"]


def test_the_app_takes_context_and_an_apps_options(tmp_path):
    app = testing.app({"stage": "dev"}, outdir=str(tmp_path))

    assert (app.node.try_get_context("stage"), app.outdir) == ("dev", str(tmp_path))
    assert not cdk.Stack(app, "Lake").bundling_required
