"""The main story, with the real `cdk` and `depot` commands, on each of Snowflake's routes."""

import aws_cdk as cdk
from aws_cdk import aws_secretsmanager as secretsmanager
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import depot_constructs as depot
from tests.live.aws import EMAIL, Namespace, rows
from tests.live.probe import expect, must_work, probe

_FIRST = depot.Table(name="orders", columns={"id": "long", "email": "string"})
_RENAMED = depot.Table(name="orders", columns={"id": "long", "contact": "string"}, renamed_columns={"email": "contact"})


@probe
def story_direct(lab):
    return Story(lab, depot.CatalogApi.AWS_S3TABLES).tell()


@probe
def story_glue(lab):
    lab.lake.borrow()
    return Story(lab, depot.CatalogApi.AWS_GLUE).tell()


class Story:
    def __init__(self, lab, route):
        self.lab, self.route, self.team = lab, route, lab.snowflake.team
        self.environment = lab.name("env")
        self.database = lab.snowflake.name("sales")
        self.bucket = lab.aws.table_bucket(lab.name("lake"))
        key = self.team.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        self.secret = lab.aws.secret(key.decode())
        lab.aws.will_remove_parameters(f"/depot/{self.environment}")
        lab.snowflake.will_remove_leftovers()
        self.stack = lab.stacks.reserve("story")

    def tell(self):
        self.deploys("the first deploy", _FIRST)
        sales = Namespace(self.bucket, "sales")
        sales.load("orders").append(rows(1))
        self.depot("refresh", "sales")
        self.reads("email")
        self.depot("doctor")

        self.deploys("the column's rename", _RENAMED)
        self.reads("contact")

        self.deploy(_RENAMED, namespace="revenue")
        status, reason = self.lab.stacks.settled(self.stack)["StackStatus"], self.lab.stacks.failures(self.stack)
        is_refused = status == "UPDATE_ROLLBACK_COMPLETE" and "namespace_name" in reason
        expect(is_refused, f"the guard did not refuse the namespace's rename; the stack is {status}: {reason}")
        expect(self.bucket.namespaces() == ["sales"] and sales.ids("orders") == [1], "the refused deploy did harm")
        self.reads("contact")

        if self.lab.stacks.delete(self.stack):
            expect(False, f"the stack could not be deleted: {self.lab.stacks.failures(self.stack)}")
        for kinds in ("DATABASES", "CATALOG INTEGRATIONS"):
            left = [row["name"] for row in self.lab.snowflake.admin(f"SHOW {kinds}") if self.stack in str(row)]
            expect(not left, f"deleting the stack left {left} in Snowflake")
        return "Snowflake read PyIceberg's row after the deploy, a column's rename and a refused rename"

    def deploys(self, what, table):
        ended = self.deploy(table)
        expect(ended.returncode == 0, f"{what} failed: {self.lab.stacks.failures(self.stack) or ended.stdout}")

    def depot(self, *arguments):
        ended = self.lab.stacks.command("depot", *arguments, "--environment", self.environment)
        expect(ended.returncode == 0, f"depot {arguments[0]} ended with {ended.returncode}: {ended.stdout}")

    def reads(self, column):
        with must_work():
            found = self.lab.snowflake.reader.values(f'SELECT "{column}" FROM {self.database}."sales"."orders"')
        expect(found == [EMAIL], f"the reader got {found} from the column {column}")

    def deploy(self, table, namespace="sales"):
        accounts, stack = self.lab.accounts, self.lab.stacks.cdk_stack(self.stack)
        if self.route is depot.CatalogApi.AWS_GLUE:
            role = depot.LakeFormationSetup(stack, "LakeFormation").node.find_child("RegistrationRole")
            role.node.default_child.add_override("DeletionPolicy", "Delete")  # Depot would keep it for good.
        secret = secretsmanager.Secret.from_secret_complete_arn(stack, "Key", self.secret)
        executor = depot.SnowflakeExecutor(
            account=accounts.snowflake_account,
            endpoint=accounts.snowflake_url,
            user=self.team.user,
            role=self.team.executor,
            auth=depot.SnowflakeAuth.key_pair(secret),
            catalog_api=self.route,
        )
        # A new AWS account may run only ten functions at once.
        environment = depot.Environment(
            stack, "Environment", name=self.environment, snowflake=executor, lambda_concurrency_quota=10
        )
        both = {"environment": environment, "removal_policy": cdk.RemovalPolicy.DESTROY}
        sharing = {"database_name": self.database, "reader_roles": [self.team.reader]}
        depot.Dataset(
            stack,
            "Sales",
            name="sales",
            location=depot.S3TablesLocation(stack, "Lake", name="lake", table_bucket_name=self.bucket.name, **both),
            package=depot.Package(name="sales", version="1.0.0", tables=[table]),
            s3tables={"namespace_name": namespace, "snowflake": sharing},
            auto_delete_tables=True,
            **both,
        )
        return self.lab.stacks.deploy(stack, "--method", "direct")
