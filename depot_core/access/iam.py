"""Compares the IAM rights that a template gives with those that a principal has now."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from depot_core import locations, repair
from depot_core.snowflake import settings
from depot_core.snowflake.model import Integration, Volume
from depot_core.steps import UNKNOWN, Description, Step
from depot_core.stored.properties import Identity

Statement = Mapping[str, Any]
Policy = Sequence[Statement]


@dataclass(frozen=True)
class Trust:
    statements: Policy | None
    """None if the role does not exist."""


@dataclass(frozen=True)
class RestoreRights(Step):
    """CloudFormation manages roles and policies, and changes them only when the template does."""

    link: str
    principal: str
    problem: str
    by_hand: str = ""

    def describe(self) -> Description:
        return Description(
            kind="restore-rights",
            link=self.link,
            object=self.principal,
            part=self.problem,
            summary=f"restore what the template gives: {self.problem}",
            found=self.problem,
            fix=f"run `{repair.NATIVE}`" + f", or {self.by_hand}" * bool(self.by_hand),
        )


@dataclass(frozen=True)
class LacksRights(Step):
    """Depot does not edit an adopted role."""

    role: str
    problem: str

    def describe(self) -> Description:
        fix = "add that to the role's policy, since Depot does not edit an adopted role"
        return Description(
            kind="lacks-rights", link="role", object=self.role, summary=self.problem, found=self.problem, fix=fix
        )


def plan_rights(
    link: str, kind: str, name: str, dataset: Identity, want: Policy, have: Policy | None
) -> Iterator[RestoreRights]:
    """`have` holds the statements of all the principal's policies, or is None if the principal does not exist."""
    if have is None:
        yield RestoreRights(link, name, f"the {kind} {name} does not exist")
        return
    location = locations.of(dataset)
    missing = {
        action
        for statement in want
        for table in location.tables_in(statement)
        if location.covers(statement, dataset.namespace, table)
        for resource in listed(statement.get("Resource"))
        if UNKNOWN not in resource and not location.is_of_another(resource, dataset.namespace)
        for action in listed(statement.get("Action"))
        if not _allows((each for each in have if location.covers(each, dataset.namespace, table)), action, resource)
    }
    if missing:
        problem = f"the {kind} {name} has no policy that allows {', '.join(sorted(missing))}"
        yield RestoreRights(link, name, f'{problem} in "{dataset.namespace}"')


def plan_trust(name: str, have: Policy, integration: Integration, volume: Volume | None = None) -> Iterator[Step]:
    """The role must trust Snowflake's users with the integration's external id, and nobody else."""
    users = list(dict.fromkeys(each.iam_user_arn for each in (integration, volume) if each))
    external_id = integration.settings.get(settings.EXTERNAL_ID.name)
    trusts = [statement for statement in have if statement.get("Effect") == "Allow"]
    fits = [[_trusts_only(statement, user, external_id) for statement in trusts] for user in users]
    lacking = [user for user, found in zip(users, fits, strict=True) if not any(found)]
    if lacking or not all(map(any, zip(*fits, strict=True))):
        condition = {"StringEquals": {"sts:ExternalId": external_id}}
        wanted = [
            {"Effect": "Allow", "Principal": {"AWS": user}, "Action": "sts:AssumeRole", "Condition": condition}
            for user in users
        ]
        by_hand = f"set its trust policy to {json.dumps({'Version': '2012-10-17', 'Statement': wanted})}"
        what = "does not trust exactly" if lacking else "trusts more than"
        problem = f"the role {name} {what} Snowflake's user {(lacking or users)[0]} with the integration's external id"
        yield RestoreRights("role", name, problem, by_hand if all(users) and external_id else "")


def listed(value: Any) -> list[Any]:
    """IAM writes a list of one as the item itself."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _allows(statements: Iterable[Statement], action: str, resource: str) -> bool:
    """A wanted resource of "*" stands for any. Only IAM can judge a Deny that has a condition, so that is ignored."""
    effects = {
        statement.get("Effect")
        for statement in statements
        if statement.get("Effect") == "Allow" or "Condition" not in statement
        if any(fnmatchcase(action.lower(), pattern.lower()) for pattern in listed(statement.get("Action")))
        if resource == "*" or any(fnmatchcase(resource, pattern) for pattern in listed(statement.get("Resource")))
    }
    return effects == {"Allow"}


def _trusts_only(statement: Statement, user: str | None, external_id: str | None) -> bool:
    principal = statement.get("Principal")
    users = listed(principal.get("AWS")) if isinstance(principal, dict) and len(principal) == 1 else []
    ids = listed(statement.get("Condition", {}).get("StringEquals", {}).get("sts:ExternalId"))
    # Not every Snowflake account is known to show the external id.
    return len(users) == len(ids) == 1 and user in (None, users[0]) and external_id in (None, ids[0])
