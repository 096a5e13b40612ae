"""What STATUS answers: a dataset's side in Snowflake, and where it differs from the record. It changes nothing."""

from collections.abc import Iterable, Iterator
from typing import Any

from depot_runtime.adapters.snowflake import read
from depot_runtime.adapters.snowflake.session import Session, StatementFailed
from depot_runtime.core.errors import shorten
from depot_runtime.core.payloads import SnowflakeSettings
from depot_runtime.core.snowflake import diff, grants, model, refusals, sql, statements
from depot_runtime.core.snowflake.freshness import AutoRefresh
from depot_runtime.core.snowflake.marker import Owner, owned_by
from depot_runtime.core.state import Record, StackId

DETAILED_TABLES = 500
"""A table's cache setting and its grants each take a statement, so they are read for this many tables at most."""

_DEPLOY = "deploy a change to the dataset's Snowflake settings, such as refresh_interval_seconds"


def dataset(session: Session, record: Record, settings: SnowflakeSettings, table: str | None) -> dict[str, Any]:
    survey = _Survey(session, record, settings)
    integration, database = survey.integration(), survey.database()
    tables = survey.tables(database, table) if database else {}
    if integration:
        survey.access(integration.name, next(iter(tables), None))
    return {
        "integration": integration
        and {
            "name": integration.name,
            "role_arn": integration.fixed.get("SIGV4_IAM_ROLE"),
            "iam_user_arn": integration.iam_user_arn,
            "external_id": integration.fixed.get("SIGV4_EXTERNAL_ID"),
        },
        "database": database and database.name,
        "tables": tables,
        "findings": survey.findings,
    }


def marked_objects(session: Session, stack: StackId) -> list[dict[str, str]]:
    """What Depot has made from this AWS account and region, for any dataset, so that a caller can find orphans."""
    objects = [
        *(("database", d.name, d.marker, refusals.removal(None, d.name)) for d in read.databases(session) if d.linked),
        *(("integration", n, marker, refusals.removal(n, None)) for n, marker in read.integrations(session).items()),
    ]
    return [
        {
            "kind": kind,
            "name": name,
            "stack": marker.owner.stack,
            "dataset_id": marker.owner.dataset_id,
            "removal": undo,
        }
        for kind, name, marker, undo in objects
        if marker and (marker.owner.account, marker.owner.region) == (stack.account, stack.region)
    ]


