"""Decides what a Create, an Update or a Delete does to a dataset's integration and linked database."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from depot_core.snowflake import (
    adoption,
    adoption_refusals,
    freshness,
    masks,
    model,
    named,
    refusals,
    settings,
    shares,
    views,
    volumes,
)
from depot_core.snowflake.model import Actual, Database, Integration, Listed, Shares
from depot_core.snowflake.settings import Change
from depot_core.snowflake.sql import literal
from depot_core.snowflake.steps import (
    CreateDatabase,
    CreateIntegration,
    DropDatabase,
    DropIntegration,
    Mark,
    RenameDatabase,
    RestoreDiscovery,
    changes,
)
from depot_core.steps import Refusal, Step
from depot_core.stored.marker import Found, Marker, Owner, owned_by
from depot_core.stored.properties import Access, Identity, IntegrationProperties
from depot_core.stored.records import StackId


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Its steps, in order. They come in parts because the deploy waits for Snowflake between them."""

    generation: int
    drops: Sequence[Step] = ()
    """They come first, so that one which Snowflake refuses leaves everything untouched."""
    adoptions: Sequence[Step] = ()
    """They note what was found, so they come before any grant."""
    integration: Sequence[Step] = ()
    database: Sequence[Step] = ()
    refreshes: Sequence[Step] = ()
    shares: Sequence[Step] = ()
    cleanup: Sequence[Step] = ()
    """What the Delete of the old physical id does, once the whole deploy has succeeded."""
    views: Sequence[Step] = ()
    claim: Marker | None = None
    """The integration's marker, if this is a claim. The role loses what only the former stack's access needed."""

    @property
    def steps(self) -> list[Step]:
        first = (*self.drops, *self.adoptions, *self.integration)
        return [*first, *self.database, *self.refreshes, *self.shares, *self.views, *self.cleanup]


@dataclass(frozen=True)
class Teardown:
    steps: Sequence[Step] = ()
    lake_access: Access | None = None
    """What the role must still hold afterwards."""
    lent_access: Access | None = None
    """What it gets again, for the stack that handed it over."""


