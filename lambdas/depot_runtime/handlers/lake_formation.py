"""Custom::DepotLakeFormationSetup: the account-wide prerequisites of the Glue route."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from depot_adapters import aws
from depot_adapters.aws import lake_account
from depot_adapters.log import log
from depot_core.access import lake_setup
from depot_core.access.lake_setup import Account
from depot_core.stored.properties import LakeFormationProperties
from depot_runtime.handlers.resource import Request, serve, undo_on_failure

_PHYSICAL_ID = "depot-lake-formation:1"
# A rollback's Delete has only the id from which to learn that the Create turned full-table access on, and that it
# found a registration.
_OPENED, _ADOPTED = ":opened", ":adopted"

SetupRequest = Request[LakeFormationProperties]


def handler(event: Mapping[str, Any], context: Any) -> dict[str, Any]:
    return serve(event, context, LakeFormationProperties, apply=_apply, delete=_delete)


def _apply(request: SetupRequest) -> str:
    want, buckets = request.properties, _buckets(request)
    with undo_on_failure() as undo, _as_admin(request) as account:
        role = (account.registration or {}).get("RoleArn")
        plan = lake_setup.plan(account, want, buckets, role_is_gone=bool(role) and lake_account.is_gone(str(role)))
        if request.physical_id is None:
            undo(partial(_restore, request, account))
        replaced = {(request.previous or want).admin_role_arn} - {want.admin_role_arn}
        lake_account.change_settings(add=[want.admin_role_arn], remove=replaced, full_table_access=True)
        if plan.registration:
            lake_account.put_registration(plan.registration, exists=account.registration is not None)
        if plan.catalog:
            lake_account.put_catalog(plan.catalog, exists=account.catalog is not None)
    opened = "" if account.settings.get("AllowFullTableExternalDataAccess") else _OPENED
    return request.physical_id or _PHYSICAL_ID + opened + (_ADOPTED if account.registration else "")


def _delete(request: SetupRequest) -> None:
    held, physical_id = request.properties, request.physical_id or ""
    issued = physical_id.removesuffix(_ADOPTED).removesuffix(_OPENED) == _PHYSICAL_ID
    if not issued and not request.undoes_cancelled_create:
        return
    # First, since the roles are about to go, and a dead admin makes every later change to the settings fail.
    lake_account.change_settings(remove=[held.admin_role_arn, held.function_role_arn])
    if not issued:
        log(
            "a cancelled set-up may leave its registration, catalog and full-table access; a retry adopts them",
            level="WARN",
        )
    elif request.rolling_back and not held.migrate_from_iam_mode:
        if _OPENED in physical_id:
            lake_account.change_settings(full_table_access=False)
        # This rollback deletes the registration's role too, so what rests on that role cannot stay.
        with _as_admin(request) as account:
            _remove_own(request, account, adopted=_ADOPTED in physical_id)


def _restore(request: SetupRequest, before: Account) -> None:
    """Undoes a failed Create. Mending what was already there is not undone: it takes nothing from anyone."""
    admin = request.properties.admin_role_arn
    lake_account.change_settings(
        remove=[request.properties.function_role_arn, *({admin} - set(before.admins))],
        full_table_access=bool(before.settings.get("AllowFullTableExternalDataAccess")),
    )
    if before.registration is None or before.catalog is None:
        with _as_admin(request) as account:
            if before.in_iam_mode and before.catalog and account.catalog != before.catalog:
                lake_account.put_catalog(lake_setup.catalog_input(before.catalog), exists=True)
            _remove_own(request, account, adopted=before.registration is not None)


def _remove_own(request: SetupRequest, account: Account, *, adopted: bool) -> None:
    role = request.properties.registration_role_arn
    try:
        if (account.catalog or {}).get("Description") == lake_setup.catalog_marker(role):
            lake_account.delete_catalog()
    finally:
        # The role is about to go, and a registration with a dead role would cut off every table bucket.
        if not adopted and (account.registration or {}).get("RoleArn") == role:
            lake_account.deregister(_buckets(request))


@contextmanager
def _as_admin(request: SetupRequest) -> Iterator[Account]:
    """Only a data lake admin can be sure to see or make the catalog, so the function is one while it works."""
    own = [request.properties.function_role_arn]
    try:
        lake_account.change_settings(add=own)
        read = partial(lake_account.read, aws.client("lakeformation"), aws.client("glue"), _buckets(request))
        yield aws.retry(read, settling=("AccessDeniedException",))
    finally:
        lake_account.change_settings(remove=own)


def _buckets(request: SetupRequest) -> str:
    stack = request.stack
    return f"arn:{stack.partition}:s3tables:{stack.region}:{stack.account}:bucket/*"
