"""Plans a dataset's queries: secure views in a standard database that is named after the linked one.

That database belongs to the dataset and to no stack, so it goes wherever the linked database goes. It has a marker of
its own, which notes who was granted the views. Depot drops it only in the event that made it. Later it may hold
another role's tables, which Snowflake hides from the executor.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from depot_core import names
from depot_core.errors import Code, DepotError
from depot_core.snowflake import model, named, statements
from depot_core.snowflake.model import Listed, Views
from depot_core.snowflake.named import READ, Place
from depot_core.snowflake.sql import identifier, literal, qualified
from depot_core.snowflake.steps import Mark, RenameDatabase
from depot_core.steps import UNKNOWN, Description, Refusal, Step
from depot_core.stored import codec
from depot_core.stored.marker import Marker, Owner, owned_by
from depot_core.stored.properties import Identity, IntegrationProperties, StoredQuery
from depot_core.stored.records import StackId

COMMENT_PREFIX = "depot-query:1:"
"""A view's comment is this and the digest of its query."""
_OWNER_PREFIX = "queries-"


@dataclass(frozen=True)
class CreateDatabase(Step):
    name: str
    marker: Marker

    @property
    def statements(self) -> list[str]:
        return [f"CREATE DATABASE {identifier(self.name)} {statements.comment(self.marker)}"]

    def describe(self) -> Description:
        return Description(
            kind="create-query-database",
            link="queries",
            object=self.name,
            summary="create the database for the queries",
            found=f"database {self.name} does not exist, or the executor's role cannot see it",
        )


@dataclass(frozen=True)
class Rename(RenameDatabase):
    def describe(self) -> Description:
        return Description(
            kind="rename-query-database",
            link="queries",
            object=self.name,
            summary=f"rename the queries' database to {self.to}",
            found=f"the queries' database is named {self.name}, not {self.to}",
        )


@dataclass(frozen=True)
class PutView(Step):
    place: Place
    name: str
    sql: str
    replaces: bool

    @property
    def statements(self) -> list[str]:
        path = (self.place.database, self.place.namespace)
        body = f"COMMENT = {literal(COMMENT_PREFIX + digest(self.sql))} AS {self.sql}"
        if self.replaces:
            return [f"CREATE OR REPLACE SECURE VIEW {qualified(*path, self.name)} COPY GRANTS {body}"]
        return [
            f"CREATE SCHEMA IF NOT EXISTS {qualified(*path)}",
            f"CREATE SECURE VIEW {qualified(*path, self.name)} {body}",
        ]

    def describe(self) -> Description:
        action = "replace the query's view, which keeps its grants," if self.replaces else "create a view for the query"
        return Description(
            kind="replace-view" if self.replaces else "create-view",
            link="queries",
            object=self.name,
            summary=f"{action} in {self.place.database}",
            found=f'the view of query "{self.name}" ' + ("differs from the query" if self.replaces else "is missing"),
        )


@dataclass(frozen=True)
class DropView(Step):
    place: Place
    name: str

    @property
    def statements(self) -> list[str]:
        return [f"DROP VIEW IF EXISTS {qualified(self.place.database, self.place.namespace, self.name)}"]

    def describe(self) -> Description:
        return Description(
            kind="drop-view",
            link="queries",
            object=self.name,
            summary=f"drop the query's view from {self.place.database}. Its readers lose access. No rows are lost",
            found=f'the view of the former query "{self.name}" is left over, and its readers can still use it',
            loss="view",
            fix="keep the query, unless nobody needs it",
        )


def digest(sql: str) -> str:
    return UNKNOWN if sql == UNKNOWN else names.digest(sql, 32)


def declared(properties: IntegrationProperties) -> dict[str, str]:
    """By name, each query's SQL."""
    queries = (codec.loads(StoredQuery, text, "a stored query") for text in properties.queries or ())
    return {query.name: query.sql for query in queries}


def owner(stack: StackId, dataset: Identity) -> Owner:
    return Owner(account=stack.account, region=stack.region, stack="any", dataset_id=_OWNER_PREFIX + dataset.dataset_id)


def find(stack: StackId, dataset: Identity, listing: Iterable[Listed], linked: Iterable[str | None]) -> Listed | None:
    """`linked` has the names that the linked database has, had and is to have. The first that fits wins."""
    own = {each.name: each for each in listing if not each.linked and owned_by(each.marker, owner(stack, dataset))}
    return next((own[name] for name in map(names.queries_database, filter(None, linked)) if name in own), None)


def converge(
    stack: StackId,
    want: IntegrationProperties,
    have: Views | None,
    listing: Sequence[Listed],
    *,
    claiming: bool = False,
) -> list[Step]:
    dataset, queries, steps = want.dataset, declared(want), list[Step]()
    blank = Marker(owner=owner(stack, dataset))
    if queries and (linked := want.settings.database_name):
        name = names.queries_database(linked)
        if have is None or have.name != name:
            steps += make_way(dataset, linked, listing)
            steps.append(Rename(have.name, name) if have else CreateDatabase(name, blank))
        have = _renamed(have or Views(name=name, marker=blank, held=_ungranted(name, dataset, ())), name)
    if have is None or not want.settings.database_name:
        return []  # The views go with the linked database, once the whole deploy has succeeded.
    place = _place(have, dataset)
    changes = list(_changes(dataset, place, queries, have.digests))
    if claiming:
        changes = [_keep_for_claim(dataset, step) for step in changes]
    fresh = _ungranted(have.name, dataset, queries.keys() - have.digests.keys())
    after = replace(have, digests={query: digest(sql) for query, sql in queries.items()}, held=fresh | have.held)
    first, last = share(dataset, after, blank.noting(want.settings))
    return [*steps, *first, *changes, *last]


