"""Masking policies on linked tables, and what a change in the catalog does to them."""

from tests.live.aws import EMAIL
from tests.live.probe import NotTried, expect, must_work, probe, refusal

_HIDDEN = "***"


def _policy(lab):
    policy = f"{lab.snowflake.schema()}.HIDE"
    statement = f"CREATE MASKING POLICY {policy} AS (v STRING) RETURNS STRING -> '{_HIDDEN}'"
    if error := refusal(lambda: lab.snowflake.executor(statement)):
        if "Unsupported feature" not in str(error):
            raise error
        raise NotTried("masking policies need Snowflake's Enterprise Edition")
    return policy


def _mask(link, policy):
    link.snowflake.executor(f'ALTER ICEBERG TABLE {link.table("t")} MODIFY COLUMN "email" SET MASKING POLICY {policy}')


def _read(link, table, column="email"):
    return link.snowflake.owner.values(f'SELECT "{column}" FROM {link.table(table)}')


def _masked_and_granted(lab):
    policy = _policy(lab)  # First, so that it is dropped last: Snowflake keeps a policy that is in use.
    link = lab.snowflake.link(lab.aws.namespace(t=[1]))
    _mask(link, policy)
    link.grant("SELECT", "t", lab.snowflake.team.reader)
    if _read(link, "t") != [_HIDDEN]:
        raise NotTried("the mask had no effect to begin with")
    return link


def _has_lost_both(link, table):
    is_granted = not refusal(lambda: link.ids(table, link.snowflake.reader))
    is_masked = _read(link, table) != [EMAIL]
    seen = f"the table {'kept' if is_masked else 'lost'} its mask, and {'kept' if is_granted else 'lost'} its grant"
    expect(not is_masked and not is_granted, seen)
    return seen


@probe
def mask_when_read_only(lab):
    policy = _policy(lab)
    link = lab.snowflake.link(lab.aws.namespace(t=[1]), writes="NONE")
    with must_work():
        _mask(link, policy)
        described = lab.snowflake.executor(f"DESC ICEBERG TABLE {link.table('t')}")
    shown = {row["name"]: row.get("policy name") for row in described}
    expect(shown == {"id": None, "email": policy}, f"DESC shows the policies as {shown}")
    expect((found := _read(link, "t")) == [_HIDDEN], f"the masked column reads as {found}")
    return "with no warehouse, the mask was set and DESC showed it. A query then got the masked value"


@probe
def rename_loses_mask(lab):
    link = _masked_and_granted(lab)
    link.space.bucket.api.rename_table(**link.space.address, name="t", newName="renamed")
    link.wait_for("renamed")
    return _has_lost_both(link, "renamed")


@probe
def recreation_loses_mask(lab):
    link = _masked_and_granted(lab)
    expect(link.recreate("t", [2]), f"Snowflake listed no new table in five minutes: {link.status()}")
    return _has_lost_both(link, "t")


@probe
def column_rename_loses_mask(lab):
    link = _masked_and_granted(lab)
    with link.space.load("t").update_schema() as change:
        change.rename_column("email", "contact")
    with must_work():
        link.refresh("t")
    expect((found := _read(link, "t", "contact")) == [EMAIL], f"the renamed column reads as {found}")
    return "the table refreshed, and the renamed column had no mask"
