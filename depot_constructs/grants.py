"""`grant_read` and `grant_write`: IAM and Lake Formation rights, merged for each grantee and bucket."""

import json
import re
from dataclasses import dataclass
from typing import Any

from aws_cdk import CfnResource
from aws_cdk import aws_iam as iam

from depot_constructs import config, lake_formation, nag, policies, resources
from depot_constructs.bucket import Bucket
from depot_constructs.environment import Environment
from depot_constructs.functions import Functions
from depot_constructs.policies import Statement
from depot_constructs.registry import Site
from depot_runtime.core import codec, names
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import GRANT_TYPE, Access, GrantProperties

POLICY_LIMIT = 6144
POLICIES_LIMIT = 10
_TOKEN_LENGTHS = {"AWS.Partition": 10, "AWS.Region": 16, "AWS.AccountId": 12}
_OTHER_TOKEN_LENGTH = 100


@dataclass(frozen=True, kw_only=True)
class Target:
    """The dataset that is granted."""

    path: str
    site: Site
    environment: Environment
    bucket: Bucket
    namespace: str
    ready: CfnResource
    """Done once the namespace is known to exist."""


Entries = dict[tuple[str, str], tuple[Target, Access]]
"""By bucket and namespace."""


def grant(grantee: iam.IGrantable, target: Target, access: Access) -> iam.Grant:
    principal: Any = getattr(grantee, "grant_principal", None)
    if not hasattr(principal, "add_managed_policy"):
        problem = f"the grantee {grantee!r} is not an IAM role, user or group, and has none"
        raise DepotError(target.path, problem, fix="grant to a role, or to a construct that runs as one")
    site = Site.of(principal)
    accounts = {principal.principal_account or target.site.account, target.site.account}
    if len(accounts) > 1 and not any(map(config.is_token, accounts)):
        problem = f"the grantee {principal.node.path} is in another account, which an identity policy cannot let in"
        raise DepotError(target.path, problem, fix="grant to a role in the dataset's account, and let it be assumed")

    opening = policies.bucket(target.bucket.arn)
    result = iam.Grant.add_to_principal(grantee=grantee, actions=opening["Action"], resource_arns=opening["Resource"])
    if target.environment._admin_arn:
        _in_lake_formation(principal, site, target, target.environment._admin_arn, access)
    if default_policy := next((child for child in principal.node.children if isinstance(child, iam.Policy)), None):
        policy = site.once(("grants", principal.node.addr), lambda: _Policies(site, principal)).add(target, access)
        default_policy.node.add_dependency(policy)  # So that Grant.apply_before waits for it too.
    else:
        # The role is immutable or made outside CDK, and decides for itself what becomes of a statement.
        for statement in _statements({(target.bucket.name, target.namespace): (target, access)}):
            principal.add_to_principal_policy(iam.PolicyStatement.from_json(statement))
    return result


class _Policies:
    """One grantee's managed policies, each filled up to IAM's size before the next is begun."""

    def __init__(self, site: Site, principal: Any) -> None:
        self._site, self._principal = site, principal
        self._pages: list[tuple[iam.CfnManagedPolicy, Entries]] = []

    def add(self, target: Target, access: Access) -> CfnResource:
        key = (target.bucket.name, target.namespace)
        for policy, entries in self._pages:
            if key in entries and policies.includes(entries[key][1], access):
                return policy
        entry = {key: (target, access)}
        page = next((page for page in self._pages if _size(page[1] | entry) <= POLICY_LIMIT), None)
        policy, entries = page or self._new_page(target)
        entries.update(entry)
        nag.acknowledge_wildcards(policy, self._site, _statements(entry))
        return policy

    def _new_page(self, target: Target) -> tuple[iam.CfnManagedPolicy, Entries]:
        site, principal = self._site, self._principal
        if len(self._pages) == POLICIES_LIMIT:
            problem = f"the grants to {principal.node.path} no longer fit IAM's {POLICIES_LIMIT} managed policies"
            raise DepotError(target.path, problem, fix="spread the datasets over more roles")
        entries: Entries = {}
        kind = _kind(principal)
        attachment: dict[str, Any] = {f"{kind}s": [getattr(principal, f"{kind}_name")]}
        policy = iam.CfnManagedPolicy(
            site.stack,
            f"DepotAccess{names.digest(principal.node.path.removeprefix(site.path))}Part{len(self._pages) + 1}",
            policy_document=resources.late(lambda: site.compact(policies.document(_statements(entries)))),
            **attachment,
        )
        site.disposable.append(policy)
        self._pages.append((policy, entries))
        return self._pages[-1]


