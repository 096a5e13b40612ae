"""The preflight's rules: what must hold in a Snowflake account before a deploy makes anything that is retained."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from depot_core.snowflake import refusals, statements
from depot_core.snowflake.model import CACHE_PARAMETER, Account, Listed
from depot_core.snowflake.steps import DropThrowaway
from depot_core.steps import Description, Refusal, Step
from depot_core.stored.marker import Owner, owned_by
from depot_core.stored.properties import PreflightCheck, PreflightProperties
from depot_core.stored.records import StackId

_PREFIX = "preflight-"


def owner(stack: StackId, environment: str) -> Owner:
    """Of the short-lived objects that the preflight makes."""
    return Owner(account=stack.account, region=stack.region, stack=stack.name, dataset_id=_PREFIX + environment)


def is_throwaway(of: Owner) -> bool:
    return of.dataset_id.startswith(_PREFIX)


def sweep(stack: StackId, environment: str, listing: Iterable[Listed]) -> list[DropThrowaway]:
    return [DropThrowaway(each.name) for each in listing if owned_by(each.marker, owner(stack, environment))]


def needed_privileges(want: PreflightProperties) -> set[str]:
    for_volumes = {"CREATE EXTERNAL VOLUME"} if makes_volumes(want) else set()
    return {"CREATE INTEGRATION", *for_volumes, *("CREATE DATABASE" for each in want.datasets if each.database_name)}


def makes_volumes(want: PreflightProperties) -> bool:
    return any(want.settings_of(each).has_volume and not each.dataset.integration for each in want.datasets)


def needs_cache(want: PreflightProperties) -> bool:
    return want.uses_metadata_cache and PreflightCheck.METADATA_CACHE_PREVIEW not in want.skip_checks


def check_account(want: PreflightProperties, role: str, have: Account) -> Iterator[Step]:
    if missing := sorted(needed_privileges(want) - set(have.privileges)):
        yield Refusal("account", "login", role, refusals.lacks_privileges(role, missing))
    if needs_cache(want) and not have.has_cache:
        error = refusals.no_preview()
        fix = f"{error.fix}. If it is on, add PreflightCheck.METADATA_CACHE_PREVIEW to the executor's skip_checks"
        yield Refusal("account", "login", "Snowflake", error.reworded(fix=fix))


@dataclass(frozen=True)
class AccountCache(Step):
    """Depot never alters the account, so this is for an administrator."""

    wanted: int
    actual: int | None

    def describe(self) -> Description:
        state = "not set" if self.actual is None else self.actual
        problem = f"{CACHE_PARAMETER} of the account is {state}, and the app expects {self.wanted}"
        fix = f"as ACCOUNTADMIN, run {statements.account_cache(self.wanted)}"
        return Description(
            kind="account-cache", link="account", object="Snowflake", summary=problem, found=problem, fix=fix
        )


def compare_cache(want: PreflightProperties, have: Account) -> Iterator[Step]:
    if want.account_cache_seconds is not None and want.account_cache_seconds != have.cache_seconds:
        yield AccountCache(want.account_cache_seconds, have.cache_seconds)
