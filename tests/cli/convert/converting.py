"""Runs `depot convert`, and loads what it prints as a user's app would."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import depot_constructs as depot
from tests.cli.apps import run, run_json

SAMPLES = Path(__file__).with_name("samples")


@dataclass(frozen=True)
class Converted:
    code: int
    package: depot.Package
    tables: dict
    """Each table's settings, by its name."""
    stdout: str
    stderr: str

    @property
    def left_out(self):
        return [line.removeprefix("Left out: ") for line in self.stderr.splitlines() if line.startswith("Left out: ")]


def convert(file, *options):
    result = run("convert", file, *options)
    assert result.stdout, result.stderr
    with TemporaryDirectory() as folder:
        (saved := Path(folder, "package.yaml")).write_text(result.stdout, encoding="utf-8")
        package = depot.Package.from_file(saved)
    tables = {each["name"]: {key: each[key] for key in each if key != "name"} for each in package.tables}
    return Converted(result.exit_code, package, tables, result.stdout, result.stderr)


def refusal(file, *options):
    code, answer = run_json("convert", file, *options)
    assert (code, answer["error"]["code"]) == (2, "invalid-input"), answer
    return "{where}: {problem}. Fix: {fix}".format(**answer["error"])
