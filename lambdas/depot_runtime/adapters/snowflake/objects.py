"""Reads, makes, changes and drops the integration and the linked database of one dataset."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from depot_runtime.adapters import aws
from depot_runtime.adapters.log import log
from depot_runtime.adapters.snowflake import read, share, verify
from depot_runtime.adapters.snowflake.session import Session, StatementFailed
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import Access, IntegrationProperties
from depot_runtime.core.snowflake import plan, refusals, sql, statements
from depot_runtime.core.snowflake.marker import Owner, owned_by
from depot_runtime.core.snowflake.model import Integration, own_databases
from depot_runtime.core.snowflake.plan import Actual, Plan, Teardown
from depot_runtime.core.state import StackId

_IN_USE = 4145
_SECONDS_TO_RELEASE = 60


@dataclass
class Objects:
    session: Session
    stack: StackId
    properties: IntegrationProperties
    made: set[str] = field(default_factory=set)
    """The names of what this call created, or may have: a statement can take effect and still fail."""

    @property
    def owner(self) -> Owner:
        return Owner.of(self.stack, self.properties.dataset)

    @property
    def name(self) -> str:
        """The integration's."""
        return self.properties.dataset.integration_name(self.stack.account, self.stack.region)

    def read(self) -> Actual:
        """Refuses objects that carry the dataset's marker and that the role could not alter."""
        dataset = self.properties.dataset
        integration, listing = read.integration(self.session, self.name), read.databases(self.session)
        own = own_databases(listing, self.owner)
        if len(own) > 1:
            problem = f"databases {own[0].name} and {own[1].name} both carry its marker"
            raise DepotError(dataset.label, problem, fix="clear the comment of the one that Depot did not make")
        ours = self._is_ours(integration)
        read.require_ownership(self.session, dataset, self.name, exists=ours, database=own[0] if own else None)
        database = read.database(self.session, own[0]) if own else None
        return Actual(integration=integration, database=database, listing=listing)

    def make_integration(self, steps: Plan, have: Actual, *, grant_lake: Callable[[], None]) -> None:
        """The drops come first, so that one which Snowflake refuses leaves everything untouched."""
        if steps.drop_database:
            self._run(statements.drop_database(steps.drop_database))
        users = self._clear(have, dropped=steps.drop_database) if steps.drop_integration else []
        grant_lake()
        if steps.alter_integration is not None:
            self._run(steps.alter_integration)
            return
        for _ in aws.attempts(self.session.login.wait_seconds):
            try:
                created = self._create(self.name, statements.create_integration(steps.integration))
                break
            except StatementFailed as error:
                # Some accounts try the role at once, and IAM may not know it yet.
                if not verify.is_trust_failure(error.message):
                    raise
                last = error
        else:
            fix = "correct the executor's iam_user_arn, or raise wait_seconds"
            problem = f"Snowflake cannot assume the dataset's role: {last.message}"
            raise DepotError(self.properties.dataset.label, problem, fix=fix) from last
        if not created and not self._is_ours(read.integration(self.session, self.name)):
            role, database = self.session.login.role, self.properties.settings.database_name
            problem = f"catalog integration {self.name} exists, and role {role} cannot see it"
            raise refusals.not_owner(self.properties.dataset, role, self.name, database, problem)
        self._run(f"GRANT USAGE ON INTEGRATION {sql.identifier(self.name)} TO ROLE {sql.identifier(u)}" for u in users)

    def make_database(self, steps: Plan, have: Actual, tables: list[str]) -> None:
        """`tables` are those in the catalog whose discovery is worth waiting for."""
        dataset, settings, want = self.properties.dataset, self.properties.settings, steps.database
        if want is None:
            return
        if steps.set_aside:
            self._run([statements.rename_database(want.name, steps.set_aside)])
        if have.database is None:
            created = self._create(want.name, statements.create_database(want))
            if not created and not own_databases(read.databases(self.session, want.name), self.owner):
                raise self._hidden(want.name)
        else:
            # The marker forgets a grant only after it is revoked, and notes one before it is made.
            share.withdraw(self.session, have.database, dataset.namespace, want.marker)
            try:
                self._run(steps.alter_database or ())
            except StatementFailed as error:
                raise self._hidden(want.name) if error.exists else error from None
        if settings.metadata_cache_seconds is not None:
            share.set_cache(self.session, statements.database_cache(want.name, settings.metadata_cache_seconds))
        if share.needed(settings):
            share.future_tables(self.session, want)
            new = have.database is None
            # A table that Snowflake cannot read is never discovered, and must not slow every later update.
            awaited = [table for table in tables if new or table in self.properties.tables]
            verify.discovery(self.session, want.name, dataset.namespace, awaited, new=new)
            share.present_tables(self.session, self.stack, dataset, settings)

    def remove(self, generation: int, *, rolling_back: bool) -> Access | None:
        """Serves the Delete of a physical id. Returns what the role must still hold in Lake Formation."""
        have, name = self.read(), self.properties.settings.database_name
        if have.integration and not self._is_ours(have.integration):
            log("spared, as it lacks this dataset's marker", level="WARN", integration=self.name)
        steps = plan.teardown(self.owner, have, generation=generation, rolling_back=rolling_back)
        self._tear_down(steps)
        if rolling_back:
            self.give_back(name)
        return steps.lake_access

    def lake_access(self) -> Access | None:
        """What the dataset's integration in this account, if it has one, needs of Lake Formation."""
        found = read.integration(self.session, self.name)
        return found.marker.lake_access if found and found.marker and self._is_ours(found) else None

    def unmake(self) -> None:
        """Drops what this call created, and nothing that it found."""
        have, name = self.read(), self.properties.settings.database_name
        database = have.database.name if have.database and have.database.name in self.made else None
        ours = self._is_ours(have.integration)
        self._tear_down(Teardown(drop_database=database, drop_integration=ours and self.name in self.made))
        self.made.clear()
        self.give_back(name)

    def give_back(self, name: str | None) -> None:
        """Returns a database name that is free again to the dataset that made way."""
        if name:
            self._run(plan.give_back(self.owner, name, read.databases(self.session)))

    def _tear_down(self, steps: Teardown) -> None:
        if steps.drop_database:
            self._run(statements.drop_database(steps.drop_database))
        self._run(steps.alter_integration)
        if steps.drop_integration:
            self._drop_integration(patient=steps.drop_database is not None)

    def _clear(self, have: Actual, *, dropped: str | None) -> list[str]:
        """Drops the integration so that it can be made anew. Returns the roles that people gave USAGE on it."""
        for database in have.listing:
            # Snowflake may not count a linked database without tables as a user, and it could never be linked again.
            if database.linked and database.marker is None and self._is_linked_to_us(database.name):
                raise refusals.integration_in_use(self.properties.dataset, self.name, f"database {database.name}")
        held = read.grants_on(self.session, "INTEGRATION", self.name)
        users = sorted({grant.role for grant in held if grant.privilege == "USAGE"})
        log("making the catalog integration anew", integration=self.name, roles_with_usage=users)
        self._drop_integration(patient=dropped is not None)
        return users

    def _is_ours(self, integration: Integration | None) -> bool:
        return integration is not None and owned_by(integration.marker, self.owner)

    def _is_linked_to_us(self, database: str) -> bool:
        try:
            return sql.stored(read.link(self.session, database)["catalog_integration"]) == self.name
        except StatementFailed:
            # Seeing another's database does not give the right to read its configuration.
            return False

    def _drop_integration(self, *, patient: bool) -> None:
        # The tables of a database that was just dropped may still count for a moment.
        for _ in aws.attempts(min(self.session.login.wait_seconds, _SECONDS_TO_RELEASE) if patient else 0):
            try:
                return self._run([statements.drop_integration(self.name)])
            except StatementFailed as error:
                if error.errno != _IN_USE:
                    raise
        raise refusals.integration_in_use(self.properties.dataset, self.name, "a table or database")

    def _create(self, name: str, statement: str) -> bool:
        """False if the name is taken: by something hidden, or by a duplicate of this event."""
        self.made.add(name)
        try:
            self._run([statement])
        except StatementFailed as error:
            if not error.exists:
                raise
            self.made.remove(name)
        return name in self.made

    def _hidden(self, database: str) -> DepotError:
        return refusals.hidden_database(self.properties.dataset, self.session.login.role, self.name, database)

    def _run(self, steps: Iterable[str]) -> None:
        for statement in steps:
            self.session.query(statement)
