"""Notices an assembly that is older than its app, so that a forgotten `cdk synth` does not read as an all-clear."""

import os
from pathlib import Path

from depot_cli import lock
from depot_cli.output import Line

_SOURCES = (".py", ".yaml", ".yml", ".json")


def if_stale(assembly: Path) -> list[Line]:
    """It looks only if the assembly is in a CDK project's folder, where `cdk synth` puts it."""
    project = assembly.absolute().parent
    if not (project / "cdk.json").is_file():
        return []
    written = (assembly / "manifest.json").stat().st_mtime
    for folder, children, files in os.walk(project):
        is_foreign = {"pyvenv.cfg", "manifest.json"}.intersection(files) and Path(folder) != project
        children[:] = [] if is_foreign else [each for each in children if each[0] != "." and each != "node_modules"]
        for path in () if is_foreign else (Path(folder, name) for name in files):
            if (
                path.suffix in _SOURCES
                and path.name != lock.FILE_NAME
                and path.is_file()
                and path.stat().st_mtime > written
            ):
                problem = f"{path.relative_to(project)} has changed since {assembly} was written."
                return [Line(f"{problem} If it is part of your app, run `cdk synth` and try again.", "yellow", 0)]
    return []