class _Survey:
    def __init__(self, session: Session, record: Record, settings: SnowflakeSettings) -> None:
        self._session, self._stack, self._settings = session, record.stack, settings
        self._dataset = record.declaration.dataset
        self._owner = Owner.of(self._stack, self._dataset)
        self._privileges = grants.privileges(settings.reader_roles, settings.writer_roles)
        self.findings: list[dict[str, str]] = []

    def integration(self) -> model.Integration | None:
        want = model.wanted_integration(self._stack, self._dataset, self._settings)
        have = read.integration(self._session, want.name)
        if have is None:
            problem = (
                f"catalog integration {want.name} does not exist, or role {self._session.login.role} cannot see it"
            )
            self._find("integration", problem, _DEPLOY)
            return None
        if not owned_by(have.marker, self._owner):
            refusal = refusals.not_ours(self._dataset, "catalog integration", want.name, have.marker, self._owner)
            self._find("integration", refusal.problem, refusal.fix)
        self._differences("integration", f"catalog integration {want.name}", diff.integration(want, have))
        return have

    def access(self, integration: str, table: str | None) -> None:
        """Asks Snowflake to go all the way to AWS."""
        try:
            verdict = self._session.call("VERIFY_CATALOG_INTEGRATION", integration)
            failure = verdict.get("errorMessage") if isinstance(verdict, dict) and not verdict.get("success") else None
            # VERIFY passes even when no credentials are vended.
            if failure is None and table is not None:
                arguments = (integration, "getVendedCredentials", self._dataset.namespace, table)
                self._session.call("EXECUTE_CATALOG_OPERATION", *arguments)
        except StatementFailed as error:
            failure = error.message
        if failure is not None:
            fix = "mend the findings on the role, Lake Formation and the integration, or see docs/troubleshooting.md"
            self._find("access", f"Snowflake cannot read the namespace: {shorten(failure, 400)}", fix)

    def database(self) -> model.Database | None:
        want = model.wanted_database(self._stack, self._dataset, self._settings)
        if want is None:
            return None
        listing = read.databases(self._session)
        own = sorted(model.own_databases(listing, self._owner), key=lambda listed: listed.name != want.name)
        have = read.database(self._session, own[0]) if own else None
        if have is None:
            if other := next((listed for listed in listing if listed.name == want.name), None):
                refusal = refusals.not_ours(self._dataset, "database", want.name, other.marker, self._owner)
                self._find("database", refusal.problem, refusal.fix)
            else:
                problem = (
                    f"linked database {want.name} does not exist, or role {self._session.login.role} cannot see it"
                )
                self._find("database", problem, _DEPLOY)
            return None
        self._differences("database", f"linked database {have.name}", diff.database(want, have))
        if (seconds := self._settings.metadata_cache_seconds) is not None:
            in_force = read.cache_seconds(self._session, "DATABASE", have.name)
            if in_force != (seconds, "DATABASE"):
                problem = f"linked database {have.name}: {model.CACHE_PARAMETER} is not set to {seconds}"
                self._find("database", problem, f"run {statements.database_cache(have.name, seconds)}")
        self._discovery(have.name)
        return have

    def tables(self, database: model.Database, only: str | None) -> dict[str, dict[str, Any]]:
        rows = read.tables(self._session, database.name, self._dataset.namespace)
        names = sorted(name for name in rows if only in (None, name))
        declared = self._settings.table_cache_seconds
        detailed = sorted(names, key=lambda name: name not in declared)[:DETAILED_TABLES]
        caches = dict(self._caches(database.name, detailed))
        self._grants(database.name, detailed)
        found = {}
        for name in names:
            refresh, cache = AutoRefresh.parse(rows[name]["auto_refresh_status"]), caches.get(name)
            found[name] = {
                "auto_refresh": refresh.state,
                "snapshot_id": refresh.snapshot_id,
                "cache_seconds": cache and cache[0],
                "cache_level": (cache[1] or "DEFAULT") if cache else None,
                "detailed": name in detailed,
            }
            if refresh.state != "RUNNING":
                alter = f"ALTER ICEBERG TABLE {sql.qualified(database.name, self._dataset.namespace, name)}"
                steps = f"{alter} SET AUTO_REFRESH = FALSE; {alter} REFRESH; {alter} SET AUTO_REFRESH = TRUE"
                why = f" ({refresh.reason})" if refresh.reason else ""
                problem = f'automatic refresh of table "{name}" is {refresh.state}{why}'
                self._find("refresh", problem, f"mend any cause, then run {steps}")
            if name in declared and name in detailed and cache != (declared[name], "TABLE"):
                mend = statements.table_cache(database.name, self._dataset.namespace, name, declared[name])
                problem = f'{model.CACHE_PARAMETER} of table "{name}" is not set to {declared[name]}'
                self._find("refresh", problem, f"wait for the hourly job, or run {mend}")
        return found

    def _caches(self, database: str, tables: Iterable[str]) -> Iterator[tuple[str, tuple[int, str]]]:
        for table in tables:
            cache = read.cache_seconds(self._session, "TABLE", database, self._dataset.namespace, table)
            if cache is None:
                return  # The account does not have the preview.
            yield table, cache

    def _discovery(self, database: str) -> None:
        status = self._session.call("CATALOG_LINK_STATUS", sql.spelling(database))
        # The state is RUNNING even while single tables fail.
        reasons = [
            f"{d.get('qualifiedEntityName')}: {d.get('errorMessage')}" for d in status.get("failureDetails") or ()
        ]
        if status.get("executionState") == "FAILED":
            reasons.insert(0, status.get("failedExecutionStateReason") or "no reason given")
        if reasons:
            fix = f"mend the cause, then run {statements.alter_database(database, 'RESUME DISCOVERY')}"
            self._find(
                "database", f"linked database {database}: discovery fails: {shorten('; '.join(reasons), 400)}", fix
            )

    def _grants(self, database: str, tables: list[str]) -> None:
        if not self._privileges:
            return
        schema = (database, self._dataset.namespace)
        objects = [("DATABASE", schema[:1]), *([("SCHEMA", schema)] if tables else [])]
        lacking: dict[str, list[str]] = {}
        for kind, name in [*objects, *(("TABLE", (*schema, table)) for table in tables)]:
            held = {(grant.role, grant.privilege) for grant in read.grants_on(self._session, kind, *name)}
            for role, on_tables in self._privileges.items():
                if missing := [p for p in (on_tables if kind == "TABLE" else ("USAGE",)) if (role, p) not in held]:
                    lacking.setdefault(role, []).append(f"{', '.join(missing)} on {kind.lower()} {name[-1]}")
        for role, what in lacking.items():
            fix = f"wait for the hourly job, or run {'; '.join(grants.grant(database, role, self._privileges[role]))}"
            self._find("grants", f"role {role} lacks {shorten('; '.join(what), 300)}", fix)

    def _differences(self, link: str, what: str, differences: list[diff.Difference]) -> None:
        for difference in differences:
            remake = "deploy linked_database=False, then deploy without it, which makes both objects anew"
            self._find(link, f"{what}: {difference.problem}", f"run {difference.mend}" if difference.mend else remake)

    def _find(self, link: str, problem: str, fix: str) -> None:
        self.findings.append({"link": link, "problem": problem, "fix": fix})
