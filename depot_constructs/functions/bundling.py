"""Builds the functions' code and layers at synth, without Docker or pip, and keeps the archives between synths."""

import hashlib
import importlib
import os
import subprocess
import sys
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from depot_core.errors import DepotError

PYTHON_VERSION = "3.13"
REQUIREMENTS = Path(__file__).parents[1] / "layers"

_PLATFORMS = {"x86_64": "x86_64-manylinux_2_34", "arm64": "aarch64-manylinux_2_34"}
_PACKAGES = ("depot_core", "depot_adapters", "depot_runtime")
_BUILD_SECONDS = 600


@cache
def code_archive() -> Path:
    """The functions' code as a zip, whose name is a hash of its sources."""
    roots = [Path(str(importlib.import_module(package).__file__)).parent for package in _PACKAGES]
    # Reading as text evens out the line ends of a Windows checkout.
    sources = {
        path.relative_to(root.parent).as_posix(): path.read_text(encoding="utf-8")
        for root in roots
        for path in root.rglob("*.py")
    }

    def fill(folder: Path) -> None:
        for name, text in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())

    return _archive("\0".join(f"{name}\0{sources[name]}" for name in sorted(sources)), fill)


def layer_archive(name: str, architecture: str) -> Path:
    """A layer as a zip, whose name is a hash of its requirements and platform."""
    requirements = REQUIREMENTS / f"{name}.txt"
    platform = _PLATFORMS[architecture]

    def fill(folder: Path) -> None:
        command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
        command += ["--python", sys.executable, "--python-version", PYTHON_VERSION, "--python-platform", platform]
        command += ["--target", str(folder / "python"), "--requirements", str(requirements)]
        index = {"UV_DEFAULT_INDEX": url} if (url := os.environ.get("PIP_INDEX_URL")) else {}
        try:
            subprocess.run(
                command, env={**index, **os.environ}, check=True, capture_output=True, text=True, timeout=_BUILD_SECONDS
            )
        except subprocess.SubprocessError as error:
            raise DepotError(
                f"the {name} layer",
                f"installing {requirements} failed: {str(getattr(error, 'stderr', None) or error).strip()}",
                fix="make a package index reachable (UV_DEFAULT_INDEX or PIP_INDEX_URL names a private one), or pass "
                f"a layer of your own as Environment({name}_layer=...)",
            ) from error

    return _archive(f"{PYTHON_VERSION}\0{platform}\0{requirements.read_text(encoding='utf-8')}", fill)


def _archive(key: str, fill: Callable[[Path], None]) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "depot-constructs"
    archive = home / f"{hashlib.sha256(key.encode()).hexdigest()}.zip"
    if zipfile.is_zipfile(archive):
        return archive
    try:
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home) as scratch:
            content, draft = Path(scratch, "content"), Path(scratch, "draft.zip")
            fill(content)
            _zip(content, draft)
            draft.replace(archive)  # One step, so a synth running beside this one never sees half an archive.
    except OSError as error:
        raise DepotError(str(home), str(error), fix="set XDG_CACHE_HOME to a folder that you can write to") from error
    return archive


def _zip(folder: Path, target: Path) -> None:
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    with zipfile.ZipFile(target, "w") as archive:
        for name in sorted(files):
            # Scripts hold this machine's interpreter in their first line, and RECORD holds their hashes.
            if not name.startswith(("python/bin/", "python/Scripts/")) and not name.endswith(".dist-info/RECORD"):
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, files[name].read_bytes(), zipfile.ZIP_DEFLATED)
