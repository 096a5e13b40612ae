"""Waits until an integration works, and until its linked database has found the tables."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TypeVar

from depot_adapters import waiting
from depot_adapters.log import log
from depot_adapters.snowflake import read
from depot_adapters.snowflake.session import Session, StatementFailed
from depot_core.errors import Code, DepotError, shorten
from depot_core.snowflake import sql
from depot_core.snowflake.freshness import NOT_INITIALIZED, Discover, RestartRefresh
from depot_core.steps import Step
from depot_core.stored.properties import Identity, IntegrationProperties

T = TypeVar("T")

_TABLES_TO_TRY = 3
_FILES_FIX = (
    "let the dataset's role use the files in the bucket's policy and in the KMS key's, and check that STS is active in "
    "the Snowflake account's region"
)


def is_trust_failure(message: str) -> bool:
    # Its error code is not documented.
    return any(
        words in message.lower() for words in ("sts:assumerole", "assuming aws_role", "assume role", "externalid")
    )


def integration(session: Session, name: str, properties: IntegrationProperties) -> list[str]:
    """Returns the namespace's tables, once Snowflake can list them and has a way to their files."""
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
                if error.lasting:
                    raise
                failure = failure or f"{table}: {error.message}"
            else:
                return
        if failure:
            raise _NotYet(failure)

    try:
        tables = _patiently(session, listing)
    except _NotYet as error:
        problem = f"Snowflake cannot read the catalog through {name}: {shorten(str(error), 300)}"
        raise DepotError(
            dataset.label, problem, fix=_fix(session, name, properties, str(error)), code=Code.DENIED
        ) from error
    if properties.settings.has_volume:
        if not dataset.integration:  # Only its owner may verify a volume.
            _volume(session, name, dataset)
        return tables
    try:
        _patiently(session, vending)
    except _NotYet as error:
        fix = "let the dataset's role read the tables in the bucket's policy and in the KMS key's"
        if properties.settings.needs_lake_formation:
            fix = "deploy depot.LakeFormationSetup; if it is there, set grant_all_for_reading=True on the executor"
        problem = f"the catalog vends no credentials for table {shorten(str(error), 300)}"
        raise DepotError(dataset.label, problem, fix=fix, code=Code.DENIED) from error
    return tables


def volume_failure(session: Session, name: str) -> str | None:
    """It tries no file unless the volume allows writes, so only a discovered table shows that reading works."""
    answer = session.call("VERIFY_EXTERNAL_VOLUME", sql.spelling(name))
    if not isinstance(answer, dict) or answer.get("success"):
        return None
    results = (str(text) for key, text in answer.items() if key.endswith("Result"))
    return "; ".join(dict.fromkeys(text for text in results if text not in ("PASSED", "SKIPPED")))


def _volume(session: Session, name: str, dataset: Identity) -> None:
    def check() -> None:
        if (failure := volume_failure(session, name)) is not None:
            raise _NotYet(failure)

    try:
        _patiently(session, check)
    except _NotYet as error:
        problem = f"Snowflake cannot use external volume {name}: {shorten(str(error), 300)}"
        raise DepotError(dataset.label, problem, fix=_FILES_FIX, code=Code.DENIED) from error


def reading(session: Session, dataset: Identity, database: str) -> None:
    """Raises if Snowflake has tried the database's tables, and could read none of them."""
    found, failures = read.auto_refresh(session, database, dataset.namespace), read.link_failures(session, database)
    unread = {name: f"{name}: {each.reason}" for name, each in found.items() if each.state == NOT_INITIALIZED}
    if len(unread) == len(found) and (reasons := [*unread.values(), *failures.values()]):
        problem = f"Snowflake can read no table through the external volume: {shorten('; '.join(reasons), 300)}"
        fix = f"check that the tables are inside the dataset's folder. If they are, {_FILES_FIX}"
        raise DepotError(dataset.label, problem, fix=fix, code=Code.DENIED)


def discovery(
    session: Session,
    dataset: Identity,
    database: str,
    declared: Collection[str],
    others: Collection[str],
    apply: Callable[[Sequence[Step]], None],
) -> None:
    """Waits for the tables. Raises if the link fails, or if Snowflake cannot read a `declared` table.

    A table that is merely late gets a warning, because the hourly job shares whatever is discovered later.
    """
    tried: set[Step] = set()
    for _ in waiting.attempts(session.login.wait_seconds):
        found, failures = read.auto_refresh(session, database, dataset.namespace), read.link_failures(session, database)
        late = sorted({*declared, *others} - found.keys() - failures.keys())
        broken = {
            name: why for name, why in failures.items() if name is None or (name in declared and name not in found)
        }
        # A right that settled late may have caused the failure, so Snowflake is told once to try again.
        again: list[Step] = [Discover(database)] if broken else []
        for name in declared:
            if name in found and found[name].state == NOT_INITIALIZED:
                broken[name] = f"{name}: {found[name].reason or NOT_INITIALIZED}"
                again.append(RestartRefresh(database, dataset.namespace, name, NOT_INITIALIZED))
        if not late and not broken:
            return
        for step in (step for step in again if step not in tried):
            tried.add(step)
            with suppress(StatementFailed):  # The next reading gives the reason.
                apply([step])
    if broken:
        what = "cannot list the namespace" if None in broken else "cannot read a declared table"
        problem = f"linked database {database} {what}: {shorten('; '.join(broken.values()), 400)}"
        fix = "mend what Snowflake reports and deploy again. If a right was only slow to settle, raise wait_seconds"
        raise DepotError(dataset.label, problem, fix=fix, code=Code.SERVICE)
    log("tables not discovered yet; the hourly job shares them", level="WARN", database=database, tables=late)


class _NotYet(Exception):
    pass


def _patiently(session: Session, check: Callable[[], T]) -> T:
    """A new role, its policy and its Lake Formation grants each take a while to count."""
    message = ""
    for _ in waiting.attempts(session.login.wait_seconds):
        try:
            return check()
        except StatementFailed as error:
            if error.lasting:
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
    if properties.settings.has_volume:
        return "check that no SCP, boundary or Lake Formation setting denies the dataset's role Glue"
    if properties.settings.needs_lake_formation:
        return "deploy depot.LakeFormationSetup, and check that no SCP or boundary denies the dataset's role Glue"
    return "check that no bucket policy, SCP or boundary denies the dataset's role S3 Tables"
