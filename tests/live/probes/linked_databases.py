"""What a linked database discovers, who owns it, and what dropping it does."""

from depot_core.snowflake.sql import literal
from depot_core.stored.marker import Found, Marker, Owner
from tests.live.probe import NotTried, expect, must_work, probe, refusal


@probe
def drop_only_unlinks(lab):
    link = lab.snowflake.link(space := lab.aws.namespace(t=[1]), writes="ALL")
    lab.snowflake.executor(f"DROP DATABASE {link.database}")
    lab.let_pass(120)  # Snowflake might drop remote tables in the background.
    expect(space.tables() == ["t"] and space.ids("t") == [1], "the table or its row went with the database")
    return "two minutes later the table had its row, although writes were on and the IAM role could delete it"


@probe
def future_grants(lab):
    link, role = lab.snowflake.link(lab.aws.namespace(first=[])), lab.snowflake.team.reader
    lab.snowflake.admin(f"GRANT SELECT ON FUTURE ICEBERG TABLES IN DATABASE {link.database} TO ROLE {role}")
    later = [f"later{number}" for number in range(5)]
    for name in later:
        link.space.create(name, [])
    link.wait_for(*later)

    def missed():
        grants = {name: lab.snowflake.admin(f"SHOW GRANTS ON ICEBERG TABLE {link.table(name)}") for name in later}
        return [name for name in later if not any(row["grantee_name"] == role for row in grants[name])]

    expect(lab.until(lambda: not missed(), 30), f"the grant missed {len(missed())} of five later tables")
    return "the grant reached all five later tables"


@probe
def empty_table(lab):
    link = lab.snowflake.link(lab.aws.namespace(t=[]), wait=False)
    expect(link.discovers("t"), f"the table was not discovered in five minutes: {link.status()}")
    with must_work():
        link.refresh("t")
        expect(link.ids("t") == [], "Snowflake read rows from an empty table")
    return "the table was discovered, refreshed and read"


@probe
def on_demand_owner(lab):
    link, team = lab.snowflake.link(lab.aws.namespace(first=[1])), lab.snowflake.team
    link.grant("SELECT", "first", team.reader)
    lab.snowflake.executor(f"ALTER DATABASE {link.database} SUSPEND DISCOVERY")
    link.space.create("late")
    refused = refusal(lambda: link.ids("late", lab.snowflake.reader))  # The reader has no grant on it yet.
    if "late" not in link.listed():
        raise NotTried(f"the reader's query did not register the table while discovery was suspended: {refused}")
    owner = link.listed()["late"]["owner"]
    expect(owner == team.executor, f"the table belongs to {owner}")
    return "a reader's query registered the table, and the executor's role owned it"


@probe
def lists_every_namespace(lab):
    spaces = [lab.aws.namespace(one=[]), lab.aws.namespace(two=[]), lab.aws.namespace()]
    link = lab.snowflake.link(spaces[0], all_namespaces=True)
    link.wait_for("one", "two")
    session = lab.snowflake.executor
    shown = {row["name"] for row in session(f"SHOW SCHEMAS IN DATABASE {link.database}")} - {"INFORMATION_SCHEMA"}
    with must_work():
        listed = session.system("LIST_NAMESPACES_FROM_CATALOG", lab.snowflake.integration, "")
    expect(shown and shown <= set(listed), f"the database shows {sorted(shown)}, and the function lists {listed}")
    return f"the function listed all {len(shown)} schemas of the database"


@probe
def new_owner(lab):
    integration, _ = lab.snowflake.new_integration()
    link, heir = lab.snowflake.link(lab.aws.namespace(first=[]), integration=integration), lab.snowflake.team.heir
    inside = [f"ALL {kinds} IN DATABASE {link.database}" for kinds in ("SCHEMAS", "ICEBERG TABLES")]
    for target in (f"INTEGRATION {integration}", f"DATABASE {link.database}", *inside):
        lab.snowflake.admin(f"GRANT OWNERSHIP ON {target} TO ROLE {heir} COPY CURRENT GRANTS")
    link.space.create("later", [])
    link.wait_for("later")
    owner = link.listed()["later"]["owner"]
    expect(owner == heir, f"the later table belongs to {owner}")
    return "the later table belonged to the new owner"


@probe
def long_comment(lab):
    link = lab.snowflake.link(lab.aws.namespace(), wait=False)
    held = {"database": ("USAGE",), "schema": ("USAGE",), "other tables": ("SELECT",)}
    found = Found(grants={f"ANALYSTS_OF_DEPARTMENT_{number}": held for number in range(100)})
    comment = Marker(owner=Owner(account="", region="", stack="", dataset_id=""), found=found).comment
    with must_work():
        lab.snowflake.executor(f"ALTER DATABASE {link.database} SET COMMENT = {literal(comment)}")
    (row,) = lab.snowflake.executor(f"SHOW DATABASES LIKE '{link.database}'")
    expect(row["comment"] == comment, f"SHOW gave {len(row['comment'])} of {len(comment)} characters")
    return f"a comment of {len(comment):,} characters came back whole"
