"""What the manual or an error message points to exists."""

import ast
import re

from tests.docs.pages import ROOT, for_pages, prose


def headings(page):
    return re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)


@for_pages()
def test_each_link_leads_to_a_file_and_a_section(page):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in map(anchor_of, headings(target))):
            broken.append(link)

    assert broken == []


def anchor_of(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def test_the_pages_and_sections_that_messages_name_exist():
    sources = [*ROOT.glob("depot_*/**/*.py"), *ROOT.glob("lambdas/**/*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    named = {found for text in texts for found in re.findall(r'(docs/[\w/-]+\.md)(?:, "([^"]+)")?', text)}

    assert any(section for _, section in named)
    assert [file for file, _ in named if not (ROOT / file).is_file()] == []
    assert [(file, section) for file, section in named if section and section not in headings(ROOT / file)] == []
