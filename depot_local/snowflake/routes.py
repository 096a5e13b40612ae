"""Whether AWS would let an integration's role make a catalog call, on each of the two routes."""

import re

from botocore.exceptions import ClientError
from ministack.core import iam_evaluator

from depot_local.environment import ACCOUNT, REGION
from depot_local.snowflake import errors
from depot_local.snowflake.state import IAM_USER_ARN


def unless_missing(call, **arguments):
    try:
        return call(**arguments)
    except ClientError as error:
        if error.response["Error"]["Code"] not in ("NoSuchEntity", "EntityNotFoundException", "NotFoundException"):
            raise
        return None


def _listed(value):
    return value if isinstance(value, list) else [value]


class AssumedRole:
    """The integration's role as IAM has it now. Making one is Snowflake's AssumeRole."""

    def __init__(self, iam, integration):
        self.arn, self._integration = integration.role_arn, integration
        name = {"RoleName": self.arn.rpartition("/")[2]}
        role = (unless_missing(iam.get_role, **name) or {}).get("Role")
        if not role or role["Arn"] != self.arn or not self._trusts(role["AssumeRolePolicyDocument"]):
            raise errors.cannot_assume(IAM_USER_ARN, self.arn)
        documents = [
            iam.get_role_policy(**name, PolicyName=policy)["PolicyDocument"]
            for policy in iam.list_role_policies(**name)["PolicyNames"]
        ]
        for attached in iam.list_attached_role_policies(**name)["AttachedPolicies"]:
            policy = {"PolicyArn": attached["PolicyArn"]}
            version = iam.get_policy(**policy)["Policy"]["DefaultVersionId"]
            documents.append(iam.get_policy_version(**policy, VersionId=version)["PolicyVersion"]["Document"])
        self._policies = [iam_evaluator.parse_policy_document(document) for document in documents]

    def _trusts(self, document):
        """Stricter than AWS, which would also take a trust in Snowflake's whole account or without an external id."""
        return any(
            statement["Effect"] == "Allow"
            and "sts:AssumeRole" in _listed(statement["Action"])
            and isinstance(statement["Principal"], dict)
            and _listed(statement["Principal"].get("AWS")) == [IAM_USER_ARN]
            and _listed(statement.get("Condition", {}).get("StringEquals", {}).get("sts:ExternalId"))
            == [self._integration.external_id]
            for statement in _listed(document["Statement"])
        )

    def may(self, action, resource, namespace=None):
        keys = {"s3tables:namespace": namespace} if namespace else {}
        request = iam_evaluator.EvalContext(
            self.arn, "AssumedRole", ACCOUNT, action, resource, REGION, service_context=keys
        )
        return iam_evaluator.evaluate(request, self._policies).decision == "Allow"

    def require(self, action, resources, namespace=None):
        for resource in resources:
            if not self.may(action, resource, namespace):
                reason = f"Forbidden: {self.arn} is not authorized to perform: {action} on resource: {resource}"
                raise errors.catalog_refused(self._integration.name, reason)


class DirectRoute:
    """S3 Tables' own endpoint, where IAM decides everything."""

    service = "s3tables"
    catalog_name = re.compile(rf"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/([a-z0-9-]+)")

    def __init__(self, client, integration, bucket):
        self.bucket_arn = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/{bucket}"
        self._role = AssumedRole(client("iam"), integration)
        self._role.require("s3tables:GetTableBucket", [self.bucket_arn])

    def list_namespaces(self):
        self._role.require("s3tables:ListNamespaces", [self.bucket_arn])

    def shows(self, namespace):
        return True

    def list_tables(self, namespace):
        for action in ("s3tables:GetNamespace", "s3tables:ListTables"):
            self._role.require(action, [self.bucket_arn], namespace)

    def load(self, namespace, table):
        for action in ("s3tables:GetTable", "s3tables:GetTableMetadataLocation"):
            self._role.require(action, [table["tableARN"]], namespace)

    def vends(self, namespace, table):
        return self._role.may("s3tables:GetTableData", table["tableARN"], namespace)

    def accepts_commits(self, namespace, table):
        actions = ("s3tables:PutTableData", "s3tables:UpdateTableMetadataLocation")
        return all(self._role.may(action, table["tableARN"], namespace) for action in actions)


class GlueRoute:
    """Glue's endpoint, where IAM and Lake Formation must both agree."""

    service = "glue"
    catalog_name = re.compile(rf"{ACCOUNT}:s3tablescatalog/([a-z0-9-]+)")

    def __init__(self, client, integration, bucket):
        self.bucket_arn = f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/{bucket}"
        self._bucket, self._lake = bucket, client("lakeformation")
        self._role = AssumedRole(client("iam"), integration)
        self._role.require("glue:GetCatalog", self._arns())
        self._catalog = unless_missing(client("glue").get_catalog, CatalogId="s3tablescatalog")
        if not self._catalog:
            raise errors.catalog_refused(integration.name, "Catalog not found: s3tablescatalog")

    def _arns(self, namespace=None, table=None):
        """Glue checks a call against its object and everything above it."""
        child = f"s3tablescatalog/{self._bucket}"
        resources = ["catalog", "catalog/s3tablescatalog", f"catalog/{child}"]
        resources += [f"database/{child}/{namespace}"] if namespace else []
        resources += [f"table/{child}/{namespace}/{table['name']}"] if table else []
        return [f"arn:aws:glue:{REGION}:{ACCOUNT}:{resource}" for resource in resources]

    def _held(self, kind, **resource):
        answer = unless_missing(
            self._lake.list_permissions,
            Principal={"DataLakePrincipalIdentifier": self._role.arn},
            Resource={kind: {"CatalogId": f"{ACCOUNT}:s3tablescatalog/{self._bucket}", **resource}},
        )
        entries = answer["PrincipalResourcePermissions"] if answer else []
        return {permission for entry in entries for permission in entry["Permissions"]}

    def _held_on_tables(self, namespace):
        return self._held("Table", DatabaseName=namespace, TableWildcard={})

    def list_namespaces(self):
        self._role.require("glue:GetDatabases", self._arns())

    def shows(self, namespace):
        return bool(self._held("Database", Name=namespace))

    def list_tables(self, namespace):
        self._role.require("glue:GetDatabase", self._arns(namespace))
        self._role.require("glue:GetTables", self._arns(namespace, {"name": "*"}))
        if not self.shows(namespace):
            raise errors.lake_formation_refused(namespace)

    def load(self, namespace, table):
        self._role.require("glue:GetTable", self._arns(namespace, table))
        if not self._held_on_tables(namespace):
            raise errors.lake_formation_refused(table["name"])

    def vends(self, namespace, table):
        covering = (self.bucket_arn, self.bucket_arn.rpartition("/")[0] + "/*")
        registrations = [unless_missing(self._lake.describe_resource, ResourceArn=arn) for arn in covering]
        return bool(
            self._role.may("lakeformation:GetDataAccess", "*")
            and self._held_on_tables(namespace) & {"SELECT", "ALL"}
            and any(found and found["ResourceInfo"].get("WithFederation") for found in registrations)
            and self._lake.get_data_lake_settings()["DataLakeSettings"].get("AllowFullTableExternalDataAccess")
            and self._catalog["Catalog"].get("AllowFullTableExternalDataAccess") == "True"
        )

    def accepts_commits(self, namespace, table):
        allowed = all(self._role.may("glue:UpdateTable", arn) for arn in self._arns(namespace, table))
        return allowed and "ALL" in self._held_on_tables(namespace)
