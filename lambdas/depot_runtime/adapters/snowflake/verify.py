"""Waits until an integration works, and until its linked database has found the tables."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from depot_runtime.adapters import aws
from depot_runtime.adapters.log import log
from depot_runtime.adapters.snowflake import read
from depot_runtime.adapters.snowflake.session import Session, StatementFailed
from depot_runtime.core.errors import DepotError, shorten
from depot_runtime.core.payloads import CatalogApi, IntegrationProperties
from depot_runtime.core.snowflake import statements

T = TypeVar("T")

_TABLES_TO_TRY = 3


def is_trust_failure(message: str) -> bool:
    # Its error code is not documented.
    return "sts:AssumeRole" in message or "assuming AWS_ROLE" in message


def integration(session: Session, name: str, properties: IntegrationProperties) -> list[str]:
    """Returns the namespace's tables, once Snowflake can list them and get credentials for one."""
    dataset = properties.dataset

    def listing() -> list[str]:
        answer = session.call("VERIFY_CATALOG_INTEGRATION", name)
        if isinstance(answer, dict) and not answer.get("success"):
            raise _NotYet(str(answer.get("errorMessage")))
        return [table["name"] for table in session.call("LIST_ICEBERG_TABLES_FROM_CATALOG", name, dataset.namespace)]

    def vending() -> None:
        # One table that another engine left half made must not stop the deploy.
        candidates = sorted(tables, key=lambda table: table not in properties.tables)[:_TABLES_TO_TRY]
        failure = ""
        for table in candidates:
            try:
                session.call("EXECUTE_CATALOG_OPERATION", name, "getVendedCredentials", dataset.namespace, table)
            except StatementFailed as error:
                failure = failure or f"{table}: {error.message}"
            else:
                return
        if failure:
            raise _NotYet(failure)

    try:
        tables = _patiently(session, listing)
    except _NotYet as error:
        problem = f"Snowflake cannot read the catalog through {name}: {shorten(str(error), 300)}"
        raise DepotError(dataset.label, problem, fix=_fix(session, name, properties, str(error))) from error
    try:
        _patiently(session, vending)
    except _NotYet as error:
        fix = "let the dataset's role read the tables in the bucket's policy and in the KMS key's"
        if properties.settings.catalog_api is CatalogApi.AWS_GLUE:
            fix = "deploy depot.LakeFormationSetup; if it is there, set grant_all_for_reading=True on the executor"
        problem = f"the catalog vends no credentials for table {shorten(str(error), 300)}"
        raise DepotError(dataset.label, problem, fix=fix) from error
    return tables


def discovery(session: Session, database: str, namespace: str, tables: Collection[str], *, new: bool) -> None:
    """Gives up with a warning, because the hourly job shares whatever is discovered later."""
    missing: Sequence[str] = []
    for attempt, _ in enumerate(aws.attempts(session.login.wait_seconds) if tables else ()):
        missing = sorted(set(tables) - read.tables(session, database, namespace).keys())
        if not missing:
            return
        if attempt == 0 and not new:
            # Starts a run now. The next one by the clock may be a day away.
            session.query(statements.alter_database(database, "RESUME DISCOVERY"))
    if missing:
        log("tables not discovered yet; the hourly job shares them", level="WARN", database=database, tables=missing)


class _NotYet(Exception):
    pass


def _patiently(session: Session, check: Callable[[], T]) -> T:
    """A new role, its policy and its Lake Formation grants each take a while to count."""
    message = ""
    for _ in aws.attempts(session.login.wait_seconds):
        try:
            return check()
        except StatementFailed as error:
            if error.needs_warehouse:
                raise
            message = error.message
        except _NotYet as error:
            message = str(error)
    raise _NotYet(message)


def _fix(session: Session, name: str, properties: IntegrationProperties, message: str) -> str:
    if is_trust_failure(message):
        found = read.integration(session, name)
        user = (found and found.iam_user_arn) or "Snowflake's IAM user"
        return f"the dataset's role must trust {user}: correct iam_user_arn if you set it, or else raise wait_seconds"
    if properties.settings.catalog_api is CatalogApi.AWS_GLUE:
        return "deploy depot.LakeFormationSetup, and check that no SCP or boundary denies the dataset's role Glue"
    return "check that no bucket policy, SCP or boundary denies the dataset's role S3 Tables"
