"""Reads the manual: its pages, their fenced blocks, and the files that a reader has after pasting them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
SHELLS = ("console", "sh")
ADDITION, DEPLOYED = "add to app.py", "deployed"
SYNTH = "\napp.synth()\n"

_FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    kind: str
    title: str | None
    text: str
    line: int

    @property
    def file(self):
        """The name under which the reader saves the block, if it has one."""
        return None if self.title in (ADDITION, DEPLOYED) or self.kind == "diff" else self.title


@dataclass(frozen=True)
class Example:
    """A whole Python file, and the blocks that the page has added to it so far."""

    page: Path
    whole: Block
    additions: tuple[Block, ...] = ()

    @property
    def line(self):
        return (self.whole, *self.additions)[-1].line

    @property
    def source(self):
        if not self.additions:
            return self.whole.text
        before, synth, after = self.whole.text.rpartition(SYNTH)
        assert synth, f"{self}: the whole example has no app.synth() to put this block above"
        return "\n".join([before, *(block.text for block in self.additions)]) + synth + after

    def save(self, folder):
        """Writes app.py and the page's named files. Of several versions, the latest above the example counts."""
        named = [block for block in blocks(self.page) if block.file]
        for block in [*reversed(named), *(block for block in named if block.line < self.line)]:
            save(block, folder)
        (folder / "app.py").write_text(self.source, encoding="utf-8")
        return folder / "app.py"

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"


def blocks(page, *kinds):
    text, found = page.read_text(encoding="utf-8"), []
    for fence in _FENCE.finditer(text):
        kind, title = re.fullmatch(r'(.*?)(?: title="([^"]+)")?', fence[2]).groups()
        found.append(Block(kind, title, textwrap.dedent(fence[3]), text.count("\n", 0, fence.start(3))))
    return [block for block in found if not kinds or block.kind in kinds]


def examples(page):
    """For each whole example, a list of its states: as first shown, and then after each addition."""
    found = []
    for block in blocks(page, "python"):
        if block.title in (None, "app.py"):
            found.append([Example(page, block)])
        elif block.title == ADDITION:
            assert found, f"{name_of(page)}:{block.line}: there is no whole example above to add this block to"
            last = found[-1][-1]
            found[-1].append(Example(page, last.whole, (*last.additions, block)))
    return found


def save(block, folder):
    (folder / block.file).parent.mkdir(parents=True, exist_ok=True)
    (folder / block.file).write_text(block.text, encoding="utf-8")


def prose(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def for_pages(*kinds):
    """Runs a test for each page that has a block of such a kind, or for every page."""
    pages = [page for page in PAGES if not kinds or blocks(page, *kinds)]
    return pytest.mark.parametrize("page", pages, ids=name_of)
