"""Custom::DepotSnowflakePreflight: fails a deploy that Snowflake would fail later, while nothing retained exists."""

import os
from collections.abc import Mapping
from typing import Any

from depot_runtime.adapters.lake_formation import LakeFormation
from depot_runtime.adapters.snowflake import read
from depot_runtime.adapters.snowflake.session import Session, connect
from depot_runtime.adapters.snowflake.throwaway import Throwaway
from depot_runtime.core import lake_setup
from depot_runtime.core.errors import DepotError
from depot_runtime.core.login import Login
from depot_runtime.core.payloads import CatalogApi, PreflightCheck, PreflightDataset, PreflightProperties
from depot_runtime.core.snowflake import plan, refusals
from depot_runtime.core.snowflake.ids import PreflightId
from depot_runtime.core.snowflake.marker import Marker, Owner, owned_by
from depot_runtime.core.snowflake.model import Listed, own_databases
from depot_runtime.handlers import resource
from depot_runtime.handlers.resource import Request


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    # A Delete has nothing to do: a run that cannot drop its throwaways fails, and the next run drops them.
    return resource.serve(
        event, context, PreflightProperties, apply=_apply, delete=lambda request: None, attributes=_attributes
    )


def _attributes(request: Request[PreflightProperties], physical_id: str) -> dict[str, str]:
    issued = PreflightId.parse(physical_id)
    return {"IamUserArn": request.properties.iam_user_arn or (issued.iam_user_arn if issued else "")}


def _apply(request: Request[PreflightProperties]) -> str:
    want = request.properties
    with connect(Login.from_variables(os.environ)) as session:
        throwaway = Throwaway(session, request.stack, want.environment)
        integrations = read.integrations(session)
        listing = throwaway.sweep(integrations, read.databases(session))
        # A rollback returns to what passed before, and must not be kept from learning that account's IAM user.
        if not request.rolling_back:
            _check_account(session, want)
            for dataset in want.datasets:
                _check_objects(session, request, dataset, integrations, listing)
            _check_lake_formation(want)
            seen = {database.name for database in listing}
            unseen = {
                d.database_name: d.dataset for d in want.datasets if d.database_name and d.database_name not in seen
            }
            throwaway.probe(unseen, sorted(set(want.roles) - read.roles(session)) if want.roles else [])
        user = want.iam_user_arn or _learned(request, session) or throwaway.iam_user_arn(want.catalog_api)
        return str(PreflightId(session.account, user))


def _learned(request: Request[PreflightProperties], session: Session) -> str | None:
    """The IAM user that an earlier run found in this same account."""
    issued = PreflightId.parse(request.physical_id)
    if issued and request.previous and request.previous.iam_user_arn is None and issued.account == session.account:
        return issued.iam_user_arn
    return None


def _check_account(session: Session, want: PreflightProperties) -> None:
    missing = {"CREATE INTEGRATION"} | {"CREATE DATABASE" for dataset in want.datasets if dataset.database_name}
    for grant in read.own_grants(session):
        if grant.on == "ACCOUNT":
            missing.discard(grant.privilege)
        if not missing:
            break
    else:
        raise refusals.lacks_privileges(session.login.role, sorted(missing))
    checks_preview = want.uses_metadata_cache and PreflightCheck.METADATA_CACHE_PREVIEW not in want.skip_checks
    if checks_preview and read.cache_seconds(session, "ACCOUNT") is None:
        error = refusals.no_preview()
        fix = f"{error.fix}. If it is on, add PreflightCheck.METADATA_CACHE_PREVIEW to the executor's skip_checks"
        raise DepotError(error.where, error.problem, fix=fix)


def _check_objects(
    session: Session,
    request: Request[PreflightProperties],
    want: PreflightDataset,
    integrations: Mapping[str, Marker | None],
    listing: list[Listed],
) -> None:
    dataset, stack = want.dataset, request.stack
    owner, name = Owner.of(stack, dataset), dataset.integration_name(stack.account, stack.region)
    if name in integrations and not owned_by(integrations[name], owner):
        raise refusals.not_ours(dataset, "catalog integration", name, integrations[name], owner)
    if want.database_name:
        plan.claim_name(dataset, owner, want.database_name, listing)
    own = next(iter(own_databases(listing, owner)), None)
    read.require_ownership(session, dataset, name, exists=name in integrations, database=own)
    # The integration would refuse this too, but only after the dataset's role had lost the old route's rights.
    route = request.properties.catalog_api
    if own and request.previous and request.previous.catalog_api is not route:
        raise refusals.database_in_the_way(dataset, own.name, f"catalog_api changes to {route}")


def _check_lake_formation(want: PreflightProperties) -> None:
    if want.catalog_api is not CatalogApi.AWS_GLUE or not want.datasets:
        return
    lake = LakeFormation(want.lake_formation_admin)
    for bucket_arn in sorted({dataset.dataset.bucket_arn for dataset in want.datasets}):
        account = lake.account(bucket_arn)
        if problems := lake_setup.problems(account, want.lake_formation_admin, want.skip_checks):
            direct = "set catalog_api=CatalogApi.AWS_S3TABLES, which needs no Lake Formation"
            setup = "deploy depot.LakeFormationSetup in this account and region"
            fix = f"{direct}; or {setup}, and migrate from IAM mode" if account.in_iam_mode else f"{setup}, or {direct}"
            raise DepotError("Lake Formation", f"it is not set up for the Glue route: {'; '.join(problems)}", fix=fix)
