"""Follows a page as a reader does: saves its files, makes its edits, and types its commands into one shell."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.docs.pages import ROOT, blocks, examples, save

_DONE = "finished-with-exit-code"
_VARIES = re.compile(
    r"""\d{4}-\d\d-\d\dT[\d:]{8}Z  # A commit's time.
    | \b\d{15,}\b                  # A snapshot's id.
    | (?<=stale\ )(\d+m\ )?\d+[sm]\b  # The lag.
    | [\d.]+\ (bytes|kB)\b""",
    re.VERBOSE,
)


def follow(page, folder):
    """Returns a report of each command that did not do what the page shows. `sh` blocks are not run."""
    apps = {example.line: example for states in examples(page) for example in states}
    surprises = []
    with _shell(folder) as run:
        for block in blocks(page):
            if block.line in apps:
                (folder / "app.py").write_text(apps[block.line].source, encoding="utf-8")
            elif block.file:
                save(block, folder)
            elif block.kind == "diff":
                _edit(folder / block.title, block.text)
            elif block.kind == "console":
                for command, shown in session(block):
                    code, printed = run(command)
                    # A page may leave out the output of a command that succeeds.
                    if not (matches(shown, printed) if shown else code == 0):
                        surprises.append(f"$ {command}\n{printed}[exit code {code}]\nThe page shows:\n{shown}")
    return "\n".join(surprises)


def session(block):
    """Each command of a console block, with the output that is shown below it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE)


def matches(shown, printed):
    """Lines may be wrapped anywhere, and a line of three dots stands for any text."""

    def plain(text):
        return _VARIES.sub("#", " ".join(text.split()))

    parts = re.split(r"^ *\.\.\.$", shown, flags=re.MULTILINE)
    return bool(re.fullmatch(".*".join(re.escape(plain(part)) for part in parts), plain(printed)))


def _edit(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    text = path.read_text(encoding="utf-8")
    assert text.count(old) == 1, f"{path.name} does not have these lines once:\n{old}"
    path.write_text(text.replace(old, new), encoding="utf-8")


@contextmanager
def _shell(folder):
    """The shell that `depot local` opens reads the same pipe, so later commands run inside it."""
    tools = [Path(sys.executable).parent, ROOT / ".tools/node_modules/.bin", os.environ["PATH"]]
    shell = subprocess.Popen(
        ["bash"],
        cwd=folder,
        env={**os.environ, "PATH": os.pathsep.join(map(str, tools)), "SHELL": "bash", "NO_COLOR": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        start_new_session=True,
    )

    def run(command):
        print(f"$ {command}")
        print(f"{command}\necho {_DONE} $?", file=shell.stdin, flush=True)
        printed = ""
        for line in shell.stdout:
            text, done, code = line.partition(_DONE)
            printed += text
            print(text, end="")
            if done:
                return int(code), printed
        raise AssertionError(f"the shell ended at `{command}`:\n{printed}")

    with shell:
        try:
            yield run
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
            raise
