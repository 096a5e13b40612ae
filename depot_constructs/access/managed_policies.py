"""A grantee's IAM rights, merged into as few managed policies as IAM's size limit allows."""

import json
from collections.abc import Collection
from functools import cache, partial
from typing import Any

from aws_cdk import CfnResource
from aws_cdk import aws_iam as iam

from depot_constructs._cdk import nag, resources, tokens
from depot_constructs._cdk.site import Site
from depot_constructs.access.grantee import Grantee
from depot_constructs.access.target import Target
from depot_core import names
from depot_core.errors import DepotError
from depot_core.locations.statements import Statement, document, includes, vended_credentials
from depot_core.stored.properties import Access

POLICY_LIMIT = 6144
POLICIES_LIMIT = 10

Entries = dict[tuple[str, str, str], tuple[Target, Access]]
"""What one policy grants, by bucket, namespace and table."""


def add(grantee: Grantee, target: Target, access: Access) -> CfnResource:
    """Returns the policy that holds the grant. Each policy is filled before the next is begun."""
    key, policies = _key(target), _policies(grantee.site, grantee.path)
    for policy, entries in policies:
        if key in entries and includes(entries[key][1], access):
            return policy
    entry = {key: (target, access)}
    with_room = next((each for each in policies if _size(each[1] | entry, grantee.site) <= POLICY_LIMIT), None)
    if not with_room:
        if len(policies) == POLICIES_LIMIT:
            problem = f"the grants to {grantee.path} no longer fit IAM's {POLICIES_LIMIT} managed policies"
            raise DepotError(target.path, problem, fix="spread the datasets over more roles")
        with_room = _new_policy(grantee, len(policies) + 1)
        policies.append(with_room)
    policy, entries = with_room
    entries.update(entry)
    if target.guard and target.site is grantee.site:
        target.site.finishing.add(partial(_wait_for_guard, policy, target, target.guard))
    nag.acknowledge_wildcards(policy, grantee.site, statements(entry.values(), grantee.site))
    return policy


def _wait_for_guard(policy: CfnResource, target: Target, guard: CfnResource) -> None:
    """With rollback disabled, a refused rename would otherwise leave the grantee with rights on the new name only."""
    # If the app makes the environment wait for something, that may be the grantee, and this would close a cycle.
    if not target.environment.functions(target.site).guard.node.dependencies:
        policy.add_resource_dependency(guard)


def statements(grants: Collection[tuple[Target, Access]], site: Site) -> list[Statement]:
    groups: dict[tuple[str, str | None, Access], list[Target]] = {}
    for target, access in sorted(grants, key=lambda grant: _key(grant[0])):
        inside = target.dataset.namespace if target.table else None
        groups.setdefault((target.bucket.rights.name, inside, access), []).append(target)
    found = []
    for (_, inside, access), targets in groups.items():
        rights = targets[0].bucket.rights_in(site)
        if inside:
            found += rights.to_use_tables(
                targets[0].dataset, {each.table: each.base_location for each in targets}, access
            )
        else:
            found += rights.to_use([target.dataset for target in targets], access)
    if any(target.admin_arn for target, _ in grants):
        found.append(vended_credentials())
    return found


def _key(target: Target) -> tuple[str, str, str]:
    return target.dataset.bucket, target.dataset.namespace, target.table


@cache
def _policies(site: Site, grantee_path: str) -> list[tuple[CfnResource, Entries]]:
    return []


def _new_policy(grantee: Grantee, number: int) -> tuple[CfnResource, Entries]:
    entries: Entries = {}
    attachment: dict[str, Any] = {f"{grantee.kind}s": [grantee.name]}
    policy = iam.CfnManagedPolicy(
        grantee.site.stack,
        f"DepotAccess{names.digest(grantee.path.removeprefix(grantee.site.path))}Part{number}",
        policy_document=resources.late(lambda: tokens.compact(document(statements(entries.values(), grantee.site)))),
        **attachment,
    )
    grantee.site.disposable.append(policy)
    return policy, entries


def _size(entries: Entries, site: Site) -> int:
    return tokens.longest(json.dumps(document(statements(entries.values(), site)), separators=(",", ":")))