def share(dataset: Identity, have: Views, linked: Marker) -> tuple[list[Step], list[Step]]:
    """What to take back and to note, and then what to give, for the roles that the `linked` marker names."""
    place, views = _place(have, dataset), [name for name, made in have.digests.items() if made]
    readers = tuple(sorted({*linked.readers, *linked.writers})) if views else ()
    marker = replace(have.marker, readers=readers, query_readers=linked.query_readers if views else None)
    wanted, first = audience(marker, views), list[Step]()
    for role, held in sorted(audience(have.marker, views).items()):
        lost = tuple(name for name in held if name not in wanted.get(role, ()))
        if lost or role not in wanted:
            first.append(named.Revoke(place, role, lost, leaves=role not in wanted))
    first += [Mark("database", have.name, marker)] if marker != have.marker else []
    return first, list(named.grant(place, have.held, wanted, {}))


def audience(marker: Marker, views: Collection[str]) -> dict[str, list[str]]:
    """By role, those of the views that it may read."""
    limited = {role: [name for name in held if name in views] for role, held in (marker.query_readers or {}).items()}
    return limited | {role: sorted(views) for role in marker.readers}


def remove(dataset: Identity, have: Views | None) -> list[Step]:
    if have is None:
        return []
    first, _ = share(dataset, replace(have, digests={}), Marker(owner=have.marker.owner))
    return [*_changes(dataset, _place(have, dataset), {}, have.digests), *first]


def granted_by_hand(have: Views, dropped: Iterable[str]) -> dict[str, tuple[str, ...]]:
    depots = audience(have.marker, have.digests)
    held = {name: have.held.get(f"view {name}", {}) for name in dropped}
    roles = {name: tuple(role for role in each if name not in depots.get(role, ())) for name, each in held.items()}
    return {name: each for name, each in roles.items() if each}


def make_way(dataset: Identity, linked: str, listing: Iterable[Listed]) -> Iterator[Step]:
    """This dataset has the linked database of that name, so the dataset that once had its queries' name is done."""
    for each in listing:
        if each.name != names.queries_database(linked):
            continue
        if each.marker and each.marker.owner.dataset_id.startswith(_OWNER_PREFIX):
            yield Rename(each.name, names.queries_database(model.aside(linked, each.marker)))
        else:
            problem = f"database {each.name} exists and is not Depot's, and the dataset's queries need that name"
            error = DepotError(dataset.label, problem, fix="set another database_name", code=Code.NOT_OURS)
            yield Refusal("name-taken", "queries", each.name, error)


def follow(dataset: Identity, step: RenameDatabase, listing: Sequence[Listed]) -> list[Step]:
    """When a linked database gets its name back, so does the queries' database that made way with it."""
    waiting, name = names.queries_database(step.name), names.queries_database(step.to)
    if not any(each.name == waiting and each.marker for each in listing):
        return []
    return [*make_way(dataset, step.to, listing), Rename(waiting, name)]


def as_deployed(stack: StackId, properties: IntegrationProperties) -> Views | None:
    if not (queries := declared(properties)) or not (linked := properties.settings.database_name):
        return None
    wishes, name = properties.settings, names.queries_database(linked)
    readers = tuple(sorted({*wishes.reader_roles, *wishes.writer_roles}))
    marker = Marker(owner=owner(stack, properties.dataset), readers=readers, query_readers=wishes.query_readers)
    roles = audience(marker, queries)
    held: model.Held = {f"view {view}": {role: READ for role in roles if view in roles[role]} for view in queries}
    held |= dict.fromkeys(_ungranted(name, properties.dataset, ()), dict.fromkeys(roles, ("USAGE",)))
    return Views(name=name, marker=marker, digests={view: digest(sql) for view, sql in queries.items()}, held=held)


def rejected(dataset: Identity, query: str, reason: str) -> DepotError:
    problem = f'Snowflake rejects the query "{query}": {reason}'
    return DepotError(dataset.label, problem, fix="correct the query, and deploy again", code=Code.SERVICE)


def _place(have: Views, dataset: Identity) -> Place:
    return Place(have.name, dataset.namespace, "VIEW")


def _renamed(have: Views, name: str) -> Views:
    held = {f"database {name}" if what.startswith("database ") else what: each for what, each in have.held.items()}
    return replace(have, name=name, held=held)


def _ungranted(database: str, dataset: Identity, views: Iterable[str]) -> model.Held:
    return {what: {} for what in (f"database {database}", f"schema {dataset.namespace}", *(f"view {v}" for v in views))}


def _changes(dataset: Identity, place: Place, queries: Mapping[str, str], have: Mapping[str, str]) -> Iterator[Step]:
    for name, sql in queries.items():
        if have.get(name) == "":
            problem = f'the view "{name}" in {place.database} is not Depot\'s, and a query has that name'
            error = DepotError(dataset.label, problem, fix="rename the query, or that view", code=Code.NOT_OURS)
            yield Refusal("name-taken", "queries", name, error)
        elif have.get(name) != digest(sql) and UNKNOWN not in (have.get(name), sql):
            yield PutView(place, name, sql, replaces=name in have)
    yield from (DropView(place, name) for name, made in sorted(have.items()) if made and name not in queries)


def _keep_for_claim(dataset: Identity, step: Step) -> Step:
    """A claim does not know the former stack's queries, so its rollback could not bring one back."""
    if not (isinstance(step, DropView) or (isinstance(step, PutView) and step.replaces)):
        return step
    problem = f'the stack that handed the dataset over has a query "{step.name}", which this one lacks or has changed'
    fix = "declare the query as that stack did, and change it in a later deploy. Or drop its view by hand"
    return Refusal("claim", "queries", step.name, DepotError(dataset.label, problem, fix=fix, code=Code.UNSAFE_CHANGE))
