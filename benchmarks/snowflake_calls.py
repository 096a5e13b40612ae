"""Counts what deploys ask of Snowflake, on the rig."""

from tests.rig.environment import isolate

COUNT = 10


def main() -> None:
    isolate()
    from tests.deploy.fleet import fleet
    from tests.rig.rig import Rig
    from tests.rig.snowflake import SnowflakeDouble

    with_readers = {
        "package": {"name": "p", "version": "1", "tables": [{"name": "events", "columns": {"id": "long"}}]},
        "s3tables": {"snowflake": {"reader_roles": ["ANALYST"]}},
    }
    print(f"| Deploy of {COUNT} datasets | Logins | Statements | Logins a dataset | Statements a dataset |")
    print("|---|---:|---:|---:|---:|")
    with Rig() as rig:
        for kind, options in (("defaults", {}), ("a table and a reader role", with_readers)):
            rig.reset()
            with SnowflakeDouble(rig) as snowflake:
                secret = snowflake.store_key()
                for deploy in ("Create", "No change"):
                    logins, statements = len(snowflake.logins), len(snowflake.statements)
                    result = rig.deploy(fleet(snowflake, secret, COUNT, **options))
                    if not result.ok:
                        raise SystemExit(repr(result))
                    logins, statements = len(snowflake.logins) - logins, len(snowflake.statements) - statements
                    print(f"| {deploy}, {kind} | {logins} | {statements} | {logins / COUNT} | {statements / COUNT} |")
