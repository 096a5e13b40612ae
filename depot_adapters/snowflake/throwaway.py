"""Short-lived objects, through which the preflight learns what Snowflake tells in no other way."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from depot_adapters.log import log
from depot_adapters.snowflake import apply, read, verify
from depot_adapters.snowflake.session import Session, SnowflakeError, StatementFailed
from depot_core import locations, names
from depot_core.errors import Code, DepotError, shorten
from depot_core.snowflake import model, preflight, refusals, statements
from depot_core.snowflake.model import Listed
from depot_core.snowflake.sql import identifier
from depot_core.snowflake.steps import DropThrowaway
from depot_core.stored.marker import Marker, owned_by
from depot_core.stored.properties import (
    CatalogApi,
    Folder,
    Identity,
    IntegrationProperties,
    SnowflakeSettings,
    StorageAccess,
)
from depot_core.stored.records import StackId

_PASS_USER = (
    "pass iam_user_arn to the executor. It is API_AWS_IAM_USER_ARN in DESC of any SigV4 catalog integration of the "
    "account, or STORAGE_AWS_IAM_USER_ARN in DESC of a storage integration"
)


class Throwaway:
    def __init__(self, session: Session, stack: StackId, environment: str) -> None:
        self._session, self._stack = session, stack
        self._name = f"DEPOT_PREFLIGHT_{names.digest(f'{stack.arn}/{environment}').upper()}"
        self._marker = Marker(owner=preflight.owner(stack, environment))
        self._environment = environment

    def sweep(self, integrations: Mapping[str, Marker | None], listing: Sequence[Listed]) -> list[Listed]:
        """Drops what a run that was cut short left behind. Returns the other databases."""
        for name, marker in integrations.items():
            if owned_by(marker, self._marker.owner):
                self._session.query(statements.drop_integration(name))
        left = preflight.sweep(self._stack, self._environment, listing)
        for step in left:
            self._session.query(*step.statements)
        return [database for database in listing if DropThrowaway(database.name) not in left]

    def iam_user_arn(self, catalog_api: CatalogApi) -> str:
        """Snowflake shows its one IAM user only on an integration. This one names a made-up role and bucket."""
        wishes = SnowflakeSettings(catalog_api=catalog_api, refresh_interval_seconds=86400)
        integration = model.wanted_integration(self._stack, self._made_up(wishes))
        with self._swept(f"catalog integration {self._name}", self._remove):
            try:
                self._session.query(
                    statements.create_integration(replace(integration, name=self._name, marker=self._marker))
                )
            except StatementFailed as error:
                if not verify.is_trust_failure(error.message):
                    raise
                problem = f"the account tries an integration's role when it is created ({shorten(error.message, 200)})"
                raise DepotError("Snowflake", problem, fix=_PASS_USER, code=Code.SERVICE) from error
            found = read.integration(self._session, self._name)
        if found is None or found.iam_user_arn is None:
            raise DepotError(
                "Snowflake", "DESC CATALOG INTEGRATION shows no IAM user", fix=_PASS_USER, code=Code.SERVICE
            )
        return found.iam_user_arn

    def volume_user_arn(self) -> str:
        """Snowflake does not promise that its volumes have the IAM user of its integrations."""
        access = StorageAccess.EXTERNAL_VOLUME
        wishes = SnowflakeSettings(catalog_api=CatalogApi.AWS_GLUE, refresh_interval_seconds=0, storage_access=access)
        volume = model.wanted_volume(self._stack, self._made_up(wishes))
        assert volume
        self._remove_volumes()  # A run that was cut short may have left one.
        with self._swept(f"external volume {self._name}", self._remove_volumes):
            self._session.query(statements.create_volume(replace(volume, name=self._name, marker=self._marker)))
            found = read.volume(self._session, self._name)
        if found is None or found.iam_user_arn is None:
            fix = "use storage_access=StorageAccess.VENDED_CREDENTIALS, and report this to Depot's maintainers"
            raise DepotError("Snowflake", "DESC EXTERNAL VOLUME shows no IAM user", fix=fix, code=Code.SERVICE)
        return found.iam_user_arn

    def _made_up(self, wishes: SnowflakeSettings) -> IntegrationProperties:
        stack, word = self._stack, self._name.lower().replace("_", "-")
        place = {"bucket": word, "bucket_arn": locations.arn_beside(stack, word), "namespace": "preflight"}
        return IntegrationProperties(
            dataset=Identity(environment="preflight", alias="", folder=Folder(word, ""), **place),
            executor="",
            settings=wishes,
            role_arn=f"arn:{stack.partition}:iam::{stack.account}:role/{word}",
            external_id=word,
        )

    def probe(self, databases: Mapping[str, Identity], roles: Sequence[str], for_queries: Collection[str]) -> None:
        """Refuses a database name that is taken, and a role that is missing.

        SHOW hides whatever the role has no privilege on, which for a least-privileged role is nearly everything. So
        an empty database is granted to each role and takes each name in turn.
        """
        if not databases and not roles:
            return
        with self._swept(
            f"the empty database {self._name}, which may have one of the wanted names by now", self._remove
        ):
            current = self._name
            self._session.query(f"CREATE DATABASE {identifier(current)} {statements.comment(self._marker)}")
            for role in roles:
                grant = f"GRANT USAGE ON DATABASE {identifier(current)} TO ROLE {identifier(role)}"
                apply.grant_to(self._session, role, [grant])
            for name, dataset in databases.items():
                try:
                    self._session.query(statements.rename_database(current, name))
                except StatementFailed as error:
                    if not error.exists:
                        raise
                    if name in for_queries:
                        raise refusals.hidden_for_queries(dataset, self._session.login.role, name) from error
                    integration = dataset.integration_name(self._stack.account, self._stack.region)
                    raise refusals.hidden_database(dataset, self._session.login.role, integration, name) from error
                current = name

    @contextmanager
    def _swept(self, what: str, remove: Callable[[], None]) -> Iterator[None]:
        try:
            yield
        finally:
            try:
                remove()
            except SnowflakeError as error:
                log("a throwaway may be left", level="WARN", throwaway=what)
                fix = f"{error.fix}. The next deploy drops {what}"
                raise error.reworded(fix=fix) from error

    def _remove_volumes(self) -> None:
        for name, marker in read.volumes(self._session).items():
            if owned_by(marker, self._marker.owner):
                self._session.query(statements.drop_volume(name))

    def _remove(self) -> None:
        # It is looked up by marker, because a rename that got no answer may have happened or not.
        listing = read.databases(self._session)
        for index, database in enumerate(listing):
            if owned_by(database.marker, self._marker.owner) and database.name != self._name:
                # Dropped under a dataset's name, it would stand in the way of an UNDROP of that name.
                self._session.query(statements.rename_database(database.name, self._name))
                listing[index] = replace(database, name=self._name)
        self.sweep(read.integrations(self._session), listing)