def converge(
    stack: StackId,
    properties: IntegrationProperties,
    have: Actual,
    *,
    generation: int,
    previous: IntegrationProperties | None = None,
    coming: Collection[str] = (),
    rolling_back: bool = False,
    creating: bool = False,
) -> Plan:
    """`generation` is that of the request's physical id, and `coming` is as in `shares.give`."""
    dataset, wishes = properties.dataset, properties.settings
    owner, name = Owner.of(stack, dataset), dataset.integration_name(stack.account, stack.region)
    if previous and previous.dataset.integration != dataset.integration:
        if not rolling_back and (unsafe := list(adoption_refusals.check_switch(properties, previous))):
            return Plan(generation=generation, drops=unsafe)
        previous, creating = None, not rolling_back  # The other integration goes with the other physical id.
    if not creating and (undoing := adoption.claim_to_undo(owner, have)):
        return Plan(generation=generation, adoptions=[undoing])
    adoptions, have = take(stack, properties, have, creating=creating)
    if blocked := [step for step in adoptions if isinstance(step, Refusal)]:
        return Plan(generation=generation, drops=blocked)
    for listed in have.listing:
        holder = listed.marker if listed.name == wishes.database_name else None
        if holder and holder.owner.dataset_id in (properties.rivals or ()):
            return Plan(generation=generation, drops=[refusals.wanted_twice(dataset, listed.name, holder)])
    drops, cleanup = list[Step](), list[Step]()
    # The stack as deployed has no database for this dataset, so an outage kept a rollback or a Delete from dropping it.
    left_over = creating or (previous is not None and previous.settings.database_name is None and not rolling_back)
    if have.database and left_over and _remade_because(model.wanted_integration(stack, properties), have.integration):
        drops.append(DropDatabase(have.database.name))
        have = replace(have, database=None, shares=Shares())
    if (have.database or (have.views and previous and previous.queries)) and wishes.database_name is None:
        if rolling_back or creating:
            # The update that is being undone made it, or an earlier dataset left it. No cleanup will follow for it.
            drops += _give_up(dataset, have, as_found=True)
        else:
            generation += 1
            cleanup += _give_up(dataset, have, as_found=False)
    elif have.database and rolling_back:
        generation = min(generation, have.database.marker.generation)

    want = model.wanted_integration(stack, properties, generation, _found(have.integration))
    integration: list[Step] = [CreateIntegration(want)]
    user = have.database.name if have.database and not drops else None
    if have.integration:
        altered = list(changes(name, settings.INTEGRATION, want.settings, have.integration.settings))
        if (fixed := _remade_because(want, have.integration)) is None:
            integration = [*altered, *_mark("integration", name, want.marker, have.integration.marker)]
        elif user:
            return Plan(generation=generation, drops=[refusals.database_in_the_way(dataset, user, fixed)])
        elif have.linked_by_hand:
            # Snowflake may not count a linked database without tables as a user, and it could never be linked again.
            in_use = refusals.integration_in_use(dataset, name, f"database {have.linked_by_hand[0]}")
            return Plan(generation=generation, drops=[in_use])
        else:
            drops.append(DropIntegration(name))
            integration = [CreateIntegration(replace(want, users=have.integration.users), fixed)]

    first, then = volumes.converge(stack, properties, have.volume, user=user)
    if blocked := [step for step in first if isinstance(step, Refusal)]:
        return Plan(generation=generation, drops=blocked)
    drops, integration = [*drops, *first], [*integration, *then]
    plan = Plan(generation=generation, drops=drops, adoptions=adoptions, integration=integration, cleanup=cleanup)
    if creating and want.marker and want.marker.lender:
        plan = replace(plan, claim=want.marker)
    if (database := model.wanted_database(stack, properties, generation, _found(have.database))) is None:
        return plan
    # A new database looks for its tables by itself.
    leaving = set(properties.gone or ()).difference((previous and previous.gone) or ()) & set(have.shares.tables)
    is_stale = leaving or set(coming) - set(have.shares.tables)
    discovery = [freshness.Discover(database.name)] if have.database and is_stale else []
    refreshes = freshness.show_columns(database.name, properties, previous, have.shares.tables)
    is_claim = creating and database.marker.lender is not None
    return replace(
        plan,
        views=views.converge(stack, properties, have.views, have.listing, claiming=is_claim),
        database=[
            *_keep_masks(dataset, database.marker if is_claim else None),
            *_make_way(owner, database.name, have.listing),
            *_database(dataset, database, have),
            *volumes.place_new_tables(database, have.database),
            *discovery,
        ],
        refreshes=list(refreshes),
        shares=list(shares.give(database.name, have.shares, dataset.namespace, wishes, coming)),
    )


def take(stack: StackId, want: IntegrationProperties, have: Actual, *, creating: bool) -> tuple[list[Step], Actual]:
    """The refusals if the objects cannot be the dataset's, or else any adoptions. Then what there is after those."""
    have = adoption.freed(have)
    dataset, steps, live = want.dataset, list[Step](), have.integration
    owner, name = Owner.of(stack, dataset), dataset.integration_name(stack.account, stack.region)
    if dataset.integration:
        steps, have = adoption.take(stack, want, have, creating=creating)
    elif live and live.marker and live.marker.free:
        is_new = creating and not (want.hand_over and _has_role(live, want))
        if is_new or not owned_by(live.marker, owner):
            role = live.settings.get(settings.ROLE.name)
            steps = [refusals.must_adopt(dataset, name, role, is_exact=stack.is_placed)]
    if not any(isinstance(step, Refusal) for step in steps):
        steps = list(claim(dataset, owner, name, want.settings.database_name, have)) or steps
    return steps, have


def claim(dataset: Identity, owner: Owner, integration: str, database: str | None, have: Actual) -> Iterator[Step]:
    """Refuses a name that is another's, and an object of the dataset's that the executor's role could not alter."""
    if have.integration and not owned_by(have.integration.marker, owner):
        yield refusals.not_ours(dataset, "integration", integration, have.integration.marker, owner)
    holder = next((listed for listed in have.listing if listed.name == database), None)
    marker = holder.marker if holder and holder.linked else None
    makes_way = marker and marker.owner.same_stack(owner) and not (marker.free or marker.found)
    if holder and not (owned_by(marker, owner) or makes_way):
        yield refusals.not_ours(dataset, "database", holder.name, holder.marker, owner)
    yield from _not_alterable(dataset, owner, integration, have)


