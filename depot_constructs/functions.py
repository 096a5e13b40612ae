"""The functions that a stack's datasets share, and what each may do. Each is made when first needed."""

from functools import cached_property

from aws_cdk import Aws, CfnResource

from depot_constructs import executor, policies
from depot_constructs.bucket import Bucket
from depot_constructs.environment import Environment
from depot_constructs.lake_formation import default_admin_arn
from depot_constructs.lambda_function import Function
from depot_constructs.policies import Statement, allow
from depot_constructs.registry import Site
from depot_runtime.core import names, state
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import Access

BUCKET_LIMIT = 9
"""Each bucket adds a policy to the tables function's role, and IAM gives a role 10,240 characters for all of them."""

_READ = ["ssm:GetParameter", "ssm:GetParametersByPath"]
_WRITE = ["ssm:GetParameter", "ssm:PutParameter", "ssm:DeleteParameter"]
_TAG = ["s3tables:ListTables", "s3tables:ListTagsForResource", "s3tables:TagResource"]
_MANAGE = [
    *_TAG,
    "s3tables:CreateTable",
    "s3tables:DeleteTable",
    "s3tables:GetNamespace",
    "s3tables:GetTable",
    "s3tables:GetTableBucket",
    "s3tables:GetTableData",
    "s3tables:GetTableMetadataLocation",
    "s3tables:PutTableData",
    "s3tables:PutTableMaintenanceConfiguration",
    "s3tables:UntagResource",
    "s3tables:UpdateTableMetadataLocation",
]


