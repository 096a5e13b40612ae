"""The AWS account, and the scratch things that probes make in it."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

import boto3
import pyarrow
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError
from pyiceberg.catalog.rest import RestCatalog

from depot_core.locations.statements import BucketRights, document
from depot_core.stored.properties import Identity, SnowflakeSettings
from tests.live.accounts import PREFIX, CannotStart
from tests.live.ledger import shared

EMAIL = "ada@example.com"
_RETRIES = Config(retries={"mode": "standard", "total_max_attempts": 8})
_GONE = ("NotFoundException", "NoSuchEntity", "NoSuchBucket", "ParameterNotFound", "EntityNotFoundException")


@contextmanager
def unless_gone():
    try:
        yield
    except ClientError as error:
        if error.response["Error"]["Code"] not in (*_GONE, "ResourceNotFoundException"):
            raise


def listed(client, operation, key, **arguments):
    return [item for page in client.get_paginator(operation).paginate(**arguments) for item in page.get(key, [])]


def rows(*ids):
    return pyarrow.table({"id": pyarrow.array(ids, "int64"), "email": pyarrow.array([EMAIL] * len(ids), "string")})


def iceberg_catalog(aws, service, warehouse, role):
    """PyIceberg on the service's Iceberg endpoint."""
    uri = f"{aws.client(service).meta.endpoint_url}/iceberg"
    settings = {"rest.sigv4-enabled": "true", "rest.signing-name": service}
    settings |= dict.fromkeys(("rest.signing-region", "client.region"), aws.region)
    if local := aws.lab.accounts.environment.get("AWS_ENDPOINT_URL"):
        settings["s3.endpoint"] = local  # Arrow does not read that variable.
    if role:
        names = ("client.access-key-id", "client.secret-access-key", "client.session-token")
        settings |= zip(names, aws.key_of(role), strict=True)
    return RestCatalog("probe", uri=uri, warehouse=warehouse, **settings)


class Aws:
    def __init__(self, lab):
        self.lab, self.account, self.region = lab, lab.accounts.aws_account, lab.accounts.region
        self._session, self._clients = boto3.Session(), {}

    def client(self, service, role=None):
        """As the caller, or as the role with that ARN. A role's client is new each time, so it never expires."""
        if role:
            names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
            return self._session.client(service, config=_RETRIES, **dict(zip(names, self.key_of(role), strict=True)))
        if service not in self._clients:
            self._clients[service] = self._session.client(service, config=_RETRIES)
        return self._clients[service]

    def key_of(self, role):
        assume = self.client("sts").assume_role
        key = self.lab.patiently(lambda: assume(RoleArn=role, RoleSessionName="probe"))["Credentials"]
        return key["AccessKeyId"], key["SecretAccessKey"], key["SessionToken"]

    def check_identity(self):
        try:
            actual = self.client("sts").get_caller_identity()["Account"]
        except (BotoCoreError, ClientError) as error:
            raise CannotStart(f"AWS did not accept the key in {PREFIX}AWS_ACCESS_KEY_ID: {error}") from None
        if actual != self.account:
            raise CannotStart(
                f"The AWS key belongs to account {actual}, but {PREFIX}AWS_ACCOUNT is {self.account}. "
                "Use a key of the scratch account."
            )

    def arn(self, service, resource):
        return f"arn:aws:{service}:{'' if service == 'iam' else self.region}:{self.account}:{resource}"

    def role(self, word, statements, trust=None, *, name=None):
        """Makes a role and returns its ARN. Left out, `trust` lets the caller assume it."""
        iam, name = self.client("iam"), name or self.lab.name(word)
        trust = trust or {"Principal": {"AWS": self.arn("iam", "root")}}
        trusting = json.dumps(document([{"Effect": "Allow", "Action": "sts:AssumeRole", **trust}]))

        def remove():
            with unless_gone():
                for policy in iam.list_role_policies(RoleName=name)["PolicyNames"]:
                    iam.delete_role_policy(RoleName=name, PolicyName=policy)
                iam.delete_role(RoleName=name)

        self.lab.ledger.add(f"the IAM role {name}", remove)
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trusting)["Role"]["Arn"]
        iam.put_role_policy(RoleName=name, PolicyName="probe", PolicyDocument=json.dumps(document(statements)))
        return arn

    def secret(self, text):
        secrets, name = self.client("secretsmanager"), self.lab.name("key")

        def remove():
            with unless_gone():
                secrets.delete_secret(SecretId=name, ForceDeleteWithoutRecovery=True)

        self.lab.ledger.add(f"the secret {name}", remove)
        return secrets.create_secret(Name=name, SecretString=text)["ARN"]

    def will_remove_parameters(self, path):
        ssm = self.client("ssm")

        def remove():
            for each in listed(ssm, "get_parameters_by_path", "Parameters", Path=path, Recursive=True):
                with unless_gone():
                    ssm.delete_parameter(Name=each["Name"])

        self.lab.ledger.add(f"the SSM parameters under {path}", remove)

    @shared
    def files(self):
        """The name of an ordinary S3 bucket. It holds the stacks' code, so the account needs no CDK bootstrap."""
        s3, name = self.client("s3"), self.lab.name("files")

        def remove():
            with unless_gone():
                for each in listed(s3, "list_objects_v2", "Contents", Bucket=name, ExpectedBucketOwner=self.account):
                    s3.delete_object(Bucket=name, Key=each["Key"])
                s3.delete_bucket(Bucket=name, ExpectedBucketOwner=self.account)

        self.lab.ledger.add(f"the S3 bucket {name}", remove)
        where = {} if self.region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": self.region}}
        s3.create_bucket(Bucket=name, **where)
        return name

    def table_bucket(self, name):
        """Notes a table bucket for removal, with all that it will hold. The caller or a stack creates it."""
        bucket = TableBucket(self, name)
        self.lab.ledger.add(f"the table bucket {name}", bucket.remove)
        return bucket

    @shared
    def bucket(self):
        """The table bucket in which each probe makes its own namespaces."""
        bucket = self.table_bucket(self.lab.name("tables"))
        self.client("s3tables").create_table_bucket(name=bucket.name)
        return bucket

    def namespace(self, **tables):
        """A new namespace. Each keyword names a table, and gives the ids of its rows."""
        space = Namespace(self.bucket, self.lab.name("ns").replace("-", "_"))
        self.lab.ledger.add(f"the namespace {space.name}", space.remove)
        self.client("s3tables").create_namespace(tableBucketARN=self.bucket.arn, namespace=[space.name])
        for name, ids in tables.items():
            space.create(name, ids)
        return space