def teardown(
    stack: StackId,
    old: IntegrationProperties,
    have: Actual,
    *,
    generation: int,
    rolling_back: bool = False,
    lenders: Collection[str] = (),
) -> Teardown:
    """What the Delete of a physical id removes. It spares whatever belongs to the dataset's other id, if it has two.

    `lenders` names the stacks that have handed the dataset over and still declare it. The latest gets it back.
    """
    dataset = old.dataset
    owner, name, database = (
        Owner.of(stack, dataset),
        dataset.integration_name(stack.account, stack.region),
        have.database,
    )
    if blocked := list(_not_alterable(dataset, owner, name, have)):
        return Teardown(blocked)
    integration = have.integration if have.integration and owned_by(have.integration.marker, owner) else None
    marker = integration and integration.marker
    if rolling_back and database and database.marker.generation < generation:
        return Teardown(list(_keep_database(integration, database)), database.marker.lake_access)
    if marker and marker.generation > generation:
        given_up = database and database.marker.generation <= generation and not rolling_back
        return Teardown(_give_up(dataset, have, as_found=False) if given_up else [], marker.lake_access)
    # A rollback undoes a hand-over only if that came with the resource's own Create.
    is_free = integration and marker and marker.free and not (old.hand_over and _has_role(integration, old))
    if is_free or (old.hand_over and not rolling_back):
        return Teardown([], model.lake_access(old))
    lent = None if rolling_back else adoption.lent_by(have, lenders)
    have, as_found = lent or have, rolling_back or lent is not None
    # Without an integration of this dataset's, the views may be those of a stack that has claimed it.
    steps = _give_up(dataset, have if integration or database else replace(have, views=None), as_found=as_found)
    if integration and have.integration and dataset.integration:
        steps += adoption.let_go_of_integration(have.integration, as_found=as_found)
        if as_found and (held := have.integration.marker) and held.lender:
            return Teardown(steps, lent_access=held.lender.lake_access)
    elif integration:
        steps.append(DropIntegration(name))
    # Under another stack's marker, the integration still uses the volume.
    return Teardown([*steps, *(volumes.drop(owner, have) if integration or not have.integration else ())])


def unmake(stack: StackId, dataset: Identity, have: Actual, made: Collection[str]) -> Iterator[Step]:
    """Drops those of the dataset's objects whose names are in `made`. A volume goes by "volume <name>" there."""
    if have.database and have.database.name in made:
        yield DropDatabase(have.database.name)
    if (
        have.integration
        and have.integration.name in made
        and owned_by(have.integration.marker, Owner.of(stack, dataset))
    ):
        yield DropIntegration(have.integration.name)
    if have.volume and f"volume {have.volume.name}" in made:
        yield from volumes.drop(Owner.of(stack, dataset), have)


def give_back(owner: Owner, name: str, listing: Sequence[Listed]) -> list[RenameDatabase]:
    """Returns a name that is free again to the database that made way."""
    if any(database.name == name for database in listing):
        return []
    for database in listing:
        marker = database.marker
        if marker and marker.owner.same_stack(owner) and database.name == model.aside(name, marker):
            return [RenameDatabase(database.name, name, makes_way=True)]
    return []


def as_deployed(stack: StackId, properties: IntegrationProperties) -> Actual:
    """What Snowflake holds after a deploy of these properties, if nobody has changed it since."""
    found, wishes = Found() if properties.dataset.integration else None, properties.settings
    database, columns = model.wanted_database(stack, properties, found=found), masks.by_table(wishes.masking_policies)
    limited = wishes.limited_readers or {}
    tables = sorted({*properties.tables, *columns, *(table for each in limited.values() for table in each)})
    whole = shares.noted(database.marker) if database else {}
    held = {f"table {t}": whole | {role: named.READ for role in limited if t in limited[role]} for t in tables}
    return Actual(
        integration=model.wanted_integration(stack, properties, found=found),
        volume=model.wanted_volume(stack, properties),
        database=database,
        shares=Shares(
            tables=tuple(tables),
            caches=model.wanted_caches(wishes),
            held={"table of any name": whole} | (held if limited or columns else {}) if database else None,
            columns=columns,
        ),
        views=views.as_deployed(stack, properties),
    )


def _found(held: Integration | Database | None) -> Found | None:
    return held.marker.found if held and held.marker else None


def _has_role(have: Integration, properties: IntegrationProperties) -> bool:
    return have.settings.get(settings.ROLE.name) == properties.role_arn


