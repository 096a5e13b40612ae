"""What the manual tells a reader to paste works, and what it or an error message points to exists."""

import ast
import inspect
import json
import re
import shlex
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import aws_cdk as cdk
import click
import pytest
import yaml
from aws_cdk import aws_iam as iam
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot
from depot_cli.main import main
from depot_constructs import testing
from depot_constructs.functions import bundling
from depot_local.snowflake import SnowflakeDouble

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
DEPLOYED = 'python title="deployed"'
SHELLS = ("console", "sh", "bash", "shell")
CONTEXT = json.loads((ROOT / "cdk.json").read_text())["context"]


@dataclass(frozen=True)
class Block:
    kind: str
    text: str
    line: int


def blocks(page, *kinds):
    text = page.read_text(encoding="utf-8")
    found = [Block(m[2], textwrap.dedent(m[3]), text.count("\n", 0, m.start(3))) for m in FENCE.finditer(text)]
    return [block for block in found if not kinds or block.kind in kinds]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def headings(page):
    return re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)


def for_pages(*kinds):
    """Those with such a block, or else all."""
    pages = [page for page in PAGES if not kinds or blocks(page, *kinds)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def given_names(app):
    stack = cdk.Stack(app, "Manual")
    secret = secretsmanager.Secret.from_secret_name_v2(stack, "GivenSecret", "depot/snowflake")
    login = {"account": "myorg-myaccount", "user": "DEPOT", "role": "DEPOT_DEPLOYER"}
    executor = depot.SnowflakeExecutor(**login, auth=depot.SnowflakeAuth.key_pair(secret))
    environment = depot.Environment(stack, "GivenEnvironment", name="manual", snowflake=executor)
    lake = depot.S3TablesLocation(stack, "GivenLake", environment=environment, name="lake")
    modules = {"cdk": cdk, "depot": depot, "iam": iam, "__file__": str(ROOT / "app.py"), "__name__": "__main__"}
    return {**modules, "app": app, "stack": stack, "secret": secret, "environment": environment, "lake": lake}


class Snapshot:
    """As syrupy's fixture: it keeps the first value that it is compared with."""

    def __eq__(self, value):
        return value == vars(self).setdefault("kept", json.loads(json.dumps(value)))


def run_test(test):
    """Twice, so that a snapshot is first taken and then compared."""
    fixtures = {"snapshot": Snapshot()} if "snapshot" in inspect.signature(test).parameters else {}
    test(**fixtures)
    test(**fixtures)


@for_pages("python")
def test_the_python_runs_and_synthesizes(page, monkeypatch):
    apps = []

    def new_app(context=None, **options):
        apps.append(testing.app(CONTEXT | (context or {}), **options))
        return apps[-1]

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(cdk, "App", new_app)
    monkeypatch.setattr(bundling, "layer_archive", lambda *_: pytest.fail("the block builds a layer"))
    monkeypatch.setattr("botocore.endpoint.Endpoint.make_request", lambda *_: pytest.fail(f"mark it {DEPLOYED}"))
    names = given_names(new_app())

    for block in blocks(page, "python"):
        exec(compile("\n" * block.line + block.text, page, "exec"), names)
        for name in [name for name in names if name.startswith("test_")]:
            run_test(names.pop(name))

    for app in apps:
        # Forced, since a block may add to an app that an earlier one has synthesized.
        assert app.synth(force=True).stacks


@for_pages(DEPLOYED)
def test_a_story_on_the_rig_runs_the_python_that_needs_a_deploy(page):
    stories = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "tests/deploy").glob("test_*.py")]
    tests = [node for story in stories for node in story.body if getattr(node, "name", "").startswith("test_")]
    name = page.relative_to(ROOT / "docs").as_posix()
    call = rf"run_examples\('{re.escape(name)}', .*deployed=True\)"

    assert [text for text in map(ast.unparse, tests) if re.search(call, text) and "mark.skip" not in text]
    # The stories see only a fence that starts its line.
    assert page.read_text(encoding="utf-8").count(f"\n```{DEPLOYED}\n") == len(blocks(page, DEPLOYED))


@for_pages()
def test_no_block_escapes_these_tests_by_its_label(page):
    known = {"python", DEPLOYED, "json", "yaml", "sql", *SHELLS, "text", "mermaid"}

    assert {block.kind for block in blocks(page)} <= known
    assert "```" not in prose(page)


@for_pages("json", "yaml")
def test_the_json_and_yaml_parse_and_a_package_is_accepted(page, tmp_path):
    for block in blocks(page, "json", "yaml"):
        value = json.loads(block.text) if block.kind == "json" else yaml.safe_load(block.text)
        assert isinstance(value, dict | list)
        if "tables" in value and "name" in value:
            path = tmp_path / f"package.{block.kind}"
            path.write_text(block.text, encoding="utf-8")
            assert len(depot.Package.from_file(path).tables) == len(value["tables"])


class BareAccount(SnowflakeDouble):
    """Leaves the manual's names for the manual to create."""

    user, role = "SOMEONE_ELSE", "ANOTHER_ROLE"


def test_an_administrator_who_pastes_the_sql_lets_depot_log_in():
    with BareAccount() as snowflake:
        snowflake.sql("CREATE DATABASE SALES")
        blanks = {"<the body of key.pub>": snowflake.public_key, "<database>": "SALES", "<role>": "ANALYST"}
        for page in sorted(PAGES, key=lambda page: page.name != "snowflake.md"):
            # A block that starts by naming its engine is a user's query, and no set-up.
            for block in (
                each for each in blocks(page, "sql") if not re.match("-- (Athena|Snowflake|Spark)", each.text)
            ):
                snowflake.sql(re.sub("<[^>]+>", lambda blank: blanks[blank[0]], block.text))

        with snowflake.connect(user="DEPOT", role="DEPOT_DEPLOYER") as connection:
            connection.cursor().execute("CREATE DATABASE MINE")
        assert snowflake.databases["MINE"].owner == "DEPOT_DEPLOYER"
        assert ("USAGE", "ANALYST") in snowflake.databases["SALES"].grants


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
