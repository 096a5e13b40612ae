"""The manual's JSON, YAML and SQL are accepted by what reads them."""

import json
import re

import yaml

import depot_constructs as depot
from depot_local.snowflake import SnowflakeDouble
from tests.docs.pages import PAGES, SHELLS, blocks, for_pages, prose


@for_pages()
def test_no_block_escapes_these_tests_by_its_label(page):
    known = {"python", "json", "yaml", "sql", *SHELLS, "diff", "text", "mermaid"}

    assert {block.kind for block in blocks(page)} <= known
    assert [block.file for block in blocks(page) if block.file and not re.fullmatch(r"[\w./-]+\.\w+", block.file)] == []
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
                each for each in blocks(page, "sql") if not re.match("-- (Athena|Snowflake|Spark|dbt)", each.text)
            ):
                snowflake.sql(re.sub("<[^>]+>", lambda blank: blanks[blank[0]], block.text))

        with snowflake.connect(user="DEPOT", role="DEPOT_DEPLOYER") as connection:
            connection.cursor().execute("CREATE DATABASE MINE")
        assert snowflake.databases["MINE"].owner == "DEPOT_DEPLOYER"
        assert ("USAGE", "ANALYST") in snowflake.databases["SALES"].grants
