"""Takes over an integration and a linked database that exist, and lets go of them without dropping either.

The marker is written before anything else changes, and notes what was found. It is removed after all else has been
taken back. So an event that is cut short anywhere leaves what the next one needs.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from depot_core.snowflake import adoption_refusals, found, masks, model, named, settings, shares, statements
from depot_core.snowflake.model import Actual, Database, Integration, Listed, Offer, Shares
from depot_core.snowflake.settings import Change, Setting
from depot_core.snowflake.sql import literal
from depot_core.snowflake.steps import Mark, changes
from depot_core.steps import Description, Step
from depot_core.stored.marker import Found, Marker, Owner, owned_by
from depot_core.stored.properties import Identity, IntegrationProperties
from depot_core.stored.records import StackId

_NOUNS = {"integration": "catalog integration", "database": "linked database"}


@dataclass(frozen=True)
class Adopt(Mark):
    def describe(self) -> Description:
        lender, noun = self.marker and self.marker.lender, _NOUNS[self.link]
        action = f"claim the {noun} from the stack {lender.owner.stack}" if lender else f"adopt the {noun}"
        summary = f"{action}. It takes the dataset's settings, keeps its grants and policies, and is never dropped"
        return Description(
            kind=f"adopt-{self.link}",
            link=self.link,
            object=self.name,
            summary=summary,
            found=f"{noun} {self.name} lacks the dataset's marker",
        )


@dataclass(frozen=True)
class LetGo(Step):
    link: str
    name: str
    comment: str

    @property
    def statements(self) -> list[str]:
        return [statements.set_comment(self.link, self.name, self.comment)]

    def describe(self) -> Description:
        summary = f"leave the adopted {_NOUNS[self.link]} in Snowflake, and restore its comment"
        return Description(kind=f"release-{self.link}", link=self.link, object=self.name, summary=summary)


@dataclass(frozen=True)
class UndoClaim(Step):
    """The deploy does what the other stack's Delete did not, and then plans anew."""

    name: str
    claim: Marker

    def describe(self) -> Description:
        stack = self.claim.owner.stack
        return Description(
            kind="undo-claim",
            link="integration",
            object=self.name,
            summary=f"undo the claim of the stack {stack}, which is gone, and take back the grants that it added",
            found=f"catalog integration {self.name} still has the marker of the stack {stack}, which is gone",
        )


@dataclass(frozen=True)
class ShowOneNamespace(Step):
    name: str
    namespace: str

    @property
    def statements(self) -> list[str]:
        return [statements.update_link(self.name, f"ADD ({literal(self.namespace)}) TO ALLOWED_NAMESPACES")]

    def describe(self) -> Description:
        return Description(
            kind="narrow-database",
            link="database",
            object=self.name,
            summary=f'let the database show only the namespace "{self.namespace}"',
            found=f"linked database {self.name}: ALLOWED_NAMESPACES lacks {self.namespace}",
        )


@dataclass(frozen=True)
class ShowAllNamespaces(Step):
    name: str

    @property
    def statements(self) -> list[str]:
        return [statements.update_link(self.name, "UNSET ALLOWED_NAMESPACES")]

    def describe(self) -> Description:
        summary = "let the database show every namespace, as it did before it was adopted"
        return Description(kind="restore-discovery", link="database", object=self.name, summary=summary)


def take(stack: StackId, want: IntegrationProperties, have: Actual, *, creating: bool) -> tuple[list[Step], Actual]:
    """The steps that mark what is not the dataset's yet, or the refusals. Then what there will be after those steps."""
    owner, integration, offer = Owner.of(stack, want.dataset), have.integration, have.offer or Offer()

    def is_ours(marker: Marker | None) -> bool:
        """A stack that declares again what it once handed over claims it as any other would."""
        return owned_by(marker, owner) and not (marker and marker.free and creating and not want.hand_over)

    first = not (integration and is_ours(integration.marker))
    database = None if have.database and is_ours(have.database.marker) else offer.database
    if refused := list(adoption_refusals.check(stack, want, have, first=first, database=database)):
        return list(refused), have
    steps: list[Step] = []
    if integration and first:
        marker = _for_integration(owner, integration, offer)
        steps.append(Adopt("integration", integration.name, marker))
        have = replace(have, integration=replace(integration, marker=marker))
    if database:
        listed = next(each for each in have.listing if each.name == database.name)
        marker = _for_database(owner, listed, database, offer.shares)
        steps.append(Adopt("database", database.name, marker))
        listing = tuple(replace(each, marker=marker) if each is listed else each for each in have.listing)
        held = replace(offer.shares, held=None)
        have = replace(have, database=replace(database, marker=marker), listing=listing, shares=held)
    return steps, have


def claim_to_undo(owner: Owner, have: Actual) -> UndoClaim | None:
    """For a dataset that is deployed. It gets back what it handed over to a stack that is gone."""
    marker = have.integration.marker if have.integration else None
    if have.integration and marker and have.abandoned and marker.is_lent_by(owner):
        return UndoClaim(have.integration.name, marker)
    return None


def freed(have: Actual) -> Actual:
    """What a stack claimed is free again once that stack is gone. It never owned the role, so it has deleted none."""
    if not (have.abandoned and have.integration and (claim := have.integration.marker)):
        return have
    listing = tuple(
        replace(each, marker=replace(each.marker, free=True))
        if each.marker and each.marker.owner == claim.owner
        else each
        for each in have.listing
    )
    return replace(have, integration=replace(have.integration, marker=replace(claim, free=True)), listing=listing)


