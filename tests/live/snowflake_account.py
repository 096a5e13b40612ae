"""The Snowflake account, and the scratch things that probes make in it."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import snowflake.connector
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from depot_core.locations.statements import allow
from depot_core.snowflake.sql import call, literal, qualified
from tests.live.accounts import PREFIX, CannotStart
from tests.live.aws import Namespace
from tests.live.ledger import shared
from tests.live.probe import refusal


class Session:
    def __init__(self, connection):
        self.connection = connection

    def __call__(self, statement, *bound):
        """The rows, as dicts with lower-case keys. Each `?` takes a value that the server binds."""
        with self.connection.cursor() as cursor:
            found = cursor.execute(statement, bound or None, timeout=600).fetchall()
            return [dict(zip((each.name.lower() for each in cursor.description), row, strict=True)) for row in found]

    def values(self, statement, *bound):
        """The first column."""
        return [next(iter(row.values())) for row in self(statement, *bound)]

    def system(self, function, *arguments):
        """What SYSTEM$<function> answers, decoded if it is JSON."""
        (answer,) = self.values(call(function, *arguments))
        try:
            return json.loads(answer)
        except ValueError:
            return answer


@dataclass(frozen=True)
class Team:
    """The run's own user, with its key, roles and warehouse. The executor has the privileges that Depot asks for."""

    user: str
    key: rsa.RSAPrivateKey
    warehouse: str
    executor: str
    reader: str
    writer: str
    heir: str


