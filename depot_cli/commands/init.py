"""`depot init`: writes a small working project, whole or not at all."""

import json
import os
import re
import shlex
import unicodedata
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib import resources
from pathlib import Path
from string import Template

import click

from depot_cli import installation
from depot_cli.output import Line, Report
from depot_cli.reporting import reporting
from depot_core.errors import Code, DepotError

_TEMPLATES = (
    "app.py",
    "package.yaml",
    "test_app.py",
    "requirements.txt",
    ".gitignore",
    ".github/workflows/pull-request.yml",
)
_UNKNOWN_SOURCE = "file:///FILL-IN-WHERE-DEPOT-COMES-FROM"
"""pip fails on this. A bare name would make it install whatever PyPI has under that name."""
_NEXT_STEPS = {
    "pytest": "run the project's test",
    "cdk synth --quiet && depot check --accept": "write depot.lock.json, which the workflow needs",
    "depot local -- cdk deploy": "deploy to a local AWS and Snowflake",
}


@reporting
@click.argument("folder", type=click.Path(path_type=Path), default=".", metavar="[DIR]")
def command(folder: Path) -> Report:
    return run(folder)


def run(folder: Path) -> Report:
    source, stack = installation.depot_source(), stack_name(folder)
    files = _files(stack, source or _UNKNOWN_SOURCE)
    try:
        _refuse_clashes(folder, files)
        _write(folder, files)
    except OSError as error:
        problem = f"the project cannot be written here ({error.strerror}), so nothing was written"
        raise DepotError(str(folder), problem, fix="choose another folder") from error

    lines = [Line(f"Wrote a project with the stack {stack}:", "green"), *(Line(f"  {name}") for name in files)]
    lines += [Line(""), Line("Next:")]
    if folder.resolve() != Path.cwd():
        # cd would take a leading dash for an option.
        lines.append(Line(f"  cd {shlex.quote('./' * str(folder).startswith('-') + str(folder))}"))
    width = max(map(len, _NEXT_STEPS))
    lines += [Line(f"  {command:{width}}  # {purpose}") for command, purpose in _NEXT_STEPS.items()]
    document = {"folder": str(folder), "stack": stack, "files": list(files), "depot_source": source}
    return Report(document, lines, warnings=_warnings(source))


def stack_name(folder: Path) -> str:
    """Named after the folder, since two projects with one stack name would deploy over each other."""
    name = unicodedata.normalize("NFKD", Path(os.path.realpath(folder)).name).encode("ascii", "ignore").decode()
    joined = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", name))
    return (joined if joined[:1].isalpha() else f"Lake{joined}")[:64]


def _files(stack: str, source: str) -> dict[str, str]:
    values = {"stack": stack, "source": source, "cdk_version": installation.cdk_version()}
    files = {}
    for name in _TEMPLATES:
        template = resources.files("depot_cli") / "project_template" / f"{Path(name).name.lstrip('.')}.template"
        files[name] = Template(template.read_text(encoding="utf-8")).substitute(values)
    settings = {"app": "python app.py" if os.name == "nt" else "python3 app.py", "context": installation.cdk_flags()}
    return {**files, "cdk.json": json.dumps(settings, indent=2) + "\n"}


def _refuse_clashes(folder: Path, files: Mapping[str, str]) -> None:
    paths = [folder / name for name in files]
    # lexists also sees a link that leads nowhere.
    taken = {path for path in paths if os.path.lexists(path)}
    taken |= {parent for path in paths for parent in path.parents if os.path.lexists(parent) and not parent.is_dir()}
    if taken:
        raise DepotError(
            str(folder),
            f"the project would overwrite {', '.join(sorted(map(str, taken)))}, so nothing was written",
            fix="name a new folder, as in `depot init lake`, and copy from it what you need",
            code=Code.IN_USE,
        )


def _write(folder: Path, files: Mapping[str, str]) -> None:
    """A failure or Ctrl-C removes what was made, so that a second try meets no clash."""
    with ExitStack() as undo:
        for name, text in files.items():
            path = folder / name
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir()
                    undo.callback(_remove_if_empty, parent)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                undo.callback(path.unlink)
                file.write(text)
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _warnings(source: str | None) -> list[Line]:
    if source is None:
        problem = "Depot cannot tell where it was installed from, so requirements.txt cannot be installed yet."
    elif source.removeprefix("git+").startswith("file:"):
        problem = "requirements.txt takes Depot from a path on this machine, which CI and your team cannot reach."
    else:
        return []
    return [Line(f"{problem} Put the URL of Depot's repository there, as its comment shows.", "yellow", 0)]
