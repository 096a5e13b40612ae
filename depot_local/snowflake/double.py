"""The double as a test sees it: a ready account, its logs, its clock and its faults."""

import base64
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from depot_local.snowflake import errors, grammar, linking, login, queries, state, statements, wire
from depot_local.snowflake.errors import SqlError
from depot_local.snowflake.memory_catalog import MemoryCatalog
from depot_local.snowflake.session import Session


@cache
def _executor_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@dataclass(frozen=True)
class Login:
    account: str
    user: str
    role: str | None
    accepted: bool


@dataclass
class _Fault:
    at: str | int
    error: SqlError | None
    """None makes the account unreachable."""
    after: bool
    times: float

    def strikes(self, text, number):
        hit = number == self.at if isinstance(self.at, int) else re.search(self.at, text, re.IGNORECASE | re.DOTALL)
        return self.times > 0 and hit


def _of_account(name):
    return property(lambda self: getattr(self.state, name), lambda self, value: setattr(self.state, name, value))


class SnowflakeDouble:
    account = f"{state.ORGANIZATION}-{state.ACCOUNT_NAME}".lower()
    locator = state.LOCATOR
    iam_user_arn = state.IAM_USER_ARN
    user = "DEPOT"
    role = "DEPOT_DEPLOYER"

    catalog = _of_account("catalog")
    integrations = _of_account("integrations")
    databases = _of_account("databases")
    preview = _of_account("preview")
    create_validates = _of_account("create_validates")
    lists_all_roles = _of_account("lists_all_roles")
    future_grants_work = _of_account("future_grants_work")
    discovery_delay = _of_account("discovery_delay")
    verify_failures = _of_account("verify_failures")
    vending_broken = _of_account("vending_broken")
    lists_unreadable = _of_account("lists_unreadable")

    def __init__(self, rig=None, *, manage_grants=False, **switches):
        self._rig, self._lock = rig, threading.RLock()
        self._faults, self._reachable = [], True
        self.logins, self.statements, self.durations = [], [], {}
        self.state = state.Account(name=state.LOCATOR, catalog=_catalog(rig), **switches)
        self.private_key = _executor_key()
        self.private_key_pem = self.private_key.private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        ).decode()
        self.public_key = base64.b64encode(login.public_der(self.private_key.public_key())).decode()
        self.sql(f"""
            CREATE ROLE {self.role}; CREATE ROLE ANALYST; CREATE ROLE LOADER;
            GRANT CREATE INTEGRATION, CREATE DATABASE ON ACCOUNT TO ROLE {self.role};
            CREATE USER {self.user} TYPE = SERVICE RSA_PUBLIC_KEY = '{self.public_key}';
            GRANT ROLE {self.role} TO USER {self.user};
        """)
        self.manage_grants = manage_grants

    def __enter__(self):
        self._server = wire.Server(self)
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *exception):
        self._server.stop()
        if self._server.crashes:
            raise self._server.crashes[0]

    def store_key(self, text=None, name="snowflake-key"):
        """Puts the executor's key, or this text, in a secret of the rig's, and returns its ARN."""
        secrets, value = self._rig.client("secretsmanager"), text or self.private_key_pem
        try:
            return secrets.create_secret(Name=name, SecretString=value)["ARN"]
        except secrets.exceptions.ResourceExistsException:
            return secrets.put_secret_value(SecretId=name, SecretString=value)["ARN"]

    def connect(self, **overrides):
        import snowflake.connector

        settings = {"account": self.account, "user": self.user, "role": self.role, "private_key": self.private_key}
        address = {"protocol": "http", "host": "127.0.0.1", "port": self.port, "login_timeout": 5}
        closing = {"auto_cleanup": False, "enable_server_session_keep_alive_auto_detection": False}
        return snowflake.connector.connect(**settings | address | closing | overrides)

    @property
    def manage_grants(self):
        return Session(self.state, self.role).manages_grants

    @manage_grants.setter
    def manage_grants(self, held):
        self.sql(f"{'GRANT' if held else 'REVOKE'} MANAGE GRANTS ON ACCOUNT {'TO' if held else 'FROM'} {self.role}")

    def sql(self, script, *, role="ACCOUNTADMIN"):
        with self._lock:
            session = Session(self.state, role)
            *_, last = [statements.execute(session, cursor) for cursor in grammar.split(script)]
        return [dict(zip(last.columns, row, strict=True)) for row in last.rows]

    def sent(self, pattern):
        return [text for text in self.statements if re.search(pattern, text, re.IGNORECASE | re.DOTALL)]

    def readable(self, role):
        """The discovered tables on which a SELECT by this role would work, all the way to AWS."""
        return {".".join(table.path) for table in self._reachable_tables(role, "SELECT")}

    def writable(self, role):
        """Likewise for INSERT, UPDATE and DELETE."""
        return {
            ".".join(table.path)
            for table in self._reachable_tables(role, "INSERT", "UPDATE", "DELETE")
            if not (link := table.parent.parent.link) or link.options["ALLOWED_WRITE_OPERATIONS"] == "ALL"
            if self.catalog.accepts_commits(table.integration, table.namespace, table.remote_name)
        }

    def _reachable_tables(self, role, *privileges):
        found = []
        with self._lock:
            for table in self.state.tables:
                with suppress(SqlError):
                    found.append(queries.reach(Session(self.state, role), table.path, *privileges))
        return found

    def discover(self):
        with self._lock:
            for database in self.databases.values():
                if database.link:
                    linking.discover(self.state, database)

    def pass_interval(self):
        with self._lock:
            linking.poll(self.state)

    def fail(self, at, *, after=False, times=1, error=None):
        error = error or SqlError(603, "XX000", "SQL execution internal error: Processing aborted.")
        self._faults.append(_Fault(self._absolute(at), error, after, times))

    def go_unreachable(self, at=None, *, after=False):
        if at is None:
            self._reachable = False
        else:
            self._faults.append(_Fault(self._absolute(at), None, after, 1))

    def _absolute(self, at):
        return len(self.statements) + at if isinstance(at, int) else at

    def heal(self):
        self._faults, self._reachable, self.verify_failures, self.vending_broken = [], True, 0, False

    # The server calls the rest.

    def require_reachable(self):
        if not self._reachable:
            raise wire.Unreachable

    def log_in(self, request, role, warehouse):
        with self._lock:
            session = None
            try:
                session = login.log_in(self.state, request, role, warehouse)
                return session
            finally:
                self.logins.append(Login(request.get("ACCOUNT_NAME"), request.get("LOGIN_NAME"), role, bool(session)))

    def run(self, session, text, limit=0):
        """`limit` is the statement's timeout in seconds, or 0."""
        with self._lock:
            self.statements.append(text)
            self._strike(text, after=False)
            if limit and any(seconds > limit and re.search(at, text) for at, seconds in self.durations.items()):
                raise errors.timed_out(limit)
            linking.before_statement(self.state)
            cursors = grammar.split(text)
            if len(cursors) != 1:
                message = f"Actual statement count {len(cursors)} did not match the desired statement count 1."
                raise SqlError(8, "0A000", message)
            result = statements.execute(session, cursors[0])
            self._strike(text, after=True)
            return result

    def _strike(self, text, *, after):
        for fault in self._faults:
            if fault.after == after and fault.strikes(text, len(self.statements)):
                fault.times -= 1
                if fault.error:
                    raise fault.error
                self._reachable = False
                raise wire.Unreachable


def _catalog(rig):
    if rig is None:
        return MemoryCatalog()
    # Imported late, so that a test without a rig does not pay for the SDKs.
    from depot_local.snowflake.rig_catalog import RigCatalog

    return RigCatalog(rig)
