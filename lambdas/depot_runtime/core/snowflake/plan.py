"""Decides what a Create, an Update or a Delete does to a dataset's objects. Every refusal comes before any step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import Access, Identity, IntegrationProperties
from depot_runtime.core.snowflake import diff, model, refusals, statements
from depot_runtime.core.snowflake.marker import Marker, Owner, owned_by
from depot_runtime.core.snowflake.model import Database, Integration, Listed
from depot_runtime.core.state import StackId


@dataclass(frozen=True, kw_only=True)
class Actual:
    integration: Integration | None = None
    """Whatever has the dataset's integration's name."""
    database: Database | None = None
    """The dataset's own, under any name."""
    listing: Sequence[Listed] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Its steps, in order."""

    generation: int
    drop_database: str | None
    drop_integration: bool
    integration: Integration
    alter_integration: list[str] | None
    """None if the integration is to be created."""
    set_aside: str | None
    """The new name for the database that holds the wanted name now."""
    database: Database | None
    alter_database: list[str] | None
    """None if the database is to be created."""


@dataclass(frozen=True, kw_only=True)
class Teardown:
    drop_database: str | None = None
    drop_integration: bool = False
    alter_integration: Sequence[str] = ()
    lake_access: Access | None = None
    """What the role must still hold afterwards."""


def lake_access(properties: IntegrationProperties) -> Access | None:
    return properties.access if properties.lake_formation_admin else None


def converge(
    stack: StackId,
    properties: IntegrationProperties,
    have: Actual,
    *,
    generation: int,
    rolling_back: bool = False,
    creating: bool = False,
) -> Plan:
    """`generation` is that of the request's physical id."""
    dataset, settings = properties.dataset, properties.settings
    owner = Owner.of(stack, dataset)
    integration = model.wanted_integration(
        stack, dataset, settings, role_arn=properties.role_arn, external_id=properties.external_id
    )
    database = model.wanted_database(stack, dataset, settings)
    if have.integration and not owned_by(have.integration.marker, owner):
        raise refusals.not_ours(dataset, "catalog integration", integration.name, have.integration.marker, owner)

    drop_database = None
    if have.database and database is None:
        if rolling_back or creating:
            # The update that is being undone made it, or an earlier dataset left it. No cleanup will follow for it.
            drop_database = have.database.name
        else:
            generation += 1
    elif have.database and rolling_back:
        generation = min(generation, have.database.marker.generation)

    def stamped(marker: Marker) -> Marker:
        return replace(marker, generation=generation, lake_access=lake_access(properties))

    integration = replace(integration, marker=stamped(Marker(owner=owner, alias=dataset.alias)))
    database = database and replace(database, marker=stamped(database.marker))
    differences = diff.integration(integration, have.integration) if have.integration else []
    fixed = [difference.problem for difference in differences if difference.mend is None]
    if fixed and have.database and not drop_database:
        raise refusals.database_in_the_way(dataset, have.database.name, fixed[0])

    alter_integration = None
    if have.integration and not fixed:
        alter_integration = [difference.mend for difference in differences if difference.mend]
        if have.integration.marker != integration.marker:
            alter_integration.append(_mark(integration.name, integration.marker))
    return Plan(
        generation=generation,
        drop_database=drop_database,
        drop_integration=bool(fixed),
        integration=integration,
        alter_integration=alter_integration,
        set_aside=claim_name(dataset, owner, database.name, have.listing) if database else None,
        database=database,
        alter_database=_alter_database(dataset, database, have.database) if database and have.database else None,
    )


def teardown(owner: Owner, have: Actual, *, generation: int, rolling_back: bool = False) -> Teardown:
    """What the Delete of a physical id removes. It spares whatever belongs to the dataset's other id, if it has two."""
    database = have.database
    integration = have.integration if have.integration and owned_by(have.integration.marker, owner) else None
    marker = integration and integration.marker
    if rolling_back and database and database.marker.generation < generation:
        # Giving the database up is being undone. CloudFormation sends no Update for that, and this Delete lacks the
        # old properties, but the untouched database still shows them.
        old = database.marker
        restore = []
        if integration and marker:
            interval = f"REFRESH_INTERVAL_SECONDS = {database.sync_interval_seconds}"
            marker = replace(marker, alias=old.alias, generation=old.generation, lake_access=old.lake_access)
            restore = [statements.alter_integration(integration.name, f"{interval} {statements.comment(marker)}")]
        return Teardown(alter_integration=restore, lake_access=old.lake_access)
    if marker and marker.generation > generation:
        given_up = database if database and database.marker.generation <= generation and not rolling_back else None
        return Teardown(drop_database=given_up.name if given_up else None, lake_access=marker.lake_access)
    return Teardown(drop_database=database.name if database else None, drop_integration=integration is not None)


def claim_name(dataset: Identity, owner: Owner, name: str, listing: Sequence[Listed]) -> str | None:
    """Refuses a database name that is another's. If its holder has to make way, gives the name that it moves to.

    Synth keeps a stack's names unique, so another dataset of the same stack that holds the name is about to be renamed
    or removed. Its removal comes only in cleanup, so until then it waits under another name.
    """
    holder = next((database for database in listing if database.name == name), None)
    if holder is None or (holder.linked and owned_by(holder.marker, owner)):
        return None
    if holder.linked and holder.marker and holder.marker.owner.same_stack(owner):
        return _aside(name, holder.marker)
    raise refusals.not_ours(dataset, "database", name, holder.marker, owner)


def give_back(owner: Owner, name: str, listing: Sequence[Listed]) -> list[str]:
    """Undoes the making way of `claim_name`, once the name is free again."""
    if any(database.name == name for database in listing):
        return []
    return [
        statements.rename_database(database.name, name)
        for database in listing
        if database.marker
        and database.marker.owner.same_stack(owner)
        and database.name == _aside(name, database.marker)
    ][:1]


def _aside(name: str, marker: Marker) -> str:
    return f"{name[:230]}_DEPOT_{marker.owner.dataset_id.upper()}"


def _mark(integration: str, marker: Marker | None) -> str:
    return statements.alter_integration(integration, statements.comment(marker))


def _alter_database(dataset: Identity, want: Database, have: Database) -> list[str]:
    steps = []
    for difference in diff.database(want, have):
        problem = f"linked database {have.name} was changed by hand: {difference.problem}"
        if difference.mend is None:
            fix = f"clear its comment and rename it, or drop it: {refusals.removal(None, have.name)}"
            raise DepotError(dataset.label, problem, fix=fix)
        if not difference.lossless:
            fix = f"if nobody needs those schemas, turn writes off in the database and run {difference.mend}"
            raise DepotError(dataset.label, problem, fix=fix)
        steps.append(difference.mend)
    if have.marker != want.marker:
        steps.append(statements.alter_database(want.name, f"SET {statements.comment(want.marker)}"))
    return steps