class Functions:
    """Those of one stack and environment."""

    def __init__(self, site: Site, environment: Environment) -> None:
        self._site, self._environment = site, environment
        self._suffix = names.digest(environment.name, 8)
        self._buckets: set[str] = set()

    @staticmethod
    def of(site: Site, environment: Environment) -> "Functions":
        return site.once(("functions", environment.name), lambda: Functions(site, environment))

    @cached_property
    def guard(self) -> Function:
        pins, records = self._parameters("/*/pins/*"), self._parameters("/*/datasets/*")
        return self._for_stack("Guard", "guard", [allow(_WRITE, [pins]), allow(["ssm:GetParameter"], [records])])

    @cached_property
    def grant(self) -> Function:
        return self._for_stack("Grant", "grant", [], names.DEPLOY_ROLE_PATH)

    @cached_property
    def tables(self) -> Function:
        return Function(
            self._site,
            f"DepotTablesFunction{self._suffix}",
            handler="tables",
            hosting=self._environment._hosting,
            layer="iceberg",
            statements=[
                policies.describe_stacks(self._site),
                allow(_WRITE, [self._own("datasets/*"), self._own("cursors/*")]),
                # It looks for its own stack's records under every environment's name.
                allow(_READ, [self._parameters(""), self._parameters("/*")]),
            ],
        )

    @cached_property
    def snowflake(self) -> Function:
        # The default admin is always allowed, so that leaving the Glue route can still revoke what it granted.
        admins = dict.fromkeys([default_admin_arn(self._site), self._environment._admin_arn])
        assume = allow(["sts:AssumeRole"], [arn for arn in admins if arn])
        return self._with_login("snowflake", [policies.describe_stacks(self._site), assume], names.DEPLOY_ROLE_PATH)

    @property
    def transaction_name(self) -> str:
        """Known at synth, so that a pipeline in another stack needs no export."""
        return self._transaction[0]

    def refresh_alias_arn(self, dataset_id: str) -> str:
        """IAM cannot see a payload, so each dataset that a pipeline may refresh gets an alias of its own."""
        name, function = self._transaction
        return self._site.arn("lambda", f"function:{name}:{function.alias(names.refresh_alias(dataset_id))}")

    def serve(self, bucket: Bucket, path: str) -> CfnResource:
        """Lets the tables resource and the hourly job reach a bucket, and returns the policy to depend on."""
        key = _rights_key(bucket)
        arns = [bucket.arn, f"{bucket.arn}/table/*"]
        if bucket.name not in self._buckets:
            self._buckets.add(bucket.name)
            if len(self._buckets) > BUCKET_LIMIT:
                problem = f"the stack's datasets use over {BUCKET_LIMIT} table buckets, more than one role can name"
                raise DepotError(path, problem, fix="split the stack")
            self._upkeep.rights(key, [allow(_TAG, arns)])
            if self._environment._executor:
                _let_list(self._transaction[1], bucket)
        return self.tables.rights(key, [allow(_MANAGE, arns), *policies.key(bucket.key_arn, Access.WRITE)])

    def watch(self, bucket: Bucket) -> None:
        _let_list(self._watch, bucket)

    @cached_property
    def _transaction(self) -> tuple[str, Function]:
        top = self._site.stack
        while parent := top.nested_stack_parent:
            top = parent
        stack = top.stack_name + self._site.path.removeprefix(top.node.path)
        name = f"depot-{self._environment.name}-transaction-{names.digest(stack)}"
        return name, self._with_login("transaction", [self._read_records], function_name=name)

    @cached_property
    def _upkeep(self) -> Function:
        function = self._with_login("upkeep", [self._read_records])
        function.schedule("1 hour")
        return function

    @cached_property
    def _watch(self) -> Function:
        function = self._with_login("watch", [self._read_records, allow(_WRITE, [self._own("cursors/*")])])
        function.schedule("1 minute")
        return function

    @property
    def _read_records(self) -> Statement:
        return allow(_READ, [self._own("datasets"), self._own("datasets/*")])

    def _for_stack(self, name: str, handler: str, statements: list[Statement], path: str | None = None) -> Function:
        """For resources that outlive a change of the environment's name, and so cannot change their service token."""
        return self._site.once(
            handler,
            lambda: Function(
                self._site,
                f"Depot{name}Function",
                handler=handler,
                hosting=self._environment._hosting,
                statements=[policies.describe_stacks(self._site), *statements],
                role_path=path,
            ),
        )

    def _with_login(
        self,
        handler: str,
        statements: list[Statement],
        role_path: str = names.RUN_ROLE_PATH,
        function_name: str | None = None,
    ) -> Function:
        variables, login_rights = self._login
        return Function(
            self._site,
            f"Depot{handler.title()}Function{self._suffix}",
            handler=handler,
            hosting=self._environment._hosting,
            # Either layer brings a boto3 that knows table tags.
            layer="snowflake" if self._environment._executor else "iceberg",
            statements=[*statements, *login_rights],
            variables=variables,
            role_path=role_path,
            function_name=function_name,
        )

    @cached_property
    def _login(self) -> tuple[dict[str, str], list[Statement]]:
        variables = {"DEPOT_ENVIRONMENT": self._environment.name, "DEPOT_STACK_ID": Aws.STACK_ID}
        if snowflake := self._environment._executor:
            return variables | executor.login(snowflake).to_variables(), _login_rights(snowflake.auth)
        return variables, []

    def _parameters(self, path: str) -> str:
        return self._site.arn("ssm", f"parameter{state.ROOT}{path}")

    def _own(self, path: str) -> str:
        return self._parameters(f"/{self._environment.name}/{path}")


def _rights_key(bucket: Bucket) -> str:
    return f"Bucket{names.digest(bucket.name)}"


def _let_list(function: Function, bucket: Bucket) -> None:
    function.rights(_rights_key(bucket), [allow(["s3tables:ListTables"], [bucket.arn])])


def _login_rights(auth: executor.SnowflakeAuth) -> list[Statement]:
    # Not secret.grant_read: it would write each function's role into a key's policy, which ties stacks in a cycle.
    if auth.secret is None:
        return [allow(["sts:AssumeRole"], [auth.role.role_arn])] if auth.role else []
    secret, key = auth.secret, auth.secret.encryption_key
    statements = [allow(["secretsmanager:GetSecretValue"], [secret.secret_full_arn or f"{secret.secret_arn}-??????"])]
    return statements + policies.key(key.key_arn if key else None, Access.READ)
