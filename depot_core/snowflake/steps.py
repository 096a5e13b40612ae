"""The steps that make, change and drop an integration or a linked database."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from depot_core.snowflake import settings, statements
from depot_core.snowflake.model import Database, Grant, Integration
from depot_core.snowflake.settings import Change, Setting
from depot_core.snowflake.sql import identifier, qualified, stored
from depot_core.steps import UNKNOWN, Description, Step
from depot_core.stored.marker import Marker
from depot_core.stored.properties import IntegrationProperties


@dataclass(frozen=True)
class CreateIntegration(Step):
    want: Integration
    because: str = ""
    """The setting that ALTER cannot change, if the integration is being made anew."""

    @property
    def statements(self) -> list[str]:
        name = identifier(self.want.name)
        usage = (f"GRANT USAGE ON INTEGRATION {name} TO {_grantee(grant)}" for grant in self.want.users)
        return [statements.create_integration(self.want), *usage]

    def describe(self) -> Description:
        name = self.want.name
        missing = f"catalog integration {name} does not exist, or the executor's role cannot see it"
        return Description(
            kind="create-integration",
            link="integration",
            object=name,
            summary="create the catalog integration" + f" anew, because {self.because}" * bool(self.because),
            found=f"catalog integration {name}: {self.because}" if self.because else missing,
        )


def _grantee(grant: Grant) -> str:
    """The role of an application or a database is shown with its parent's name before it."""
    parts = map(stored, grant.role.split(".", 1)) if grant.to.endswith(" ROLE") else [grant.role]
    return f"{grant.to} {qualified(*parts)}"


@dataclass(frozen=True)
class DropIntegration(Step):
    name: str

    @property
    def statements(self) -> list[str]:
        return [statements.drop_integration(self.name)]

    def describe(self) -> Description:
        summary = "drop the catalog integration"
        return Description(kind="drop-integration", link="integration", object=self.name, summary=summary)


@dataclass(frozen=True)
class CreateDatabase(Step):
    want: Database

    @property
    def statements(self) -> list[str]:
        return [statements.create_database(self.want)]

    def describe(self) -> Description:
        return Description(
            kind="create-database",
            link="database",
            object=self.want.name,
            summary="create the linked database in Snowflake",
            found=f"linked database {self.want.name} does not exist, or the executor's role cannot see it",
        )


@dataclass(frozen=True)
class DropDatabase(Step):
    name: str
    waits_as: str | None = None
    """Its spare name, if the same deploy gives its own to another database first."""

    @property
    def statements(self) -> list[str]:
        return statements.drop_database(self.waits_as or self.name)

    def describe(self) -> Description:
        return Description(
            kind="drop-database",
            link="database",
            object=self.name,
            summary="drop the linked database. Its readers lose access, and the grants and policies that people added "
            "to it are lost. No rows are",
            found=f"linked database {self.name} is left over, and its readers can still use it",
            loss="database",
            fix="keep the dataset's linked database, unless nobody needs it",
        )


@dataclass(frozen=True)
class DropThrowaway(Step):
    """A preflight that was cut short left its empty database behind, perhaps under a name that a dataset wants."""

    name: str

    @property
    def statements(self) -> list[str]:
        return [f"DROP DATABASE IF EXISTS {identifier(self.name)}"]

    def describe(self) -> Description:
        return Description(
            kind="drop-throwaway",
            link="orphans",
            object=self.name,
            summary="drop the empty database that an interrupted preflight left",
            found=f"the empty database {self.name} is left over from an interrupted preflight",
        )