def _statements(entries: Entries) -> list[Statement]:
    groups: dict[tuple[str, Access], list[Target]] = {}
    for _, (target, access) in sorted(entries.items()):
        groups.setdefault((target.bucket.name, access), []).append(target)
    statements = []
    for (_, access), targets in groups.items():
        bucket, namespaces = targets[0].bucket, [target.namespace for target in targets]
        statements.append(policies.s3tables(bucket.arn, namespaces, access))
        statements.append(policies.glue(targets[0].site, bucket.name, namespaces, access))
        statements += policies.key(bucket.key_arn, access)
    if any(target.environment._admin_arn for target, _ in entries.values()):
        statements.append(policies.vended_credentials())
    return statements


def _size(entries: Entries) -> int:
    """As IAM counts it, with each token at its longest."""
    text = json.dumps(policies.document(_statements(entries)), separators=(",", ":"))
    tokens = re.compile(r"\$\{Token\[(.*?)\.\d+\]\}")
    return len(tokens.sub(lambda token: "x" * _TOKEN_LENGTHS.get(token[1], _OTHER_TOKEN_LENGTH), text))


def _in_lake_formation(principal: Any, site: Site, target: Target, admin: str, access: Access) -> None:
    """Adds the namespace to the grantee's resource."""
    kind = _kind(principal)
    if kind == "group":
        problem = f"the grantee {principal.node.path} is a group, to which Lake Formation cannot grant"
        raise DepotError(target.path, problem, fix="grant to a role or a user")
    arn, name = getattr(principal, f"{kind}_arn"), getattr(principal, f"{kind}_name")
    # Two resources for one grant would end with the older one's Delete revoking it. So an imported grantee is known by
    # its name, however and in whichever stacks it is imported, and its resource lives with the dataset.
    if config.is_token(name):
        home = target.site if _is_upstream(site, target) else site
        grantee = [site.stack.resolve(name), None if home is site else site.path]
    else:
        home, grantee = target.site, [name]
    id = f"DepotGrant{names.digest(json.dumps([kind, *grantee, target.bucket.name]))}"

    def make() -> tuple[CfnResource, dict[str, Access]]:
        namespaces: dict[str, Access] = {}
        function = Functions.of(home, target.environment).grant
        resource = resources.custom_resource(
            home,
            id,
            type=GRANT_TYPE,
            token=function.service_token(),
            properties=GrantProperties(principal_arn=arn, bucket=target.bucket.name, lake_formation_admin=admin),
            Namespaces=resources.late(lambda: codec.encode(dict(sorted(namespaces.items())))),
        )
        key = f"Admin{names.digest(json.dumps(home.stack.resolve(admin)))}"
        resource.node.add_dependency(function.rights(key, [policies.allow(["sts:AssumeRole"], [admin])]))
        lake_formation.wait_for_setup(home, resource)
        return resource, namespaces

    resource, namespaces = home.once(id, make)
    if not policies.includes(namespaces.setdefault(target.namespace, access), access):
        namespaces[target.namespace] = access
    resource.node.add_dependency(target.ready)


def _is_upstream(site: Site, target: Target) -> bool:
    """Whether the dataset's stack may wait for this one, which therefore cannot wait for the dataset."""
    inputs = filter(
        None, [target.environment, target.bucket.key, *target.bucket.resources, *target.environment._inputs]
    )
    setup = target.site.place.find("lake formation site")
    return site.place is not target.site.place or site is setup or site in map(Site.of, inputs)


def _kind(principal: Any) -> str:
    return next(kind for kind in ("role", "user", "group") if hasattr(principal, f"{kind}_name"))
