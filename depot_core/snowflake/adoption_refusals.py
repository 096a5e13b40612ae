"""What `adopt` refuses."""

from collections.abc import Iterator

from depot_core.errors import Code, DepotError, shorten
from depot_core.snowflake import model, refusals, settings, statements
from depot_core.snowflake.model import Actual, Database, Offer
from depot_core.snowflake.settings import Change
from depot_core.snowflake.steps import changes
from depot_core.steps import UNKNOWN, Refusal
from depot_core.stored.marker import LATER_RELEASE, Marker, Owner
from depot_core.stored.properties import Identity, IntegrationProperties
from depot_core.stored.records import StackId

_HAND_OVER = "deploy the dataset with hand_over=True"
_ANEW = "Or leave adopt out and set another database_name, so that Depot makes its own"


def check(
    stack: StackId, want: IntegrationProperties, have: Actual, *, first: bool, database: Database | None
) -> Iterator[Refusal]:
    """`first` says that the integration is not the dataset's yet. `database` is the one that is to be adopted."""
    dataset, wanted, offer = want.dataset, model.wanted_integration(stack, want), have.offer or Offer()
    name, database_name = wanted.name, want.settings.database_name
    if have.integration is None:
        yield _unseen(dataset, have.role, "integration", name, database_name)
        return
    if first and (marker := have.integration.marker) and (taken := _taken(stack, dataset, "integration", name, marker)):
        yield taken
        return
    for change in changes(name, settings.INTEGRATION, wanted.settings, have.integration.settings):
        if change.setting.change is Change.REMAKE:
            problem = f"Snowflake cannot alter catalog integration {name}, whose {shorten(change.difference, 350)}"
            fix = f"make role_arn, catalog_api, storage_access and the location match the integration. {_ANEW}"
            yield _refusal(dataset, "integration", name, problem, fix)
    if have.unowned:
        problem = f"role {have.role} does not own {have.unowned[0]}"
        yield refusals.not_owner(dataset, have.role, name, database_name, problem)
        return
    if first:
        # People's own databases may have used the integration of a dataset all along, so they do not stop its move.
        marked = {each.name for each in have.listing if each.marker}
        if users := [each for each in offer.users if each in marked or not have.integration.marker]:
            problem = f"database {users[0]} uses catalog integration {name}, and is not the dataset's database"
            fix = f"if it is the one to adopt, set database_name to {users[0]}. If not, drop it. {_ANEW}"
            if users[0] in marked:
                fix = f"set database_name to {users[0]}. A deploy after the claim may rename it or give it up"
                fix = fix if database_name else f"take linked_database=False out, and {fix}"
            yield _refusal(dataset, "integration", name, problem, fix)
        if database_name and all(each.name != database_name for each in have.listing):
            yield _unseen(dataset, have.role, "database", name, database_name)
    uses, needs = database and database.settings.get(settings.VOLUME.name), settings.Source(stack, want).volume
    if database and uses and needs and uses != needs:
        problem = f"linked database {database.name} uses external volume {uses}, and Snowflake cannot change that"
        yield _refusal(dataset, "database", database.name, problem, f"add the volume_name {uses} to adopt")
    if database:
        yield from _check_database(stack, dataset, name, database, have)


def check_switch(want: IntegrationProperties, previous: IntegrationProperties) -> Iterator[Refusal]:
    """For a deploy that gives the dataset another integration. Its cleanup removes what the old one had."""
    if want.role_arn == previous.role_arn and UNKNOWN not in want.role_arn and not previous.hand_over:
        problem = f"this stack still owns the role {want.role_arn}, or its grants, and has not handed it over"
        yield _refusal(want.dataset, "role", want.role_arn, problem, f"first {_HAND_OVER}, and with adopt as it was")


def _check_database(
    stack: StackId, dataset: Identity, integration: str, have: Database, actual: Actual
) -> Iterator[Refusal]:
    name, shown = have.name, (actual.offer or Offer()).namespaces
    marker = next(each.marker for each in actual.listing if each.name == name)
    if marker and (taken := _taken(stack, dataset, "database", name, marker)):
        yield taken
    elif (linked := have.settings.get(settings.CATALOG.name)) != integration:
        problem = f"linked database {name} uses catalog integration {linked}, and Snowflake cannot change that"
        yield _refusal(dataset, "database", name, problem, "correct integration_name or database_name")
    elif others := sorted({*have.allowed_namespaces, *shown} - {dataset.namespace}):
        problem = f"linked database {name} also shows {shorten(', '.join(others), 200)}, and would lose those schemas"
        fix = f"if nobody needs them there, turn writes off in it and allow only {dataset.namespace}. {_ANEW}"
        yield _refusal(dataset, "database", name, problem, fix)
    elif have.suspended:
        fix = f"run {statements.alter_database(name, 'RESUME DISCOVERY')}"
        yield _refusal(dataset, "database", name, f"discovery is suspended in linked database {name}", fix)
    elif dataset.namespace in have.blocked_namespaces:
        problem = f'linked database {name} blocks the namespace "{dataset.namespace}"'
        yield _refusal(dataset, "database", name, problem, "correct database_name, or unblock the namespace")


def _taken(stack: StackId, dataset: Identity, link: str, name: str, marker: Marker) -> Refusal | None:
    theirs = marker.owner
    if theirs == LATER_RELEASE:
        return refusals.not_ours(dataset, link, name, marker, Owner.of(stack, dataset))
    if not marker.free:
        problem = f"stack {theirs.stack} still owns {link} {name} and its role, and has not handed them over"
        otherwise = refusals.CLAIM_AGAIN if marker.lender else f"If that stack is gone, clear the comment of {name}"
        fix = f"in {theirs.stack}, {_HAND_OVER} first. {otherwise}"
    elif (theirs.account, theirs.region, theirs.dataset_id) != (stack.account, stack.region, dataset.dataset_id):
        problem = f'{link} {name} was handed over with another dataset, "{marker.alias}" of stack {theirs.stack}'
        fix = "give this dataset the environment name, bucket and namespace that it had there"
    else:
        return None
    return _refusal(dataset, link, name, problem, fix)


def _unseen(dataset: Identity, role: str, link: str, integration: str, database: str | None) -> Refusal:
    name = database if link == "database" and database else integration
    problem = f"{link} {name} does not exist, or role {role} cannot see it"
    fix = f"correct {link}_name. If it is right, as SECURITYADMIN, run {refusals.transfer(role, integration, database)}"
    if not role:  # Snowflake was not read, so this is known from the stack that has had the dataset.
        problem = f"the stack that has had the dataset leaves no {link} {name} to claim"
        fix = f"in that stack, first {_HAND_OVER}" if link == "integration" else "set linked_database=False"
    return _refusal(dataset, link, name, problem, fix, Code.NOT_FOUND)


def _refusal(dataset: Identity, link: str, name: str, problem: str, fix: str, code: Code = Code.NOT_OURS) -> Refusal:
    return Refusal("cannot-adopt", link, name, DepotError(dataset.label, problem, fix=fix, code=code))
