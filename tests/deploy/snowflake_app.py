"""An app with Snowflake whose settings a story changes between deploys, and what the stories ask of the account."""

import copy
import re
from dataclasses import dataclass, field, fields, replace

import aws_cdk as cdk
import pyarrow
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_secretsmanager as secretsmanager

import depot_constructs as depot
from depot_local.environment import ACCOUNT, REGION
from depot_local.rig import Rig
from depot_local.snowflake import SnowflakeDouble
from depot_local.snowflake.routes import unless_missing

GLUE, DIRECT = depot.CatalogApi.AWS_GLUE, depot.CatalogApi.AWS_S3TABLES
BUCKET_ARN = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/depot-prod-data"
DATABASE = "PROD_SALES"
ORDERS = f"{DATABASE}.sales.orders"


@dataclass(frozen=True)
class Project:
    """One stack with the dataset `sales`. Each `with_...` gives a changed copy."""

    rig: Rig
    snowflake: SnowflakeDouble
    route: depot.CatalogApi = DIRECT
    stack: str = "Data"
    environment: str = "prod"
    alias: str = "sales"
    tables: tuple = ("orders",)
    package: depot.Package | None = None
    """In place of `tables`."""
    setup: dict | None = None
    """The arguments of a LakeFormationSetup, or None for none."""
    executor: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    """The dataset's SnowflakeConfig."""
    adopts: bool = False
    """Whether the bucket and the namespace exist already."""
    in_vpc_on_arm: bool = False
    fails_last: bool = False
    """Adds a resource that fails once Snowflake's side is done, so that the stack rolls back."""

    def __post_init__(self):
        self.rig.configure(skip_sleeps=True)

    def but(self, **changes):
        return replace(self, **changes)

    def with_config(self, **changes):
        return replace(self, config=self.config | changes)

    def with_executor(self, **changes):
        return replace(self, executor=self.executor | changes)

    def deploys(self):
        result = self.rig.deploy(self.app())
        assert result.ok, result
        assert not result.reason, result

    def is_destroyed(self):
        result = self.rig.destroy(self.app())
        assert result.status == "DELETE_COMPLETE", result

    def rolls_back(self):
        """Deploys, sees one resource fail and the stack roll back cleanly, and returns the reason."""
        result = self.rig.deploy(self.app())
        assert result.status in ("ROLLBACK_COMPLETE", "UPDATE_ROLLBACK_COMPLETE"), result
        assert len([event for event in result.events if event.status.endswith("_FAILED")]) == 1, result
        return result.reason

    def changes_nothing(self):
        """Likewise, and both accounts end exactly as they began."""
        before = everything(self.rig, self.snowflake)
        reason = self.rolls_back()
        after = everything(self.rig, self.snowflake)
        for part in before:
            assert after[part] == before[part], f"{part} changed\nfrom {before[part]}\nto {after[part]}\n{reason}"
        return reason

    def is_refused(self, *, fix, cause):
        return explains(self.changes_nothing(), fix=fix, cause=cause)

    def app(self):
        app = cdk.App(outdir=str(self.rig.folder / "snowflake.out"))
        stack = cdk.Stack(app, self.stack)
        if self.setup is not None:
            depot.LakeFormationSetup(stack, "LakeFormation", **self.setup)
        environment = depot.Environment(
            stack, "Environment", name=self.environment, snowflake=self._executor(stack), **self._hosting(stack)
        )
        bucket = {"table_bucket_arn": BUCKET_ARN} if self.adopts else {}
        external = {"namespace_management": "EXTERNAL", "manage_tables": True} if self.adopts else {}
        tables = [depot.Table(name=name, columns={"id": "long"}) for name in self.tables]
        dataset = depot.Dataset(
            stack,
            "Sales",
            environment=environment,
            name=self.alias,
            location=depot.S3TablesLocation(stack, "Lake", environment=environment, name="lake", **bucket),
            package=self.package or depot.Package(name="sales", version="1.0.0", tables=tables),
            s3tables={"namespace_name": "sales", "snowflake": self.config, **external},
        )
        cdk.CfnOutput(stack, "Integration", value=dataset.snowflake.integration_name)
        if self.fails_last:
            properties = {"ServiceToken": stack.format_arn(service="lambda", resource="function:missing")}
            cdk.CfnResource(stack, "Last", type="Custom::Last", properties=properties).node.add_dependency(dataset)
        return app

    def _executor(self, stack):
        double = self.snowflake
        secret = secretsmanager.Secret.from_secret_complete_arn(stack, "Key", double.secret_arn)
        login = {"account": double.account, "user": double.user, "role": double.role}
        return depot.SnowflakeExecutor(
            **login | self.executor,
            auth=depot.SnowflakeAuth.key_pair(secret),
            catalog_api=self.route,
            endpoint=double.url,
            wait_seconds=2,
        )

    def _hosting(self, stack):
        if not self.in_vpc_on_arm:
            return {}
        isolated = ec2.SubnetConfiguration(name="Isolated", subnet_type=ec2.SubnetType.PRIVATE_ISOLATED)
        vpc = ec2.Vpc(stack, "Vpc", max_azs=1, subnet_configuration=[isolated])
        return {"architecture": lambda_.Architecture.ARM_64, "vpc": vpc}


