"""The tutorial works as it is written, on `depot local`."""

from tests.docs.pages import DOCS, ROOT, blocks
from tests.docs.reader import follow, session

TUTORIAL = DOCS / "tutorial.md"


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    (tmp_path / "shop").mkdir()

    surprises = follow(TUTORIAL, tmp_path / "shop")

    assert not surprises, surprises


def test_the_readme_shows_only_output_that_the_tutorial_gets():
    readme, tutorial = (
        {each for block in blocks(page, "console") for each in session(block)}
        for page in (ROOT / "README.md", TUTORIAL)
    )

    assert "depot plan" in dict(readme)
    assert readme <= tutorial
