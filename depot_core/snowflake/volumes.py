"""Plans a dataset's external volume, and the place in it for the tables that Snowflake creates.

A dataset that adopts its integration only uses the volume that goes with it, and never changes or drops it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from depot_core.errors import Code, DepotError, shorten
from depot_core.snowflake import model, refusals, settings, statements
from depot_core.snowflake.model import Actual, Database, Volume
from depot_core.snowflake.settings import ALLOW_WRITES, Change
from depot_core.snowflake.sql import identifier, literal
from depot_core.snowflake.steps import Mark, changes
from depot_core.steps import Description, Refusal, Step
from depot_core.stored.marker import Owner, owned_by
from depot_core.stored.properties import Identity, IntegrationProperties
from depot_core.stored.records import StackId


@dataclass(frozen=True)
class CreateVolume(Step):
    want: Volume

    @property
    def statements(self) -> list[str]:
        return [statements.create_volume(self.want)]

    def describe(self) -> Description:
        return Description(
            kind="create-volume",
            link="volume",
            object=self.want.name,
            summary="create the external volume",
            found=f"external volume {self.want.name} does not exist, or the executor's role cannot see it",
        )


@dataclass(frozen=True)
class DropVolume(Step):
    name: str

    @property
    def statements(self) -> list[str]:
        return [statements.drop_volume(self.name)]

    def describe(self) -> Description:
        summary = "drop the external volume. Its files stay"
        return Description(kind="drop-volume", link="volume", object=self.name, summary=summary)


@dataclass(frozen=True)
class AllowWrites(Step):
    name: str
    value: str

    @property
    def statements(self) -> list[str]:
        return [statements.alter_volume(self.name, ALLOW_WRITES.assignment(self.value))]

    def describe(self) -> Description:
        return Description(
            kind="change-setting",
            link="volume",
            object=self.name,
            part=ALLOW_WRITES.name,
            summary=f"set ALLOW_WRITES of the external volume to {self.value}",
            found=f"external volume {self.name}: ALLOW_WRITES is not {self.value}",
        )


@dataclass(frozen=True)
class SetPrefix(Step):
    database: str
    prefix: str

    @property
    def statements(self) -> list[str]:
        return [statements.alter_database(self.database, f"SET BASE_LOCATION_PREFIX = {literal(self.prefix)}")]

    def describe(self) -> Description:
        return Description(
            kind="set-base-location",
            link="database",
            object=self.database,
            summary=f"put the tables that Snowflake creates under {self.prefix}/ in the dataset's folder",
            found=f"linked database {self.database}: BASE_LOCATION_PREFIX is not {self.prefix}",
        )


def converge(
    stack: StackId, properties: IntegrationProperties, have: Volume | None, *, user: str | None
) -> tuple[list[Step], list[Step]]:
    """What goes among the plan's drops, and what follows those. `user` is the dataset's database, if that stays."""
    dataset, want = properties.dataset, model.wanted_volume(stack, properties)
    is_ours = have is not None and owned_by(have.marker, Owner.of(stack, dataset))
    if dataset.integration:
        return list(_check_adopted(dataset, want, have)) if want else [], []
    if want is None:
        return [DropVolume(have.name)] if have and is_ours else [], []
    if have is None:
        return [], [CreateVolume(want)]
    if not is_ours:
        return [_not_ours(dataset, have)], []
    differences = list(changes(want.name, settings.EXTERNAL_VOLUME, want.settings, have.settings))
    if fixed := next((each.difference for each in differences if each.setting.change is Change.REMAKE), None):
        in_the_way = user and refusals.database_in_the_way(dataset, user, fixed, "external volume")
        return [in_the_way or DropVolume(have.name)], [CreateVolume(want)]
    marks = [Mark("volume", want.name, want.marker)] * (want.marker != have.marker)
    return [], [*(AllowWrites(want.name, each.after) for each in differences), *marks]


def place_new_tables(want: Database, have: Database | None) -> Iterator[Step]:
    """An adopted database keeps the place that it has."""
    prefix = want.base_location_prefix
    if prefix and (have is None or (have.base_location_prefix != prefix and not have.marker.found)):
        yield SetPrefix(want.name, prefix)


def drop(owner: Owner, have: Actual) -> list[Step]:
    return [DropVolume(have.volume.name)] if have.volume and owned_by(have.volume.marker, owner) else []


def hidden(dataset: Identity, role: str, name: str) -> DepotError:
    grant = f"GRANT OWNERSHIP ON EXTERNAL VOLUME {identifier(name)} TO ROLE {identifier(role)} COPY CURRENT GRANTS"
    problem = f"external volume {name} exists, and role {role} cannot see it"
    return DepotError(dataset.label, problem, fix=f"as SECURITYADMIN, run {grant}", code=Code.DENIED)


def in_use(dataset: Identity, name: str) -> DepotError:
    problem = f"external volume {name} cannot be dropped, as a table or database uses it"
    fix = f"drop what uses it, and try again. SHOW ICEBERG TABLES IN ACCOUNT shows {name} as their external_volume_name"
    return DepotError(dataset.label, problem, fix=fix, code=Code.IN_USE)


def _check_adopted(dataset: Identity, want: Volume, have: Volume | None) -> Iterator[Refusal]:
    if have is None:
        problem = f"external volume {want.name} does not exist, or the executor's role cannot see it"
        fix = "give adopt the volume_name that the database uses, and grant the executor's role USAGE on that volume"
    elif (want.settings[ALLOW_WRITES.name], have.settings.get(ALLOW_WRITES.name)) == ("TRUE", "FALSE"):
        problem = f"the dataset is writable, but external volume {want.name} is not, and Depot does not alter it"
        fix = f"let its role write the files, and run {AllowWrites(want.name, 'TRUE').statements[0]}"
    else:
        return
    yield Refusal(
        "cannot-adopt", "volume", want.name, DepotError(dataset.label, problem, fix=fix, code=Code.NOT_SET_UP)
    )


def _not_ours(dataset: Identity, have: Volume) -> Refusal:
    whose = f"belongs to stack {shorten(have.marker.owner.stack)}" if have.marker else "lacks this dataset's marker"
    fix = f"remove the dataset from any other stack. Then, if nothing uses it, run {statements.drop_volume(have.name)}"
    error = DepotError(dataset.label, f"external volume {have.name} {whose}", fix=fix, code=Code.NOT_OURS)
    return Refusal("name-taken", "volume", have.name, error)