def lent_by(have: Actual, stacks: Collection[str]) -> Actual | None:
    """With the latest of these stacks as the one to return the objects to. None if none of them handed them over."""

    def shortened(marker: Marker | None) -> Marker | None:
        lender = next((each for each in marker.lenders if each.owner.stack in stacks), None) if marker else None
        return (
            replace(marker, found=replace(marker.found, lender=lender)) if marker and marker.found and lender else None
        )

    integration, database = have.integration, have.database
    if integration is None or (marker := shortened(integration.marker)) is None:
        return None
    if database:
        database = replace(database, marker=shortened(database.marker) or database.marker)
    return replace(have, integration=replace(integration, marker=marker), database=database)


def let_go_of_integration(have: Integration, *, as_found: bool) -> Iterator[Step]:
    """`as_found` also restores its settings, and returns it to the stack that handed it over."""
    noted = (have.marker and have.marker.found) or Found()
    if as_found:
        yield from _restore(have.name, settings.INTEGRATION, noted, have.settings)
    yield LetGo("integration", have.name, noted.lender.comment if as_found and noted.lender else noted.comment)


def let_go_of_database(dataset: Identity, have: Database, held: Shares, *, as_found: bool) -> Iterator[Step]:
    marker, noted, namespace = have.marker, have.marker.found or Found(), dataset.namespace
    former = noted.lender if as_found and noted.lender else Marker(owner=marker.owner)
    kept = replace(former, cached=marker.cached, cached_schema=marker.cached_schema, cached_tables=marker.cached_tables)
    yield from shares.take_back(have, held, namespace, kept)
    for table in model.noted_caches(marker):
        if held.caches.get(table) != noted.caches.get(table):
            yield shares.SetParameter(have.name, namespace, table, held.caches.get(table), noted.caches.get(table))
    if as_found:
        yield from _restore(have.name, settings.DATABASE, noted, have.settings)
        if noted.all_namespaces and have.allowed_namespaces:
            yield ShowAllNamespaces(have.name)
    # A revoke that was cut short is not noted, so every role of the former stack is granted again.
    for role, privileges in () if former.masks else shares.noted(former).items():
        yield shares.GrantRole(have.name, role, privileges, if_exists=True)
    ungranted = replace(held, held={f"table {table}": {} for table in held.tables})
    for step in masks.grant(dataset, replace(have, marker=former), ungranted):
        yield from [replace(step, if_exists=True)] if isinstance(step, named.Grant) else []
    yield LetGo("database", have.name, noted.lender.comment if as_found and noted.lender else noted.comment)


def assumed(stack: StackId, want: IntegrationProperties, former: Actual | None) -> Actual:
    """What a dataset is taken to find if Snowflake cannot be read. `former` is what another dataset has deployed."""
    integration, database = model.wanted_integration(stack, want), model.wanted_database(stack, want)
    was = former.integration if former else None
    integration = replace(integration, marker=was.marker if was else None)
    if was and not want.dataset.integration:  # Its role is the former dataset's, and not the one that this would make.
        integration = replace(integration, settings=was.settings)
    database = former.database if former else database
    volume = model.wanted_volume(stack, want)
    if database is None:
        return Actual(integration=integration, volume=volume)
    database = replace(database, settings=database.settings | {settings.CATALOG.name: integration.name})
    listing = (Listed(name=database.name, marker=database.marker if former else None, owner_role="", linked=True),)
    is_named = database.name == want.settings.database_name
    offer = Offer(database=database, shares=Shares(tables=want.tables)) if is_named else Offer(users=(database.name,))
    return Actual(
        integration=integration, listing=listing, offer=offer, views=former.views if former else None, volume=volume
    )


def _for_integration(owner: Owner, have: Integration, offer: Offer) -> Marker:
    return Marker(owner=owner, found=replace(_found(have.marker, have.comment, have.settings), lake=offer.lake))


def _for_database(owner: Owner, listed: Listed, have: Database, held: Shares) -> Marker:
    lender = listed.marker
    inherited, limited = (shares.noted(lender), lender.limited_readers or {}) if lender else ({}, {})

    def by_hand(what: str, role: str, privileges: Sequence[str]) -> list[str]:
        depots = {"USAGE", *inherited[role]} if role in inherited else set()
        if role in limited:
            depots |= {"USAGE", *named.READ} if what.removeprefix("table ") in limited[role] else {"USAGE"}
        return [each for each in privileges if each not in depots or each in found.on(found.of(lender, role), what)]

    grants = {
        what: {role: by_hand(what, role, privileges) for role, privileges in roles.items()}
        for what, roles in (held.held or {}).items()
    }
    by_role = {role: found.note(grants, role) for role in {role for roles in grants.values() for role in roles}}
    noted = replace(
        _found(lender, listed.comment, have.settings),
        grants={role: holdings for role, holdings in by_role.items() if holdings},
        caches=held.caches,
        all_namespaces=not have.allowed_namespaces,
    )
    if lender is None:
        return Marker(owner=owner, found=noted)
    # What the former stack granted is Depot's, so the plan goes on to revoke what this dataset does not name.
    return Marker(
        owner=owner, found=noted, readers=lender.readers, writers=lender.writers, limited_readers=lender.limited_readers
    )


def _found(lender: Marker | None, comment: str | None, shown: Mapping[str, str]) -> Found:
    alterable = {row.name for row in (*settings.INTEGRATION, *settings.DATABASE) if row.change is Change.ALTER}
    return Found(
        comment=(lender.found.comment if lender and lender.found else comment) or "",
        lender=lender,
        settings={name: value for name, value in shown.items() if name in alterable},
    )


def _restore(name: str, rows: Sequence[Setting], noted: Found, have: Mapping[str, str]) -> Iterator[Step]:
    # These values go into SQL unquoted, and they come from a comment that people can edit.
    known = [row for row in rows if row.change is Change.ALTER and noted.settings.get(row.name, "").isalnum()]
    yield from changes(name, known, noted.settings, have)
