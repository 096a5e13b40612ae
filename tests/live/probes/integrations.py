"""Logging in to Snowflake, and its catalog integrations."""

from snowflake.connector.errors import DatabaseError, OperationalError

from tests.live.aws import rows
from tests.live.probe import Failed, NotTried, expect, must_work, probe, refusal


@probe
def login_spellings(lab):
    team, accounts = lab.snowflake.team, lab.accounts
    locator, region = lab.snowflake.admin("SELECT CURRENT_ACCOUNT(), CURRENT_REGION()")[0].values()
    in_host = region.rpartition(".")[2].partition("_")[2].replace("_", "-")
    for account in (f"{locator}.{in_host}".lower(), f"{accounts.snowflake_account}.privatelink"):
        try:
            lab.snowflake.connect(account=account, user=team.user, private_key=team.key, role=team.executor).close()
        except DatabaseError as error:
            if isinstance(error, OperationalError) or "HTTP request failed" in str(error):
                raise
            raise Failed(f"the login as {account} was refused: {error}") from error
    return "both logins were accepted. Both went to the account's public address, and not over PrivateLink"


@probe
def no_warehouse(lab):
    link, session = lab.snowflake.link(lab.aws.namespace(t=[1])), lab.snowflake.executor
    if session.values("SELECT CURRENT_WAREHOUSE()") != [None]:
        raise NotTried("the account gives every session a warehouse")
    integration, namespace = lab.snowflake.integration, link.space.name
    link.space.load("t").append(rows(2))  # So that the refresh has work to do.
    with must_work():
        link.refresh("t")
        session.system("VERIFY_CATALOG_INTEGRATION", integration)
        session.system("LIST_NAMESPACES_FROM_CATALOG", integration)
        session.system("LIST_ICEBERG_TABLES_FROM_CATALOG", integration, namespace)
        session.system("EXECUTE_CATALOG_OPERATION", integration, "getVendedCredentials", namespace, "t")
        session.system("CATALOG_LINK_STATUS", link.database)
        session.system("GET_CATALOG_LINKED_DATABASE_CONFIG", link.database)
        session.system("AUTO_REFRESH_STATUS", link.table("t"))
    return "REFRESH and seven SYSTEM$ functions ran in a session with no warehouse"


@probe
def catalog_namespace(lab):
    space = lab.aws.namespace(t=[1])
    integration, _ = lab.snowflake.new_integration(namespace=space.name)
    with must_work():
        link = lab.snowflake.link(space, integration=integration, wait=False)
    expect(link.discovers("t"), f"the table was not discovered in five minutes: {link.status()}")
    return "the table was discovered"


@probe
def enable_integration(lab):
    session, (name, _) = lab.snowflake.executor, lab.snowflake.new_integration()
    for wanted in ("false", "true"):
        with must_work():
            session(f"ALTER CATALOG INTEGRATION {name} SET ENABLED = {wanted.upper()}")
        shown = {row["property"]: row["property_value"] for row in session(f"DESC CATALOG INTEGRATION {name}")}
        expect(shown["ENABLED"] == wanted, f"after it was set to {wanted}, DESC shows {shown['ENABLED']}")
    return "DESC showed the integration as disabled, and then as enabled"


@probe
def drop_frees_integration(lab):
    session, (name, _) = lab.snowflake.executor, lab.snowflake.new_integration()
    link = lab.snowflake.link(lab.aws.namespace(t=[1]), integration=name)
    session(f"DROP DATABASE {link.database}")
    with must_work():
        lab.patiently(lambda: session(f"DROP CATALOG INTEGRATION {name}"), 60)
    expect(refusal(lambda: session(f"DESC CATALOG INTEGRATION {name}")), "the integration is still there")
    return "the integration could be dropped within a minute"
