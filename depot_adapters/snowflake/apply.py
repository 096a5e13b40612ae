"""Runs a plan's steps in Snowflake, and says what a failure means."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from depot_adapters import waiting
from depot_adapters.log import log, log_step
from depot_adapters.snowflake import read, verify
from depot_adapters.snowflake.session import Session, StatementFailed
from depot_core.errors import Code, DepotError
from depot_core.snowflake import masks, named, refusals, views, volumes
from depot_core.snowflake.freshness import RefreshTable, RestartRefresh
from depot_core.snowflake.model import own_databases
from depot_core.snowflake.shares import GrantRole, RevokeRole, SetParameter
from depot_core.snowflake.steps import CreateDatabase, CreateIntegration, DropDatabase, DropIntegration, RenameDatabase
from depot_core.steps import Step, raise_refusals
from depot_core.stored.marker import Owner, owned_by
from depot_core.stored.properties import Identity
from depot_core.stored.records import StackId

_IN_USE = 4145
_SECONDS_TO_RELEASE = 60


@dataclass
class Applier:
    session: Session
    stack: StackId
    dataset: Identity
    database_name: str | None = None
    future_grants: bool = True
    """Whether to try them. They fail without MANAGE GRANTS, which is not worth a failed statement every hour."""
    made: set[str] = field(default_factory=set)
    """The names of what it created, or may have: a statement can take effect and still fail."""
    _dropped_database: bool = False

    @property
    def integration(self) -> str:
        return self.dataset.integration_name(self.stack.account, self.stack.region)

    def apply(self, steps: Iterable[Step]) -> None:
        steps = list(steps)
        raise_refusals(steps)
        for step in steps:
            log_step(self.dataset, step)
            match step:
                case CreateIntegration():
                    self._create_integration(step)
                case DropIntegration():
                    self._drop(step, refusals.integration_in_use(self.dataset, step.name, "a table or database").error)
                case volumes.CreateVolume():
                    self._create_volume(step)
                case volumes.DropVolume():
                    self._drop(step, volumes.in_use(self.dataset, step.name))
                case CreateDatabase():
                    self._create_database(step)
                case RenameDatabase():
                    self._rename(step)
                case GrantRole() | named.Grant():
                    self._grant(step)
                case masks.SetMask():
                    self._mask(step)
                case views.CreateDatabase():
                    self._create_for_queries(step)
                case views.PutView():
                    self._put_view(step)
                case RevokeRole() | named.Revoke():
                    self._revoke(step)
                case SetParameter():
                    self._set_parameter(step)
                case RefreshTable():
                    self._refresh(step)
                case RestartRefresh():
                    self._restart(step)
                case _:
                    self._run(step.statements)
            self._dropped_database |= isinstance(step, DropDatabase)

    def _create_integration(self, step: CreateIntegration) -> None:
        create, *usage = step.statements

        def is_untrusted(error: Exception) -> bool:
            return isinstance(error, StatementFailed) and verify.is_trust_failure(error.message)

        try:
            # Some accounts try the role at once, and IAM may not know it yet.
            wait = self.session.login.wait_seconds
            created = waiting.retry(lambda: self._create(step.want.name, create), lambda e: wait * is_untrusted(e))
        except StatementFailed as error:
            if not is_untrusted(error):
                raise
            problem = f"Snowflake cannot assume the dataset's role: {error.message}"
            fix = "correct the executor's iam_user_arn, or raise wait_seconds"
            raise DepotError(self.dataset.label, problem, fix=fix, code=Code.DENIED) from error
        if not created and not (
            (found := read.integration(self.session, self.integration)) and owned_by(found.marker, self._owner)
        ):
            role = self.session.login.role
            problem = f"catalog integration {self.integration} exists, and role {role} cannot see it"
            raise refusals.not_owner(self.dataset, role, self.integration, self.database_name, problem).error
        self._run(usage)

    def _create_volume(self, step: volumes.CreateVolume) -> None:
        name = step.want.name
        if not self._create(f"volume {name}", *step.statements) and not owned_by(
            read.volumes(self.session, name).get(name), self._owner
        ):
            raise volumes.hidden(self.dataset, self.session.login.role, name)

    def _drop(self, step: DropIntegration | volumes.DropVolume, if_in_use: DepotError) -> None:
        def is_in_use(error: Exception) -> bool:
            # Only an integration's error code is known.
            return isinstance(error, StatementFailed) and (error.errno == _IN_USE or "active table" in error.message)

        # The tables of a database that was just dropped may still count for a moment.
        wait = min(self.session.login.wait_seconds, _SECONDS_TO_RELEASE) * self._dropped_database
        try:
            waiting.retry(lambda: self._run(step.statements), lambda error: wait * is_in_use(error))
        except StatementFailed as error:
            if not is_in_use(error):
                raise
            raise if_in_use from error

    def _create_database(self, step: CreateDatabase) -> None:
        name = step.want.name
        if not self._create(name, *step.statements) and not own_databases(
            read.databases(self.session, name), self._owner
        ):
            raise self._hidden(name)

    def _rename(self, step: RenameDatabase) -> None:
        self._run(step.statements, lambda error: error.exists and self._hidden(step.to))

    def _create_for_queries(self, step: views.CreateDatabase) -> None:
        if self._create(step.name, *step.statements):
            return
        if not any(
            each.marker and each.marker.owner == step.marker.owner for each in read.databases(self.session, step.name)
        ):
            raise refusals.hidden_for_queries(self.dataset, self.session.login.role, step.name)

    def _put_view(self, step: views.PutView) -> None:
        def meaning(error: StatementFailed) -> object:
            return not error.needs_warehouse and views.rejected(self.dataset, step.name, error.message)

        self._run(step.statements, meaning)

    def _mask(self, step: masks.SetMask) -> None:
        role = self.session.login.role
        self._run(step.statements, lambda e: step.after and masks.cannot_apply(self.dataset, step, role, e.message))

    def _grant(self, step: GrantRole | named.Grant) -> None:
        try:
            if isinstance(step, GrantRole):
                self._grant_future(step)
            grant_to(self.session, step.role, step.statements)
        except DepotError as error:
            if not (step.if_exists and error.problem == refusals.no_such_role(step.role).problem):
                raise

    def _grant_future(self, step: GrantRole) -> None:
        try:
            grant_to(self.session, step.role, step.future_statements if self.future_grants else [])
        except StatementFailed as error:
            if not error.denied:
                raise

    def _revoke(self, step: RevokeRole | named.Revoke) -> None:
        for statement in step.statements:
            try:
                self.session.query(statement)
            except StatementFailed as error:
                if error.denied and " ON FUTURE " in statement:
                    role = self.session.login.role
                    fix = f"give role {role} MANAGE GRANTS again, or as SECURITYADMIN run {statement}"
                    problem = f"role {role} cannot revoke a FUTURE grant"
                    raise DepotError("Snowflake", problem, fix=fix, code=Code.DENIED) from error
                if not error.missing:  # A role or a table that is gone has no grants.
                    raise

    def _set_parameter(self, step: SetParameter) -> None:
        try:
            self._run(step.statements, lambda error: error.lacks_cache and refusals.no_preview())
        except StatementFailed as error:
            if not (error.missing and step.table):  # The hourly job sets it once the table has been discovered.
                raise

    def _refresh(self, step: RefreshTable) -> None:
        """A rollback would not take the columns back, so a refusal is no reason to fail the deploy."""
        try:
            self._run(step.statements)
        except StatementFailed as error:
            message = "Snowflake still shows the old columns; run `depot refresh`"
            log(message, level="WARN", table=step.table, reason=error.reason)

    def _restart(self, step: RestartRefresh) -> None:
        *first, turn_on = step.statements
        try:
            self._run(first)
        finally:
            # Left off, the table would not even count as stalled. So this is sent even after the deadline.
            self.session.query(turn_on, overdue=True)

    def _create(self, name: str, statement: str) -> bool:
        """False if the name is taken: by something hidden, or by a duplicate of this event."""
        self.made.add(name)
        try:
            self.session.query(statement)
        except StatementFailed as error:
            if not error.exists:
                raise
            self.made.remove(name)
        return name in self.made

    @property
    def _owner(self) -> Owner:
        return Owner.of(self.stack, self.dataset)

    def _hidden(self, database: str) -> DepotError:
        return refusals.hidden_database(self.dataset, self.session.login.role, self.integration, database)

    def _run(
        self, statements: Iterable[str], meaning: Callable[[StatementFailed], object] = lambda error: None
    ) -> None:
        _run(self.session, statements, meaning)


def grant_to(session: Session, role: str, statements: Iterable[str]) -> None:
    _run(session, statements, lambda error: error.missing and "Role '" in error.message and refusals.no_such_role(role))


def _run(session: Session, statements: Iterable[str], meaning: Callable[[StatementFailed], object]) -> None:
    """`meaning` may give a better error for a failure."""
    try:
        for statement in statements:
            session.query(statement)
    except StatementFailed as error:
        if isinstance(better := meaning(error), DepotError):
            raise better from error
        raise
