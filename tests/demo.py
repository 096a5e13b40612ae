"""`make demo`: deploys the repository's app.py on the rig, and does what a team would do in its first week."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from rich.console import Console

from depot_local.environment import ACCOUNT, REGION, isolate
from tests.duckdb_client import duckdb_on

ROOT = Path(__file__).parents[1]
BUCKET = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/depot-prod-data"
PACKAGE = "examples/packages/sales.yaml"

console = Console(highlight=False, markup=False, soft_wrap=True)
started = time.monotonic()


def step(title):
    console.print(f"\n[{time.monotonic() - started:3.0f} s] {title}", style="bold cyan")


def show(*lines):
    for line in lines:
        console.print(f"  {line}")


def expect(condition, what):
    if not condition:
        raise SystemExit(f"The demo expected {what}")


class Demo:
    def __init__(self, rig, snowflake):
        self.rig, self.snowflake = rig, snowflake

    def cdk(self, *arguments, cwd=ROOT, shown=""):
        context = ["-c", f"snowflakeAccount={self.snowflake.account}", "-c", f"snowflakeEndpoint={self.snowflake.url}"]
        with console.status(f"cdk {arguments[0]}"):
            result = self.rig.cdk(*arguments, *context, cwd=cwd)
        show(f"$ cdk {arguments[0]}{shown}" + f": {result.status}" * bool(result.status))
        return result

    def deploy(self, cwd=ROOT):
        return self.cdk("deploy", "--require-approval", "never", cwd=cwd)

    def depot(self, *arguments, exits=0):
        show(f"$ depot {' '.join(arguments)}")
        command = [Path(sys.executable).with_name("depot"), *arguments]
        variables = self.rig.env | {"COLUMNS": "180"}
        run = subprocess.run(command, cwd=self.rig.folder, env=variables, capture_output=True, text=True)
        show(*(run.stdout + run.stderr).splitlines())
        expect(run.returncode == exits, f"exit code {exits}, not {run.returncode}")

    def edited(self, name, old, new):
        """A copy of the project with one change, so that the clone stays clean."""
        copy = self.rig.folder / "project"
        (copy / PACKAGE).parent.mkdir(parents=True, exist_ok=True)
        for file in ("app.py", "cdk.json", PACKAGE):
            if not (copy / file).exists():
                shutil.copy(ROOT / file, copy / file)
        text = (copy / name).read_text(encoding="utf-8")
        expect(old in text, f"{old!r} in {name}")
        (copy / name).write_text(text.replace(old, new, 1), encoding="utf-8")
        return copy

    def plan(self, cwd, exits=0):
        expect(self.cdk("synth", "--quiet", cwd=cwd).ok, "a synth")
        self.depot("plan", exits=exits)

    def namespaces(self):
        return sorted(name for (name,) in self.rig.iceberg(BUCKET).list_namespaces())

    def first_deploy(self):
        step("Deploying app.py to an empty account (the first run also builds two Lambda layers)")
        result = self.deploy()
        expect(result.ok, f"a deploy, not {result}")

        step("What exists now")
        self.depot("ls")
        parameters = self.rig.client("ssm").get_parameters_by_path(Path="/depot", Recursive=True)["Parameters"]
        s3tables = self.rig.client("s3tables")
        table = s3tables.get_table(tableBucketARN=BUCKET, namespace="sales_orders", name="orders")
        show(
            "",
            f"Namespaces: {', '.join(self.namespaces())}",
            f"Rename guards: {sum('/pins/' in parameter['Name'] for parameter in parameters)} pins in SSM",
            f"Tags of sales_orders.orders: {s3tables.list_tags_for_resource(resourceArn=table['tableARN'])['tags']}",
            f"ANALYST can query: {', '.join(sorted(self.snowflake.readable('ANALYST')))}",
        )

        step(f"The SQL that Snowflake received, less the reads among its {len(self.snowflake.statements)} statements")
        for statement in self.snowflake.sent("^(CREATE|ALTER|DROP|GRANT)|VERIFY|getVended"):
            show(" ".join(statement.split()))

    def engines(self):
        import pyarrow

        step("PyIceberg writes a row and DuckDB reads it; then the other way round")
        table = self.rig.iceberg(BUCKET).load_table("sales_orders.orders")
        table.append(pyarrow.Table.from_pylist([{"id": 1, "customer_id": 7}], schema=table.schema().as_arrow()))
        duckdb = duckdb_on(self.rig, BUCKET)
        show(f"DuckDB reads {duckdb.sql('SELECT id, customer_id FROM lake.sales_orders.orders').fetchall()}")
        duckdb.execute("INSERT INTO lake.sales_orders.orders (id, customer_id, placed_at) VALUES (2, 8, now())")
        self.show_rows("id", "customer_id")

    def show_rows(self, *columns):
        table = self.rig.iceberg(BUCKET).load_table("sales_orders.orders")
        rows = table.scan(selected_fields=columns).to_arrow().sort_by("id").to_pylist()
        show(f"PyIceberg reads {rows}")
        expect([row["id"] for row in rows] == [1, 2], "both rows")

    def freshness(self):
        step("Snowflake has not polled since those commits, so it is stale until a refresh")
        self.depot("status", "sales.orders", exits=1)
        self.depot("refresh", "sales.orders")
        self.depot("status", "sales.orders")
        self.depot("doctor")

    def evolve(self):
        step("Planning and deploying a wider package: a new column, and more digits in a decimal")
        self.project = self.edited(PACKAGE, "total: decimal(12,2)", "total: decimal(18,2)\n      coupon: string")
        self.plan(self.project)
        result = self.deploy(self.project)
        expect(result.ok, f"a deploy, not {result}")
        self.show_rows("id", "customer_id", "coupon")

    def drift(self):
        step("Somebody drops a table and revokes a grant by hand")
        self.rig.client("s3tables").delete_table(tableBucketARN=BUCKET, namespace="sales_orders", name="customers")
        self.snowflake.sql("REVOKE USAGE ON DATABASE PROD_SALES_ORDERS FROM ROLE ANALYST")
        self.depot("plan")
        repair = ("-c", "depot:repair=sales.orders")
        result = self.cdk(
            "deploy", "--require-approval", "never", *repair, cwd=self.project, shown=f" {' '.join(repair)}"
        )
        expect(result.ok, f"a repair, not {result}")
        self.depot("doctor")

    def rename(self):
        step('Renaming "sales.orders" to "sales.purchases", which would leave its tables behind')
        self.plan(self.edited("app.py", '"sales.orders"', '"sales.purchases"'), exits=1)
        result = self.deploy(self.project)
        expect(result.status == "UPDATE_ROLLBACK_COMPLETE" and "Fix: keep" in result.reason, f"a refusal, not {result}")
        show(result.reason[result.reason.index("Fix: ") :].splitlines()[0])

    def destroy(self):
        step("Destroying the stack")
        result = self.cdk("destroy", "--force")
        expect(result.ok, f"a destroy, not {result}")
        left = [*self.snowflake.integrations, *self.snowflake.databases]
        show(f"Left in Snowflake: {', '.join(left) or 'nothing'}", f"Still in AWS: {', '.join(self.namespaces())}")
        expect(not left, "nothing in Snowflake")
        self.show_rows("id", "customer_id")


def main():
    isolate()
    from depot_local.rig import Rig  # Not at the top: the SDKs must find the settings in place.
    from depot_local.snowflake import SnowflakeDouble

    step("Starting local stand-ins for AWS and Snowflake, on loopback")
    with Rig() as rig, SnowflakeDouble(rig) as snowflake:
        rig.client("secretsmanager").create_secret(Name="depot/snowflake-key", SecretString=snowflake.private_key_pem)
        demo = Demo(rig, snowflake)
        for part in (
            demo.first_deploy,
            demo.engines,
            demo.freshness,
            demo.evolve,
            demo.drift,
            demo.rename,
            demo.destroy,
        ):
            part()
    step("Done. None of this touched real AWS or Snowflake.")


if __name__ == "__main__":
    main()