@dataclass(frozen=True)
class RenameDatabase(Step):
    name: str
    to: str
    makes_way: bool = False
    """Whether it is another dataset's, and only waits under the new name for its own rename or removal."""
    waits_as: str | None = None

    @property
    def statements(self) -> list[str]:
        return [statements.rename_database(self.waits_as or self.name, self.to)]

    def describe(self) -> Description:
        why = ", to free its name" if self.makes_way else ". Queries and views that use the old name stop working"
        return Description(
            kind="rename-database",
            link="database",
            object=self.name,
            summary=f"rename the linked database to {self.to}{why}",
            found=f"linked database {self.name}: it is named {self.name}, not {self.to}",
            loss="" if self.makes_way else f"renamed to {self.to}",
            fix="" if self.makes_way else f'set database_name="{self.name}", unless nothing uses that name',
        )


@dataclass(frozen=True)
class ChangeSetting(Step):
    name: str
    setting: Setting
    before: str | None
    after: str

    @property
    def statements(self) -> list[str]:
        assignment = self.setting.assignment(self.after)
        if self.setting in settings.DATABASE:
            return [statements.update_link(self.name, f"SET {assignment}")]
        return [statements.alter_integration(self.name, assignment)]

    @property
    def difference(self) -> str:
        return f"{self.setting.name} is {self.before or 'unset'}, not {self.after}"

    def describe(self) -> Description:
        link = "database" if self.setting in settings.DATABASE else "integration"
        value, lost = self.setting.loses or (None, "")
        risky = value == self.after
        return Description(
            kind="change-setting",
            link=link,
            object=self.name,
            part=self.setting.name,
            summary=f"change {self.setting.name} from {self.before or 'unset'} to {self.after}" + f". {lost}" * risky,
            found=f"{'linked' if link == 'database' else 'catalog'} {link} {self.name}: {self.difference}",
            loss=f"{self.setting.name} {self.after}" if risky else "",
            fix="keep the setting, unless nothing relies on it" if risky else "",
        )


def changes(
    name: str, rows: Sequence[Setting], want: Mapping[str, str], have: Mapping[str, str]
) -> Iterator[ChangeSetting]:
    for row in rows:
        before, after = have.get(row.name), want.get(row.name)
        # Snowflake's output changes over time, and a setting that it does not show is no reason to drop anything.
        comparable = row.change is Change.ALTER or (row.change is Change.REMAKE and before)
        if comparable and after and before != after and UNKNOWN not in f"{before}{after}":
            yield ChangeSetting(name, row, before, after)


@dataclass(frozen=True)
class RestoreDiscovery(Step):
    """Takes away something that keeps a linked database from showing the namespace."""

    name: str
    obstacle: str
    action: str

    @property
    def statements(self) -> list[str]:
        return [statements.alter_database(self.name, self.action)]

    def describe(self) -> Description:
        return Description(
            kind="restore-discovery",
            link="database",
            object=self.name,
            part=self.obstacle,
            summary=f"let the database show the namespace again, since {self.obstacle}",
            found=f"linked database {self.name}: {self.obstacle}",
        )


@dataclass(frozen=True)
class ChangeAccount(Step):
    before: str
    after: str
    """Each is an integration's `executor`: account/user/role."""

    @staticmethod
    def is_between(old: IntegrationProperties, new: IntegrationProperties) -> bool:
        accounts = {each.executor.partition("/")[0] for each in (old, new)}
        return len(accounts) > 1 and UNKNOWN not in accounts

    def describe(self) -> Description:
        before, after = (executor.partition("/")[0] for executor in (self.before, self.after))
        return Description(
            kind="change-account",
            link="login",
            object=before,
            summary=f"the executor logs in to {after}. If that is another account, Depot starts again there, and no "
            "longer looks after the integration and the database in this one",
            loss=f"to {after}",
            fix="keep the account, unless this is only a new spelling of it or the move is meant",
        )


@dataclass(frozen=True)
class Mark(Step):
    link: str
    """One of "integration", "volume" and "database"."""
    name: str
    marker: Marker | None

    @property
    def statements(self) -> list[str]:
        return [statements.set_comment(self.link, self.name, self.marker.comment if self.marker else "")]

    def describe(self) -> Description:
        return Description(
            kind="note", link=self.link, object=self.name, summary="update Depot's marker in its comment"
        )
