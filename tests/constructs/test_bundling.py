"""The archives that synth builds: what they hold, that Lambda could run them, and what a failed build says."""

import os
import platform
import socket
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import aws_cdk as cdk
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

import depot_constructs as depot
from depot_constructs import testing
from depot_constructs.functions import bundling
from tests.constructs.builders import Lake

LAYERS = sorted(path.stem for path in bundling.REQUIREMENTS.glob("*.txt"))
ELF_MACHINES = {"x86_64": 62, "arm64": 183}
LAMBDA = {
    "python_version": bundling.PYTHON_VERSION,
    "python_full_version": f"{bundling.PYTHON_VERSION}.0",
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
}
# What Lambda's own runtime gives a function that has no layer.
BOTO3 = ("boto3/", "botocore/", "dateutil/", "jmespath/", "s3transfer/", "six.py", "urllib3/")
# The handlers import these only when they log in.
LATE_IMPORTS = {"snowflake": ["snowflake.connector", "depot_adapters.snowflake.key"]}


def pins(layer):
    lines = (bundling.REQUIREMENTS / f"{layer}.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Depot's cache folder, empty."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    bundling.code_archive.cache_clear()
    yield tmp_path / "depot-constructs"
    bundling.code_archive.cache_clear()


@pytest.fixture
def closed_index(monkeypatch, tmp_path):
    """The URL of a port that is held and not listened on. uv knows no other index and has nothing cached."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    for name, value in {"UV_NO_CONFIG": "1", "UV_HTTP_RETRIES": "0", "UV_CACHE_DIR": str(tmp_path / "uv")}.items():
        monkeypatch.setenv(name, value)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/simple"


def everything(app):
    """A stack that has each of Depot's functions, with each layer that it can have."""
    lake = Lake(cdk.Stack(app, "Lake"), snowflake={})
    depot.LakeFormationSetup(lake.stack, "LakeFormation")
    orders = lake.dataset(s3tables={"snowflake": {"refresh_on_commit": True}})
    orders.grant_read(cdk.aws_iam.Role(lake.stack, "Reader", assumed_by=cdk.aws_iam.AccountRootPrincipal()))
    Lake(lake.stack, name="dev").dataset("Scratch")
    return lake


def test_skipped_bundling_builds_nothing(cache):
    everything(testing.app()).app.synth()

    assert not cache.exists()


@pytest.mark.parametrize("variable", ["UV_DEFAULT_INDEX", "PIP_INDEX_URL"])
def test_an_unreachable_index_is_named_with_the_fix_and_leaves_nothing_behind(
    cache, closed_index, monkeypatch, variable
):
    monkeypatch.setenv(variable, closed_index)

    with pytest.raises(depot.DepotError) as refusal:
        bundling.layer_archive("iceberg", "x86_64")

    assert closed_index in refusal.value.problem
    assert variable in refusal.value.fix
    assert "Environment(iceberg_layer=...)" in refusal.value.fix
    assert list(cache.iterdir()) == []


def test_layers_of_ones_own_need_no_index(cache, closed_index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", closed_index)
    stack = cdk.Stack(cdk.App(), "Lake")
    layer = cdk.aws_lambda.LayerVersion.from_layer_version_arn(stack, "Own", "arn:aws:lambda:us-east-1:1:layer:own:1")
    lake = Lake(stack, snowflake={}, snowflake_layer=layer, iceberg_layer=layer)
    lake.dataset()

    assert lake.resources("AWS::Lambda::LayerVersion") == {}
    assert list(cache.iterdir()) == [bundling.code_archive()]


def test_a_damaged_archive_is_built_again(cache):
    archive = bundling.code_archive()
    whole = archive.read_bytes()
    archive.write_bytes(whole[: len(whole) // 2])
    bundling.code_archive.cache_clear()

    assert bundling.code_archive().read_bytes() == whole


def test_a_cache_folder_that_cannot_be_made_is_named_with_the_fix(cache):
    cache.write_text("a file is in the way")

    with pytest.raises(depot.DepotError, match="Fix: set XDG_CACHE_HOME") as refusal:
        bundling.code_archive()

    assert refusal.value.where == str(cache)


@pytest.mark.parametrize("architecture", ELF_MACHINES)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_holds_binaries_for_its_architecture_and_fits_lambda(layer, architecture):
    path = bundling.layer_archive(layer, architecture)

    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(bundling.code_archive()) as code:
        heads = [archive.open(name).read(20) for name in archive.namelist() if ".so" in Path(name).suffixes]
        unzipped = sum(entry.file_size for entry in archive.infolist() + code.infolist())

    assert {(head[:4], int.from_bytes(head[18:], "little")) for head in heads} == {
        (b"\x7fELF", ELF_MACHINES[architecture])
    }
    assert unzipped < 250 * 2**20


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_pins_all_that_its_packages_require(layer):
    pinned, unmet = pins(layer), []
    folders = zipfile.Path(bundling.layer_archive(layer, "x86_64"), "python/").iterdir()
    packages = [metadata.PathDistribution(folder) for folder in folders if folder.name.endswith(".dist-info")]

    assert {canonicalize_name(package.name): package.version for package in packages} == pinned
    for package in packages:
        for needed in map(Requirement, package.requires or []):
            version = pinned.get(canonicalize_name(needed.name))
            applies = needed.marker is None or needed.marker.evaluate(LAMBDA)
            if applies and (version is None or version not in needed.specifier or needed.extras):
                unmet.append(f"{package.name} needs {needed}")
    assert unmet == []


@pytest.mark.parametrize("layer", LAYERS)
def test_the_rig_runs_the_versions_that_a_layer_pins(layer):
    assert {name: metadata.version(name) for name in pins(layer)} == pins(layer)


@pytest.fixture
def lambda_python():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the x86_64 layers run only on Linux on x86_64")
    # pyenv's shims answer only for a version that is selected.
    found = subprocess.run(
        [find_uv_bin(), "python", "find", "--no-python-downloads", "--no-project", bundling.PYTHON_VERSION],
        env=os.environ | {"PYENV_VERSION": bundling.PYTHON_VERSION},
        capture_output=True,
        text=True,
    )
    if found.returncode:
        pytest.skip(f"there is no Python {bundling.PYTHON_VERSION}: {found.stderr.splitlines()[-1]}")
    return found.stdout.strip()


def test_every_handler_imports_from_its_archives_alone_on_lambdas_python(lambda_python, tmp_path):
    handlers = {}
    for function in everything(testing.app()).resources("AWS::Lambda::Function").values():
        if (handler := function["Properties"]["Handler"]).startswith("depot_runtime."):
            layer = next((name for name in LAYERS if name.title() in str(function["Properties"].get("Layers"))), None)
            handlers.setdefault(layer, set()).add(handler.removesuffix(".handler"))
    assert handlers.keys() == {*LAYERS, None}
    with zipfile.ZipFile(bundling.code_archive()) as archive:
        archive.extractall(tmp_path / "task")

    for layer, modules in handlers.items():
        folder = tmp_path / (layer or "runtime")
        with zipfile.ZipFile(bundling.layer_archive(layer or "iceberg", "x86_64")) as archive:
            names = [name for name in archive.namelist() if layer or name.removeprefix("python/").startswith(BOTO3)]
            archive.extractall(folder, names)
        lines = [f"import sys; sys.path[:0] = {[str(tmp_path / 'task'), str(folder / 'python')]!r}"]
        lines += [f"from {module} import handler" for module in sorted(modules)]
        lines += [f"import {module}" for module in LATE_IMPORTS.get(layer, [])]
        run = subprocess.run([lambda_python, "-I", "-S", "-c", "\n".join(lines)], capture_output=True, text=True)

        assert (run.returncode, run.stderr) == (0, "")
