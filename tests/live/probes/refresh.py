"""Manual refresh, what Snowflake reports of it, and just-in-time refresh."""

from depot_core.snowflake.freshness import AutoRefresh
from depot_core.snowflake.model import CACHE_PARAMETER as CACHE
from tests.live.accounts import PREFIX
from tests.live.aws import rows
from tests.live.probe import NotTried, expect, must_work, probe, refusal


def _reported_snapshot(link):
    return AutoRefresh.parse(link.listed()["t"]["auto_refresh_status"]).snapshot_id


def _latest_snapshot(link):
    return str(link.space.load("t").current_snapshot().snapshot_id)


@probe
def undiscovered_code(lab):
    link = lab.snowflake.link(lab.aws.namespace(first=[]))
    lab.snowflake.executor(f"ALTER DATABASE {link.database} SUSPEND DISCOVERY")
    link.space.create("late", [])
    if "late" in link.listed():
        raise NotTried("Snowflake discovered the table although discovery was suspended")
    error = refusal(lambda: link.refresh("late"))
    expect(error and error.errno in (2003, 2043), f"the answer was: {error or 'success'}")
    return f"the code was {error.errno}"


@probe
def status_has_snapshot(lab):
    link = lab.snowflake.link(lab.aws.namespace(t=[1]))
    if link.ids("t") != [1]:
        raise NotTried("Snowflake has not loaded the table")
    reported = _reported_snapshot(link)
    expect(reported == _latest_snapshot(link), f"Snowflake reads the row, and reports the snapshot {reported}")
    return "a table that had only just been discovered reported its snapshot"


@probe
def refresh_shows(lab):
    link = lab.snowflake.link(lab.aws.namespace(t=[1]))
    link.space.load("t").append(rows(2))
    if _reported_snapshot(link) == (latest := _latest_snapshot(link)):
        raise NotTried("an automatic refresh came before the manual one")
    link.refresh("t")
    expect(_reported_snapshot(link) == latest, f"the status is {link.listed()['t']['auto_refresh_status']}")
    return "the status had the new snapshot straight after REFRESH"


def _cache(session, target):
    """The value in force and its level, or None if SHOW does not list the parameter."""
    found = session(f"SHOW PARAMETERS LIKE '{CACHE}' IN {target}")
    return (found[0]["value"], found[0]["level"]) if found else None


def _lacks_preview(lab):
    """Snowflake's refusal to set the parameter where the preview's documentation says that it can be set."""
    database = lab.snowflake.create("DATABASE", "plain")
    error = refusal(lambda: lab.snowflake.executor(f"ALTER DATABASE {database} SET {CACHE} = 60"))
    if error and CACHE not in str(error).upper():
        raise error
    return error


def _link_with_preview(lab):
    if error := _lacks_preview(lab):
        raise NotTried(f"the account lacks the preview of just-in-time refresh: {error}")
    return lab.snowflake.link(lab.aws.namespace(t=[1]))


def _set_and_unset(lab, link, session, level, alter):
    """Sets the parameter at one level, and sees it come into force on the table and go again."""
    table = f"TABLE {link.table('t')}"
    before = _cache(lab.snowflake.executor, table)
    with must_work():
        session(f"ALTER {alter} SET {CACHE} = 77")
        during = _cache(lab.snowflake.executor, table)
        session(f"ALTER {alter} UNSET {CACHE}")
    expect(during == ("77", level), f"after SET, the table has {during}")
    after = _cache(lab.snowflake.executor, table)
    expect(after == before or before[1] == level != after[1], f"after UNSET, the table has {after}")
    return f"the table took the value from the level {level}, and lost it after UNSET"


@probe
def cache_is_listed(lab):
    is_listed = _cache(lab.snowflake.executor, "ACCOUNT") is not None
    has_preview = not _lacks_preview(lab)
    seen = f"SET {'works' if has_preview else 'is refused'}, and SHOW {'lists' if is_listed else 'omits'} the parameter"
    expect(is_listed == has_preview, seen)
    return f"{seen}. An account {'without' if has_preview else 'with'} the preview was not seen"


@probe
def cache_on_table(lab):
    link = _link_with_preview(lab)
    return _set_and_unset(lab, link, lab.snowflake.executor, "TABLE", f"ICEBERG TABLE {link.table('t')}")


@probe
def cache_on_schema(lab):
    link = _link_with_preview(lab)
    return _set_and_unset(lab, link, lab.snowflake.executor, "SCHEMA", f"SCHEMA {link.schema}")


@probe
def cache_on_database(lab):
    link = _link_with_preview(lab)
    return _set_and_unset(lab, link, lab.snowflake.executor, "DATABASE", f"DATABASE {link.database}")


@probe
def cache_on_account(lab):
    if not lab.accounts.may_change_snowflake_account:
        raise NotTried(f"it sets a parameter of the account, which needs {PREFIX}CHANGE_SNOWFLAKE_ACCOUNT=yes")
    link, admin = _link_with_preview(lab), lab.snowflake.admin
    if (before := _cache(admin, "ACCOUNT")) is None:
        raise NotTried("SHOW does not list the account's value, so it could not be restored")
    restore = f"ALTER ACCOUNT SET {CACHE} = {before[0]}" if before[1] == "ACCOUNT" else f"ALTER ACCOUNT UNSET {CACHE}"
    lab.ledger.add(f"the Snowflake account's {CACHE} (run {restore})", lambda: admin(restore))
    return _set_and_unset(lab, link, admin, "ACCOUNT", "ACCOUNT")


@probe
def cache_zero_is_fresh(lab):
    link, session = _link_with_preview(lab), lab.snowflake.executor
    session(f"ALTER DATABASE {link.database} SET {CACHE} = -1")
    link.space.load("t").append(rows(2))
    if link.ids("t") != [1]:
        raise NotTried("an automatic refresh came first")
    session(f"ALTER ICEBERG TABLE {link.table('t')} SET {CACHE} = 0")
    link.space.load("t").append(rows(3))
    expect((found := link.ids("t")) == [1, 2, 3], f"the query read {found}, and the table holds [1, 2, 3]")
    return "a query was stale under the database's -1, and fresh under the table's 0"
