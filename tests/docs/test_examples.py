"""The manual's Python runs when it is pasted into an empty folder, and does something."""

import ast
import inspect
import json
import re
import runpy
import sys

import aws_cdk as cdk
import pytest

from depot_cli import assembly
from depot_cli.commands import ls
from depot_constructs.functions import bundling
from tests.docs.pages import DEPLOYED, PAGES, ROOT, SYNTH, blocks, examples, for_pages, name_of


class Snapshot:
    """As syrupy's fixture: it keeps the first value that it is compared with."""

    def __eq__(self, value):
        return value == vars(self).setdefault("kept", json.loads(json.dumps(value)))


def run_tests(names):
    """Runs each test twice, so that a snapshot is first taken and then compared. Returns how many there are."""
    tests = [value for name, value in names.items() if name.startswith("test_")]
    for test in tests:
        fixtures = {"snapshot": Snapshot()} if "snapshot" in inspect.signature(test).parameters else {}
        test(**fixtures)
        test(**fixtures)
    return len(tests)


@pytest.fixture
def paste(tmp_path_factory, monkeypatch):
    """Runs an example in a folder of its own, and returns its names. Only the building of layers is skipped."""
    real_app = cdk.App

    def unbundled_app(*, context=None, **options):
        return real_app(context={"aws:cdk:bundling-stacks": [], **(context or {})}, **options)

    monkeypatch.setattr(cdk, "App", unbundled_app)
    monkeypatch.setattr(bundling, "layer_archive", lambda *_: pytest.fail("the block builds a layer"))
    monkeypatch.setattr("botocore.endpoint.Endpoint.make_request", lambda *_: pytest.fail(f'title it "{DEPLOYED}"'))

    def run(example):
        folder = tmp_path_factory.mktemp(f"{example.page.stem}-line-{example.line}-")
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            patch.syspath_prepend(folder)
            try:
                return runpy.run_path(str(example.save(folder)), run_name="__main__")
            finally:
                for module in folder.glob("*.py"):
                    sys.modules.pop(module.stem, None)

    return run


@for_pages("python")
def test_each_example_declares_a_dataset_and_each_addition_changes_the_templates(page, paste):
    for states in examples(page):
        earlier = None
        for example in states:
            names = paste(example)
            if run_tests(names) and "app" not in names:
                continue
            assert SYNTH in example.source, f"{example} does not call app.synth()"
            built = names["app"].synth()
            messages = [message for stack in built.stacks_recursively for message in stack.messages]
            folder = ROOT / built.directory
            templates = {path.relative_to(folder): path.read_text() for path in folder.rglob("*.template.json")}

            assert [m.entry.data for m in messages if m.level.name == "ERROR"] == [], str(example)
            assert ls.run(assembly.read(folder)).document["datasets"], f"{example} declares no dataset"
            assert templates != earlier, f"{example} changes no template"
            earlier = templates


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(block.title == DEPLOYED for block in blocks(page))], ids=name_of
)
def test_a_story_runs_the_python_that_needs_a_deploy(page):
    stories = [ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.glob("tests/*/test_*.py")]
    tests = [node for story in stories for node in story.body if getattr(node, "name", "").startswith("test_")]
    call = rf"run_examples\('{re.escape(name_of(page))}'"

    assert [text for text in map(ast.unparse, tests) if re.search(call, text) and "mark.skip" not in text]
