"""Fails if the working tree's public API would break a program that was written against a given commit."""

import argparse
import io
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import griffe

from tools import public_api


def breakages(repository: Path, commit: str) -> list[str]:
    """Raises LookupError if git cannot read the commit."""
    command = ["git", "archive", "--format=zip", "--end-of-options", commit]
    archive = subprocess.run(command, cwd=repository, capture_output=True)
    if archive.returncode:
        raise LookupError(archive.stderr.decode(errors="replace").strip())
    with TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
        pairs = zip(public_api.load(Path(folder)), public_api.load(repository), strict=True)
        return [_explain(found) for old, new in pairs for found in griffe.find_breaking_changes(old, new)]


def _explain(breakage: griffe.Breakage) -> str:
    values = (breakage.old_value, breakage.new_value)
    argument = next((f"({value.name})" for value in values if isinstance(value, griffe.Parameter)), "")
    return f"{breakage.obj.path}{argument}: {breakage.kind.value}"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.api_check", description=__doc__)
    parser.add_argument("commit", help="such as the last release's tag; with make, AGAINST=<commit>")
    commit = parser.parse_args(arguments).commit
    try:
        found = breakages(Path.cwd(), commit)
    except LookupError as error:
        parser.error(f'cannot read "{commit}" ({error}). Fix: name a commit that this clone has fetched')
    print("\n".join(found) or f"Nothing that was public in {commit} has been broken.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
