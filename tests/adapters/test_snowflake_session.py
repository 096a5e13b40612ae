"""Sessions, readers and sharing, through the real connector against the double."""

import socket
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from snowflake import connector

from depot_adapters import waiting
from depot_adapters.snowflake import read, session
from depot_adapters.snowflake.session import LoginRefused, StatementFailed, Unreachable, connect
from depot_core.snowflake import model, statements
from depot_core.stored.login import Login
from depot_core.stored.records import StackId
from depot_local.environment import ACCOUNT, REGION
from depot_local.snowflake import SnowflakeDouble, errors
from tests.handlers.snowflake_stack import ROLE_ARN, dataset

STACK = StackId(f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/Data/1")


@pytest.fixture
def double(monkeypatch):
    waiting.set_deadline(float("inf"))
    with SnowflakeDouble(discovery_delay=None, preview=True) as found:
        der = found.private_key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
        monkeypatch.setattr(session, "_private_key", lambda secret_id: der)
        found.login = Login(
            account=found.account,
            user=found.user,
            role=found.role,
            wait_seconds=10,
            endpoint=found.url,
            secret_id="key",
        )
        yield found
    waiting.set_deadline(float("inf"))


def link(double, settings, *tables):
    properties = replace(dataset(), settings=settings, role_arn=ROLE_ARN + ",a=b", external_id="a=b")
    integration, database = model.wanted_integration(STACK, properties), model.wanted_database(STACK, properties)
    double.sql(
        f"{statements.create_integration(integration)}; {statements.create_database(database)}", role=double.role
    )
    for table in tables:
        double.catalog.commit("sales", table)
    double.discover()
    return integration, database


def test_a_refused_login_a_failed_statement_and_no_answer_are_told_apart(double):
    with pytest.raises(LoginRefused), connect(replace(double.login, user="NOBODY")):
        pass
    with connect(replace(double.login, wait_seconds=1)) as opened:
        with pytest.raises(StatementFailed) as caught:
            opened.query("DROP DATABASE ABSENT")
        assert (caught.value.errno, caught.value.missing) == (2003, True)
        double.go_unreachable()
        with pytest.raises(Unreachable):
            opened.query("SHOW ROLES")
        double.heal()


def test_a_port_on_which_nothing_listens_is_unreachable_and_no_refusal(double):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        login = replace(double.login, endpoint=f"http://127.0.0.1:{unused.getsockname()[1]}", wait_seconds=1)
        with pytest.raises(Unreachable), connect(login):
            pass


def test_no_statement_starts_after_the_deadline(double):
    with connect(double.login) as opened:
        waiting.set_deadline(0)
        with pytest.raises(session.SnowflakeError, match="ran out of time before SHOW ROLES"):
            opened.query("SHOW ROLES")
    assert double.statements == []


def test_a_statement_gets_the_time_that_is_left_and_a_slower_one_is_no_outage(double):
    double.durations["ROLES"] = 500

    with connect(double.login) as opened:
        waiting.set_deadline(600)
        assert "ANALYST" in read.roles(opened)
        waiting.set_deadline(300)
        with pytest.raises(StatementFailed, match="SHOW ROLES") as caught:
            read.roles(opened)

    assert caught.value.code == "out-of-time"


def test_a_statement_that_needs_a_warehouse_says_to_name_one(double):
    double.fail("ROLES", error=errors.SqlError(606, "57P03", "No active warehouse selected in the current session."))

    with connect(double.login) as opened, pytest.raises(StatementFailed, match="name a warehouse"):
        read.roles(opened)


def test_workload_identity_assumes_the_named_role_and_probes_nothing(monkeypatch):
    # The connector refuses this kind of login to a loopback host, so the test stops at its arguments.
    given = {}
    monkeypatch.setattr(connector, "connect", given.update)
    monkeypatch.delenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION")
    endpoint = "https://a.privatelink.snowflakecomputing.com"

    with connect(
        Login(account="a", user="U", role="my role", wait_seconds=300, endpoint=endpoint, identity_role_arn="r")
    ):
        pass

    config = connector.connection_config.ConnectionConfig(**given)
    assert (config.authenticator, config.workload_identity_provider) == ("WORKLOAD_IDENTITY", "AWS")
    assert (config.workload_identity_impersonation_path, config.private_key) == ("r", None)
    assert (config.host, config.port, config.role) == (endpoint.removeprefix("https://"), 443, '"my role"')
    assert (config.login_timeout, config.query_timeout, config.autocommit) == (30, 0, True)
    assert config.auto_cleanup is False
    assert config.session_parameters["CLIENT_TELEMETRY_ENABLED"] is False
    assert session.os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] == "true"


@pytest.mark.parametrize("glue", [False, True])
def test_what_was_created_reads_back_without_a_difference(double, glue):
    integration, database = link(double, dataset(glue=glue, writable=True, reader_roles=("ANALYST",)).settings)

    with connect(double.login) as opened:
        found = read.integration(opened, integration.name)
        assert (found.settings, found.marker) == (integration.settings, integration.marker)
        assert [read.database(opened, listed) for listed in read.databases(opened)] == [database]
        assert read.databases(opened, "S_LES") == []
        assert read.integration(opened, "ABSENT") is None


def test_tables_are_listed_across_pages_and_not_before_their_schema_exists(double, monkeypatch):
    monkeypatch.setattr(read, "PAGE_ROWS", 3)
    names = ["a", "a_1", "b", "c", "d", "e", "f"]
    link(double, dataset().settings, *names)

    with connect(double.login) as opened:
        assert list(read.tables(opened, "SALES", "sales")) == names
        assert read.tables(opened, "SALES", "later") == {}