def write_row(rig, table="orders"):
    """Another engine commits a row, and makes the table if need be."""
    rows = pyarrow.table({"id": [1]})
    rig.iceberg(BUCKET_ARN).create_table_if_not_exists(("sales", table), rows.schema).append(rows)


def explains(reason, *, fix, cause):
    """Checks that a reason is short and has the fix first, and returns the fix."""
    # CloudFormation puts its own words in front, and CDK's provider adds the log group and a stack trace.
    match = re.search(r"Message returned: Error: (Fix: (.*?)\. Cause: (.*?))\n\nLogs: ", reason, re.DOTALL)
    assert match, reason
    assert len(match[1]) < 1000
    assert fix in match[2], reason
    assert cause in match[3], reason
    return match[2]


def sql_in(fix):
    """The statements that a fix says to run, so that a story can follow it to the letter."""
    return re.search(r"\brun ((?:ALTER|CREATE|DROP|GRANT) .*?)(?:, or |\. [A-Z]|$)", fix)[1]


def everything(rig, snowflake):
    """All that a failed deploy could lose, change or leave behind."""
    iam, parameters = rig.client("iam"), rig.client("ssm").get_parameters_by_path(Path="/depot", Recursive=True)
    roles = [role["RoleName"] for role in iam.list_roles()["Roles"]]
    return {
        "snowflake": {(item.kind, item.full_name): _values(item) for item in snowflake.state.objects[1:]},
        "tables": tables(rig),
        "parameters": {parameter["Name"]: parameter["Value"] for parameter in parameters["Parameters"]},
        "roles": {
            role: [
                iam.get_role_policy(RoleName=role, PolicyName=name)["PolicyDocument"]
                for name in sorted(iam.list_role_policies(RoleName=role)["PolicyNames"])
            ]
            for role in roles
        },
        "lake formation": lake_formation(rig),
        "grants": lake_grants(rig),
    }


def _values(item):
    """`created_on` is among them, so an object that was dropped and made again differs."""
    others = ("parent", "integration", "link", "schemas", "tables", "properties")
    values = {each.name: getattr(item, each.name) for each in fields(item) if each.name not in others}
    link = getattr(item, "link", None)
    return copy.deepcopy(values | {"link": link and (link.options, link.suspended)})


def tables(rig):
    """By bucket, namespace and table, where the table's current metadata is."""
    client, found = rig.client("s3tables"), {}
    for bucket in client.list_table_buckets()["tableBuckets"]:
        at = {"tableBucketARN": bucket["arn"]}
        found[bucket["name"]] = {each["namespace"][0]: {} for each in client.list_namespaces(**at)["namespaces"]}
        for namespace, listing in found[bucket["name"]].items():
            for name in (table["name"] for table in client.list_tables(**at, namespace=namespace)["tables"]):
                listing[name] = client.get_table(**at, namespace=namespace, name=name)["metadataLocation"]
    return found


def lake_formation(rig):
    lake = rig.client("lakeformation")
    settings = lake.get_data_lake_settings()["DataLakeSettings"]
    catalog = unless_missing(rig.client("glue").get_catalog, CatalogId="s3tablescatalog")
    return {
        "settings": {"AllowFullTableExternalDataAccess": False, **settings},
        "registrations": lake.list_resources()["ResourceInfoList"],
        "catalog": catalog and catalog["Catalog"],
    }


def lake_grants(rig):
    """Pairs of the kind of resource and a permission on it."""
    entries = rig.client("lakeformation").list_permissions()["PrincipalResourcePermissions"]
    return sorted((kind, held) for entry in entries for kind in entry["Resource"] for held in entry["Permissions"])


def row_count(rig, table="orders"):
    return len(rig.iceberg(BUCKET_ARN).load_table(("sales", table)).scan().to_arrow())


def only_integration(snowflake):
    (integration,) = snowflake.integrations.values()
    return integration
