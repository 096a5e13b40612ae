"""The tutorial and some how-to pages work as they are written, on `depot local`."""

import pytest
from click.testing import CliRunner

from depot_cli.main import main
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


@pytest.mark.parametrize("page", ["check-pull-requests", "read-a-record", "hide-personal-data"])
def test_a_how_to_page_works_in_a_new_project(page, tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0

    surprises = follow(DOCS / f"how-to/{page}.md", tmp_path)

    assert not surprises, surprises
