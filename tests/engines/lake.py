"""The app that the engines use, on each kind of location."""

import aws_cdk as cdk
from aws_cdk import aws_iam as iam

import depot_constructs as depot
from tests.cli.apps import run

LOCATIONS = {"s3tables": depot.S3TablesLocation, "glue": depot.S3Location}


class Lake:
    """One role has `grant_write` on `sales`, may also drop tables in `scratch`, and has no right on `hr`."""

    def __init__(self, rig, kind, folder):
        self.rig, self.kind, self.folder = rig, kind, folder
        self.namespace = "prod_sales" if kind == "glue" else "sales"
        self._tables = {}

    def deploy(self, *tables):
        """Adds these tables to the package of `sales`, in place of those that had their names, and deploys."""
        for table in tables:
            self._tables.pop(table.renamed_from, None)
            self._tables[table.name] = table
        app = cdk.App(outdir=str(self.folder / "cdk.out"))
        stack = cdk.Stack(app, "Lake", env=cdk.Environment(account=self.rig.account, region=self.rig.region))
        environment = depot.Environment(stack, "Environment", name="prod")
        location = LOCATIONS[self.kind](stack, "Lake", environment=environment, name="lake")
        role = iam.Role(stack, "Writer", role_name="writer", assumed_by=iam.AccountRootPrincipal())

        def dataset(name, *tables):
            tables = [depot.Table(name="plain", columns={"id": "long"}), *tables]
            package = depot.Package(name=name, version="1", tables=tables)
            return depot.Dataset(stack, name, environment=environment, name=name, location=location, package=package)

        dataset("sales", *self._tables.values()).grant_write(role)
        dataset("scratch").grant_write(role, allow_drop=True)
        dataset("hr")
        result = self.rig.deploy(app)
        assert result.ok, result

    @property
    def writer(self):
        return f"arn:aws:iam::{self.rig.account}:role/writer"

    def connect(self, engine):
        """What `depot connect sales ENGINE` prints."""
        result = run("connect", "sales", engine, "--app", self.folder / "cdk.out")
        assert result.exit_code == 0, result.output
        return result.stdout
