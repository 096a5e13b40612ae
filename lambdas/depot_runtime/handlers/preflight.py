"""Custom::DepotSnowflakePreflight: fails a deploy that Snowflake would fail later, while nothing retained exists."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from depot_adapters.aws.lake_formation import LakeFormation
from depot_adapters.snowflake import observe, read
from depot_adapters.snowflake.apply import Applier
from depot_adapters.snowflake.session import Session, connect
from depot_adapters.snowflake.throwaway import Throwaway
from depot_core import names
from depot_core.access import lake_setup
from depot_core.snowflake import masks, model, plan, preflight, refusals, views
from depot_core.snowflake.model import Actual, Integration, Listed, own_databases
from depot_core.steps import Step, raise_refusals
from depot_core.stored.ids import PreflightId
from depot_core.stored.login import Login
from depot_core.stored.marker import Marker, Owner, owned_by
from depot_core.stored.properties import PreflightDataset, PreflightProperties
from depot_runtime.handlers import resource
from depot_runtime.handlers.resource import Request


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    # A Delete has nothing to do: a run that cannot drop its throwaways fails, and the next run drops them.
    return resource.serve(
        event, context, PreflightProperties, apply=_apply, delete=lambda request: None, attributes=_attributes
    )


def _attributes(request: Request[PreflightProperties], physical_id: str) -> dict[str, str]:
    issued = PreflightId.parse(physical_id)
    user = request.properties.iam_user_arn or (issued.iam_user_arn if issued else "")
    # A role's trust may name both, also in a rollback that could not learn the second.
    return {"IamUserArn": user, "VolumeUserArn": (issued and issued.volume_user_arn) or user}


def _apply(request: Request[PreflightProperties]) -> str:
    want = request.properties
    with connect(Login.from_variables(os.environ)) as session:
        throwaway = Throwaway(session, request.stack, want.environment)
        integrations = read.integrations(session)
        listing = throwaway.sweep(integrations, read.databases(session))
        # A rollback returns to what passed before, and must not be kept from learning that account's IAM user.
        if not request.rolling_back:
            account = observe.account(session, preflight.needed_privileges(want), cache=preflight.needs_cache(want))
            raise_refusals(preflight.check_account(want, session.login.role, account))
            raise_refusals(
                step for each in want.datasets for step in _check_objects(session, request, each, integrations, listing)
            )
            _check_lake_formation(want)
            seen, linked = {each.name for each in listing}, [each for each in want.datasets if each.database_name]
            for_queries = {names.queries_database(str(d.database_name)): d.dataset for d in linked if d.has_queries}
            wanted = {str(each.database_name): each.dataset for each in linked} | for_queries
            unseen = {name: dataset for name, dataset in wanted.items() if name not in seen}
            throwaway.probe(unseen, sorted(set(want.roles) - read.roles(session)) if want.roles else [], for_queries)
        for each in want.datasets:
            _seal(session, request, each, listing)
        user = want.iam_user_arn or _learned(request, session) or throwaway.iam_user_arn(want.catalog_api)
        issued = PreflightId.parse(request.physical_id)
        of_volumes = issued.volume_user_arn if issued and issued.account == session.account else ""
        if not of_volumes and preflight.makes_volumes(want):
            of_volumes = throwaway.volume_user_arn()
        return str(PreflightId(session.account, user, of_volumes))


def _seal(
    session: Session, request: Request[PreflightProperties], want: PreflightDataset, listing: list[Listed]
) -> None:
    """Only this resource runs before the tables change. After that, any read may make Snowflake show the change."""
    dataset = want.dataset
    for own in own_databases(listing, Owner.of(request.stack, dataset)) if want.masks else ():
        if (database := read.database(session, own)) and database.marker.masks != want.masks:
            held = observe.sharing(session, database, dataset.namespace, request.properties.settings_of(want))
            Applier(session, request.stack, dataset).apply(masks.seal(database, held, dataset.namespace, want.masks))


def _learned(request: Request[PreflightProperties], session: Session) -> str | None:
    """The IAM user that an earlier run found in this same account."""
    issued = PreflightId.parse(request.physical_id)
    if issued and request.previous and request.previous.iam_user_arn is None and issued.account == session.account:
        return issued.iam_user_arn
    return None


def _check_objects(
    session: Session,
    request: Request[PreflightProperties],
    want: PreflightDataset,
    integrations: Mapping[str, Marker | None],
    listing: list[Listed],
) -> Iterator[Step]:
    dataset, stack = want.dataset, request.stack
    owner, name = Owner.of(stack, dataset), dataset.integration_name(stack.account, stack.region)
    marker = integrations.get(name)
    if want.has_queries and want.database_name:
        yield from views.make_way(dataset, want.database_name, listing)  # Only its refusal counts here.
    if marker and marker.is_lent_by(owner):
        return  # Another stack has claimed it. That must not hold up this stack's other datasets.
    if dataset.integration or (marker and marker.free and marker.owner != owner):
        yield from _check_adoption(session, request, want, listing)
        return
    own = next(iter(own_databases(listing, owner)), None)
    held = read.grants_on(session, "INTEGRATION", name) if owned_by(integrations.get(name), owner) else None
    have = Actual(
        role=session.login.role,
        integration=Integration(name=name, marker=integrations[name], settings={}) if name in integrations else None,
        listing=tuple(listing),
        unowned=observe.unowned(session, name, held, own),
    )
    yield from plan.claim(dataset, owner, name, want.database_name, have)
    # The integration would refuse this too, but only after the dataset's role had lost the old route's rights.
    previous, now = request.previous, request.properties.settings_of(want)
    for old in previous.datasets if previous else ():
        if own and previous and old.database_name and old.dataset.dataset_id == dataset.dataset_id:
            for setting in ("catalog_api", "storage_access"):
                if (value := getattr(now, setting)) is not getattr(previous.settings_of(old), setting):
                    yield refusals.database_in_the_way(dataset, own.name, f"{setting} changes to {value}")


def _check_adoption(
    session: Session, request: Request[PreflightProperties], want: PreflightDataset, listing: list[Listed]
) -> list[Step]:
    dataset, stack = want.dataset, request.stack
    wishes = replace(request.properties.settings_of(want), masking_policies=None)
    have = observe.objects(session, stack, dataset, listing)
    have = observe.offer(session, stack, dataset, wishes, have, with_grants=False)
    return plan.take(stack, model.partly_known(dataset, wishes, want.role_arn), have, creating=False)[0]


def _check_lake_formation(want: PreflightProperties) -> None:
    needy = [each for each in want.datasets if want.settings_of(each).needs_lake_formation]
    admin = next((each.lake_formation_admin for each in needy if each.lake_formation_admin), want.lake_formation_admin)
    for bucket_arn in sorted({each.dataset.bucket_arn for each in needy}):
        account = LakeFormation(admin).account(bucket_arn)
        if problems := lake_setup.problems(account, admin, want.skip_checks):
            raise lake_setup.not_set_up(problems, in_iam_mode=account.in_iam_mode, federated=account.federated)
