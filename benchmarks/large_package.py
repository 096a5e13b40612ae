"""Times the deploys of one dataset with a large package and Snowflake, on the rig, and counts their calls."""

import time
from collections import Counter
from typing import Any

from depot_local.environment import isolate

COUNTS = (50, 500)
COLUMNS = 100
SERVICES = ("iceberg", "s3tables", "ssm")


def _app(snowflake: Any, count: int, columns: int) -> Any:
    import aws_cdk as cdk

    import depot_constructs as depot
    from tests.deploy.deployment import environment

    app = cdk.App()
    stack = cdk.Stack(app, "Large")
    made = environment(stack, snowflake, catalog_api=depot.CatalogApi.AWS_S3TABLES)
    declared = {f"column_{number:03}": "string" for number in range(columns)}
    tables = [depot.Table(name=f"table_{number:03}", columns=declared) for number in range(count)]
    depot.Dataset(
        stack,
        "Large",
        environment=made["environment"],
        name="large",
        location=made["lake"],
        package=depot.Package(name="large", version="1", tables=tables),
        s3tables={"snowflake": {"reader_roles": ["ANALYST"]}},
    )
    app.synth()
    return app


def main() -> None:
    isolate()
    from depot_local.rig import Rig
    from depot_local.snowflake import SnowflakeDouble

    headings = ["Synth s", "Deploy s", "Longest function s", "Most CPU s", "Most memory MB"]
    headings += [*(f"{service} calls" for service in SERVICES), "Snowflake statements"]
    print(f"| Tables | Deploy | {' | '.join(headings)} |\n|---:|---|{'---:|' * len(headings)}")
    with Rig() as rig:
        for count in COUNTS:
            rig.reset()
            with SnowflakeDouble(rig) as snowflake:
                snowflake.secret_arn = snowflake.store_key()
                for deploy, columns in (("first", COLUMNS), ("a column more in each table", COLUMNS + 1)):
                    calls, runs, statements = len(rig.calls()), len(rig.invocations()), len(snowflake.statements)
                    start = time.monotonic()
                    app = _app(snowflake, count, columns)
                    synthesized = time.monotonic()
                    if not (result := rig.deploy(app)).ok:
                        raise SystemExit(repr(result))
                    figures = [synthesized - start, time.monotonic() - synthesized]
                    ran = rig.invocations()[runs:]
                    figures += [max(each[key] for each in ran) for key in ("seconds", "cpu_seconds", "megabytes")]
                    asked = Counter(call.action.partition(":")[0] for call in rig.calls()[calls:])
                    figures += [*(asked[service] for service in SERVICES), len(snowflake.statements) - statements]
                    print(f"| {count} | {deploy} | {' | '.join(f'{each:,.0f}' for each in figures)} |", flush=True)


if __name__ == "__main__":
    main()