class TableBucket:
    def __init__(self, aws, name):
        self.aws, self.name, self.arn = aws, name, aws.arn("s3tables", f"bucket/{name}")
        self.api, self.catalog_id = aws.client("s3tables"), f"{aws.account}:s3tablescatalog/{name}"
        self.rights = BucketRights(name=name, bucket_arn=self.arn, key_arns=(), arn=aws.arn)
        """The IAM statements that Depot would give for this bucket."""

    @cached_property
    def catalog(self):
        return self.catalog_as(None)

    def catalog_as(self, role, *, glue=False):
        """PyIceberg, with the rights of the role, or of the caller."""
        service, warehouse = ("glue", self.catalog_id) if glue else ("s3tables", self.arn)
        return iceberg_catalog(self.aws, service, warehouse, role)

    def rest(self, method, path, body=None, *, role=None):
        """A request to the Iceberg endpoint that PyIceberg would not send. Returns the response."""
        key = Credentials(*self.aws.key_of(role)) if role else boto3.Session().get_credentials()
        url = f"{self.api.meta.endpoint_url}/iceberg/v1/{quote(self.arn, safe='')}/{path}"
        request = AWSRequest(method, url, {"Content-Type": "application/json"}, body and json.dumps(body))
        SigV4Auth(key, "s3tables", self.aws.region).add_auth(request)
        response = requests.request(method, url, headers=dict(request.headers), data=request.data or None, timeout=120)
        if response.status_code >= 500 or response.status_code == 429:
            response.raise_for_status()
        return response

    def namespaces(self):
        found = listed(self.api, "list_namespaces", "namespaces", tableBucketARN=self.arn)
        return [each["namespace"][0] for each in found]

    def remove(self):
        with unless_gone():
            for name in self.namespaces():
                Namespace(self, name).remove()
            self.api.delete_table_bucket(tableBucketARN=self.arn)


@dataclass(frozen=True)
class Namespace:
    bucket: TableBucket
    name: str

    @property
    def address(self):
        """As the arguments of an S3 Tables call."""
        return {"tableBucketARN": self.bucket.arn, "namespace": self.name}

    @property
    def dataset(self):
        """As Depot's IAM statements take it."""
        place = {"bucket": self.bucket.name, "bucket_arn": self.bucket.arn, "namespace": self.name}
        return Identity(environment="live", alias=self.name, **place)

    def snowflake_rights(self, catalog_api, access):
        """The IAM statements that Depot would give Snowflake's role."""
        wishes = SnowflakeSettings(catalog_api=catalog_api, refresh_interval_seconds=86400)
        return self.bucket.rights.to_use_by(wishes, self.dataset, access)

    def create(self, name, ids=(1,)):
        """A table with the columns id and email. Without ids it has no snapshot."""
        table = self.bucket.catalog.create_table((self.name, name), rows().schema)
        if ids:
            table.append(rows(*ids))
        return table

    def load(self, name):
        return self.bucket.catalog.load_table((self.name, name))

    def ids(self, name):
        """Those that PyIceberg reads."""
        return sorted(self.load(name).scan().to_arrow()["id"].to_pylist())

    def tables(self):
        with unless_gone():
            return [each["name"] for each in listed(self.bucket.api, "list_tables", "tables", **self.address)]
        return []

    def drop(self, name):
        self.bucket.api.delete_table(**self.address, name=name)

    def remove(self):
        for name in self.tables():
            with unless_gone():
                self.drop(name)
        with unless_gone():
            self.bucket.api.delete_namespace(**self.address)