def _give_up(dataset: Identity, have: Actual, *, as_found: bool) -> list[Step]:
    """Drops the dataset's views, and its database unless that was adopted."""
    emptying = views.remove(dataset, have.views)
    if not (have.database and have.database.marker.found):
        return [*emptying, *([DropDatabase(have.database.name)] if have.database else [])]
    if as_found and have.views and (lender := have.database.marker.lender):
        emptying = [step for part in views.share(dataset, have.views, lender) for step in part]
    return [*emptying, *adoption.let_go_of_database(dataset, have.database, have.shares, as_found=as_found)]


def _keep_masks(dataset: Identity, claim: Marker | None) -> Iterator[Step]:
    """Left out, a mask would stay on its column, and then be lost when an engine makes the table again."""
    for column, policy in (claim.lender.masks or {}).items() if claim and claim.lender else ():
        if claim and policy and (claim.masks or {}).get(column) != policy:
            yield refusals.mask_left_out(dataset, column, policy)


def _not_alterable(dataset: Identity, owner: Owner, integration: str, have: Actual) -> Iterator[Step]:
    own = model.own_databases(have.listing, owner)
    if len(own) > 1:
        yield refusals.marked_twice(dataset, own[0].name, own[1].name)
    elif have.unowned:
        problem = f"role {have.role} does not own {have.unowned[0]}"
        yield refusals.not_owner(dataset, have.role, integration, own[0].name if own else None, problem)


def _keep_database(integration: Integration | None, database: Database) -> Iterator[Step]:
    """Undoes an update that gave the database up.

    CloudFormation sends no Update for that, only a Delete that lacks the old properties. But the database has not been
    touched, so it still shows them.
    """
    if integration and integration.marker:
        old, interval = database.marker, settings.REFRESH_INTERVAL
        seconds = {interval.name: database.settings[settings.SYNC_INTERVAL.name]}
        yield from changes(integration.name, [interval], seconds, integration.settings)
        marker = replace(integration.marker, alias=old.alias, generation=old.generation, lake_access=old.lake_access)
        yield Mark("integration", integration.name, replace(marker, free=old.free))


def _make_way(owner: Owner, name: str, listing: Sequence[Listed]) -> Iterator[Step]:
    """Moves another dataset's database of the same stack out of the way.

    That dataset is no rival for the name, so it is about to be renamed or removed. Its removal comes only in the
    cleanup, so until then its database waits under another name.
    """
    for database in listing:
        if database.name == name and database.marker and database.marker.owner != owner:
            yield RenameDatabase(name, model.aside(name, database.marker), makes_way=True)


def _database(dataset: Identity, want: Database, actual: Actual) -> Iterator[Step]:
    have, namespace = actual.database, dataset.namespace
    if have is None:
        yield CreateDatabase(want)
        return
    yield from masks.seal(have, actual.shares, namespace, want.marker.masks)
    yield from shares.take_back(have, actual.shares, namespace, want.marker)
    for change in changes(have.name, settings.DATABASE, want.settings, have.settings):
        yield change if change.setting.change is Change.ALTER else refusals.relinked(dataset, have.name, change.before)
    if not have.allowed_namespaces and have.marker.found:
        yield adoption.ShowOneNamespace(have.name, namespace)
    elif namespace not in have.allowed_namespaces:
        action = f"UPDATE LINKED_CATALOG ADD ({literal(namespace)}) TO ALLOWED_NAMESPACES"
        yield RestoreDiscovery(have.name, f"ALLOWED_NAMESPACES lacks {namespace}", action)
    if namespace in have.blocked_namespaces:
        action = f"UPDATE LINKED_CATALOG REMOVE ({literal(namespace)}) FROM BLOCKED_NAMESPACES"
        yield RestoreDiscovery(have.name, f"BLOCKED_NAMESPACES holds {namespace}", action)
    if others := [name for name in have.allowed_namespaces if name != namespace]:
        yield refusals.shows_others(dataset, have.name, others)
    if have.suspended:
        yield RestoreDiscovery(have.name, "discovery is suspended", "RESUME DISCOVERY")
    if have.name != want.name:
        yield RenameDatabase(have.name, want.name)
    yield from _mark("database", want.name, want.marker, have.marker)


def _remade_because(want: Integration, have: Integration | None) -> str | None:
    """The first difference that ALTER cannot mend."""
    found = changes(want.name, settings.INTEGRATION, want.settings, have.settings) if have else ()
    return next((change.difference for change in found if change.setting.change is Change.REMAKE), None)


def _mark(link: str, name: str, want: Marker | None, have: Marker | None) -> list[Step]:
    return [] if want == have else [Mark(link, name, want)]
