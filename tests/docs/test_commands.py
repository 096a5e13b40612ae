"""Each `depot` and `make` command in the manual exists, and takes the options that it is given."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

import click

from depot_cli.main import main
from tests.docs.pages import ROOT, SHELLS, blocks, for_pages


def commands(page):
    """The words of each command in the shell blocks, and in the steps of a CI workflow."""
    lines = []
    for block in blocks(page, *SHELLS, "yaml"):
        prompt = {"console": r"\$ ", "yaml": r" *(?:- )?run: "}.get(block.kind, "")
        lines += re.findall(rf"^{prompt}(.*)", block.text.replace("\\\n", " "), re.MULTILINE)
    for line in lines:
        lexer = shlex.shlex(line, posix=True, punctuation_chars="&|;")
        lexer.whitespace_split = True
        for command in re.split(r"\0[&|;]+\0", "\0".join(lexer)):
            yield command.partition("\0>")[0].split("\0")


@for_pages(*SHELLS, "yaml")
def test_each_depot_and_make_line_is_a_real_command(page):
    makefile = (ROOT / "Makefile").read_text()

    for program, *arguments in commands(page):
        if Path(program).name == "depot":
            with suppress(click.exceptions.Exit):  # As after --help.
                context = main.make_context("depot", list(arguments))
                name, command, rest = main.resolve_command(context, arguments)
                command.make_context(name, rest, parent=context)
        elif program == "make":
            for word in arguments:
                variable, assigns, _ = word.partition("=")
                assert (f"$({variable})" if assigns else f"\n{word}:") in makefile