class Snowflake:
    def __init__(self, lab):
        self.lab, self._sessions = lab, {}

    def name(self, word):
        return self.lab.name(word).replace("-", "_").upper()

    def connect(self, **settings):
        accounts = self.lab.accounts
        url = urlsplit(accounts.snowflake_url or f"https://{accounts.snowflake_account}.snowflakecomputing.com:443")
        usual = {
            "account": accounts.snowflake_account,
            "protocol": url.scheme,
            "host": url.hostname.replace("_", "-"),
            "port": url.port,
            "authenticator": "SNOWFLAKE_JWT",
            # A secondary role would hide a missing grant.
            "secondary_roles": "NONE",
            "autocommit": True,
            "paramstyle": "qmark",
            "login_timeout": 60,
            "retry_timeout": 60,
            "auto_cleanup": False,
            "enable_server_session_keep_alive_auto_detection": False,
            "session_parameters": {"CLIENT_TELEMETRY_ENABLED": False, "QUOTED_IDENTIFIERS_IGNORE_CASE": False},
        }
        return snowflake.connector.connect(**usual | settings)

    def _session(self, user, key, role, warehouse=None):
        if (role, warehouse) not in self._sessions:
            compute = {"warehouse": warehouse} if warehouse else {}
            self._sessions[role, warehouse] = Session(self.connect(user=user, private_key=key, role=role, **compute))
        return self._sessions[role, warehouse]

    @property
    def admin(self):
        return self._session(self.lab.accounts.snowflake_user, self.lab.accounts.snowflake_key, "ACCOUNTADMIN")

    def as_role(self, role, *, warehouse=True):
        return self._session(self.team.user, self.team.key, role, self.team.warehouse if warehouse else None)

    @property
    def executor(self):
        """It has no warehouse, like Depot's by default."""
        return self.as_role(self.team.executor, warehouse=False)

    @property
    def owner(self):
        """The executor's role with a warehouse, to read rows."""
        return self.as_role(self.team.executor)

    @property
    def reader(self):
        return self.as_role(self.team.reader)

    def log_out(self):
        for session in self._sessions.values():
            with suppress(snowflake.connector.Error):  # The run's user is gone by now, and its sessions with it.
                session.connection.close()

    def check_identity(self):
        try:
            (row,) = self.admin("SELECT CURRENT_ORGANIZATION_NAME(), CURRENT_ACCOUNT_NAME(), CURRENT_ACCOUNT()")
        except snowflake.connector.Error as error:
            raise CannotStart(f"The user in {PREFIX}SNOWFLAKE_USER cannot log in as ACCOUNTADMIN: {error}") from None
        organization, account, _locator = row.values()
        actual, named = f"{organization}-{account}".lower(), self.lab.accounts.snowflake_account
        if actual.replace("_", "-") != named.replace("_", "-"):
            raise CannotStart(
                f"The Snowflake login reached account {actual}, but {PREFIX}SNOWFLAKE_ACCOUNT is {named}. "
                "Name the scratch account as it is called today."
            )
        self.lab.redactor.hide_snowflake(*row.values())

    def create(self, kind, word, rest="", *, by=None):
        """Makes an object of the account, as the executor unless told otherwise, and returns its name."""
        session, name = by or self.executor, self.name(word)
        self.lab.ledger.add(f"Snowflake's {kind.lower()} {name}", lambda: self._drop(kind, name))
        session(f"CREATE {kind} {name} {rest}")
        return name

    def _drop(self, kind, name):
        # A dropped database may block its integration for a while.
        self.lab.patiently(lambda: self.admin(f"DROP {kind} IF EXISTS {qualified(name)}"))

    def will_remove_leftovers(self):
        """For what a deploy makes, in case its stack cannot be deleted. Depot's comment on each names the stack."""

        def remove():
            for kind in ("DATABASE", "CATALOG INTEGRATION"):
                for row in self.admin(f"SHOW {kind}S"):
                    if self.lab.prefix in (row["comment"] or ""):
                        self._drop(kind, row["name"])

        self.lab.ledger.add(f"Snowflake's databases and integrations whose comment has {self.lab.prefix}", remove)

    @shared
    def team(self):
        admin, key = self.admin, rsa.generate_private_key(public_exponent=65537, key_size=2048)
        public = base64.b64encode(key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
        size = "WAREHOUSE_SIZE = 'XSMALL' AUTO_SUSPEND = 60 AUTO_RESUME = TRUE INITIALLY_SUSPENDED = TRUE"
        warehouse = self.create("WAREHOUSE", "warehouse", size, by=admin)
        roles = {word: self.create("ROLE", word, by=admin) for word in ("executor", "reader", "writer", "heir")}
        user = self.create("USER", "user", f"TYPE = SERVICE RSA_PUBLIC_KEY = '{public.decode()}'", by=admin)
        for role in roles.values():
            admin(f"GRANT ROLE {role} TO USER {user}")
            admin(f"GRANT ROLE {role} TO ROLE SYSADMIN")  # So that the admin can drop what the role owns.
            admin(f"GRANT USAGE ON WAREHOUSE {warehouse} TO ROLE {role}")
        admin(f"GRANT CREATE INTEGRATION, CREATE DATABASE ON ACCOUNT TO ROLE {roles['executor']}")
        return Team(user, key, warehouse, **roles)

    def new_integration(self, statements=None, *, glue=False, namespace=None):
        """A catalog integration on the scratch bucket, with an IAM role of its own. Returns its name and the role.

        Left out, `statements` allow everything in the bucket, so that only Snowflake's own conduct protects a table.
        """
        aws, role = self.lab.aws, self.lab.name("snowflake")
        service, bucket = "glue" if glue else "s3tables", aws.bucket
        default = f"CATALOG_NAMESPACE = '{namespace}'" if namespace else ""
        role_arn = aws.arn("iam", f"role/{role}")
        name = self.create(
            "CATALOG INTEGRATION",
            "integration",
            f"""CATALOG_SOURCE = ICEBERG_REST TABLE_FORMAT = ICEBERG {default}
            REST_CONFIG = (
                CATALOG_URI = 'https://{service}.{aws.region}.amazonaws.com/iceberg'
                CATALOG_NAME = '{bucket.catalog_id if glue else bucket.arn}'
                CATALOG_API_TYPE = AWS_{service.upper()} ACCESS_DELEGATION_MODE = VENDED_CREDENTIALS)
            REST_AUTHENTICATION = (
                TYPE = SIGV4 SIGV4_IAM_ROLE = '{role_arn}'
                SIGV4_SIGNING_REGION = '{aws.region}' SIGV4_EXTERNAL_ID = '{role}')
            ENABLED = TRUE REFRESH_INTERVAL_SECONDS = 86400""",
        )
        described = self.executor(f"DESC CATALOG INTEGRATION {name}")
        user = next(row["property_value"] for row in described if row["property"].endswith("AWS_IAM_USER_ARN"))
        trust = {"Principal": {"AWS": user}, "Condition": {"StringEquals": {"sts:ExternalId": role}}}
        everything = [allow(["s3tables:*"], [bucket.arn, f"{bucket.arn}/table/*"])]
        aws.role("", statements or everything, trust, name=role)
        if not glue:
            self.lab.patiently(lambda: self.executor.system("LIST_NAMESPACES_FROM_CATALOG", name), 300)
        return name, role_arn

    @shared
    def integration(self):
        """On the direct route. It polls only once a day, so a probe decides when a table is refreshed."""
        return self.new_integration()[0]

    def link(self, space, *, writes="NONE", integration=None, all_namespaces=False, wait=True):
        """A linked database over the namespace. It waits until the namespace's tables are discovered."""
        allowed = "" if all_namespaces else f"ALLOWED_NAMESPACES = ({literal(space.name)})"
        options = f"CATALOG = '{integration or self.integration}' {allowed} ALLOWED_WRITE_OPERATIONS = {writes}"
        link = Link(self, self.create("DATABASE", "link", f"LINKED_CATALOG = ({options})"), space)
        if wait:
            link.wait_for(*space.tables())
        return link

    def schema(self):
        """A schema in a new ordinary database, for views and policies."""
        return f"{self.create('DATABASE', 'plain')}.PUBLIC"


@dataclass(frozen=True)
class Link:
    snowflake: Snowflake
    database: str
    space: Namespace

    @property
    def schema(self):
        return qualified(self.database, self.space.name)

    def table(self, name):
        return qualified(self.database, self.space.name, name)

    def listed(self):
        """The rows of SHOW ICEBERG TABLES by name. The admin sees them whoever owns them."""
        return {row["name"]: row for row in self.snowflake.admin(f"SHOW ICEBERG TABLES IN DATABASE {self.database}")}

    def discovers(self, *names):
        return self.snowflake.lab.until(lambda: self.listed().keys() >= set(names))

    def wait_for(self, *names):
        if not self.discovers(*names):
            raise TimeoutError(f"Snowflake did not discover {', '.join(names)} in five minutes: {self.status()}")

    def status(self):
        return self.snowflake.admin.system("CATALOG_LINK_STATUS", self.database)

    def refresh(self, name):
        self.snowflake.executor(f"ALTER ICEBERG TABLE {self.table(name)} REFRESH")

    def ids(self, name, session=None):
        """Those that Snowflake reads."""
        return sorted((session or self.snowflake.owner).values(f'SELECT "id" FROM {self.table(name)}'))

    def grant(self, privileges, name, role):
        self.snowflake.executor(f"GRANT USAGE ON DATABASE {self.database} TO ROLE {role}")
        self.snowflake.executor(f"GRANT USAGE ON SCHEMA {self.schema} TO ROLE {role}")
        self.snowflake.executor(f"GRANT {privileges} ON ICEBERG TABLE {self.table(name)} TO ROLE {role}")

    def recreate(self, name, ids):
        """An engine drops the table and makes it again. Waits until Snowflake lists the new one."""
        before = self.listed()[name]["created_on"]
        self.space.drop(name)
        self.space.create(name, ids)
        refusal(lambda: self.refresh(name))  # Snowflake notices the change when a refresh fails.
        return self.snowflake.lab.until(lambda: self.listed().get(name, {}).get("created_on") not in (None, before))
