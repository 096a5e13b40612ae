"""Counts what deploys ask of Snowflake, on the rig."""

from depot_local.environment import isolate

COUNT = 10


def main() -> None:
    isolate()
    from depot_local.rig import Rig
    from depot_local.snowflake import SnowflakeDouble
    from tests.deploy.fleet import WITH_READERS, fleet

    print(f"| Deploy of {COUNT} datasets | Logins | Statements | Logins a dataset | Statements a dataset |")
    print("|---|---:|---:|---:|---:|")
    with Rig() as rig:
        for kind, options in (("defaults", {}), ("a table and a reader role", WITH_READERS)):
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
