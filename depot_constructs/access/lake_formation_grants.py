"""A grantee's Lake Formation rights, merged into one Custom::DepotGrant for each bucket."""

import json
from functools import cache

from depot_constructs import arguments
from depot_constructs._cdk import resources, stacks
from depot_constructs._cdk.site import Site
from depot_constructs.access.grantee import Grantee
from depot_constructs.access.target import Target
from depot_constructs.account.lake_formation import require_paths
from depot_core import names
from depot_core.errors import DepotError
from depot_core.locations.statements import allow, includes
from depot_core.stored import codec
from depot_core.stored.properties import GRANT_TYPE, Access, GrantProperties

LIMIT = 300
"""Namespaces and tables together. The resource notes each in one SSM parameter."""


def add(grantee: Grantee, target: Target, access: Access, admin: str) -> None:
    if grantee.kind == "group":
        problem = f"the grantee {grantee.path} is a group, to which Lake Formation cannot grant"
        raise DepotError(target.path, problem, fix="grant to a role or a user")
    site = grantee.site
    if not arguments.is_token(grantee.name) or _is_upstream(site, target):
        # If two resources held one grant, deleting either would revoke it. So an imported grantee's resource goes in
        # the dataset's stack, in however many stacks the grantee is imported.
        _add_in(target.site, grantee, target, access, admin)
    elif site.top is target.site.top:
        _add_in(site, grantee, target, access, admin)
    else:
        stacks.once_declared(target.ready, lambda: _add_in(_home(site, target.site), grantee, target, access, admin))


def _home(grantees: Site, datasets: Site) -> Site:
    """The grant needs both the grantee and the namespace, so it goes in whichever stack is deployed later."""
    if stacks.waits_for(datasets, grantees):
        return datasets
    # CDK shows this reason if a reference from the dataset's stack turns out to close a cycle.
    reason = (
        "a Lake Formation grant waits for its dataset. To put the grant in the dataset's stack instead, declare that "
        f"{datasets.top.path} comes later: <that stack>.add_stack_dependency(<{grantees.top.path}>)"
    )
    grantees.top.stack.add_stack_dependency(datasets.top.stack, reason)
    return grantees


def _add_in(home: Site, grantee: Grantee, target: Target, access: Access, admin: str) -> None:
    site, known_by = grantee.site, list[object]([grantee.name])
    if arguments.is_token(grantee.name):
        known_by = [site.stack.resolve(grantee.name), None if home is site else site.path]
    id = f"DepotGrant{names.digest(json.dumps([grantee.kind, *known_by, target.dataset.bucket]))}"
    if id not in (grants := _grants(home)):
        grants[id] = _Grant(home, id, grantee.arn, target, admin)
    grants[id].add(target, access)


class _Grant:
    def __init__(self, site: Site, id: str, principal_arn: str, target: Target, admin: str) -> None:
        self._site = site
        self._namespaces: dict[str, Access] = {}
        self._tables: dict[str, dict[str, Access]] = {}
        function, bucket = target.environment.functions(site).grant, target.dataset.bucket
        admin_arn = stacks.weak_reference(admin, site)
        self._resource = resources.custom_resource(
            site,
            id,
            type=GRANT_TYPE,
            token=function.service_token,
            properties=GrantProperties(
                principal_arn=stacks.weak_reference(principal_arn, site),
                bucket=bucket,
                lake_formation_admin=admin_arn,
                claims=True,
            ),
            Namespaces=resources.late(lambda: codec.encode(dict(sorted(self._namespaces.items())))),
        )
        key = f"Admin{names.digest(json.dumps(site.stack.resolve(admin)))}"
        rights = function.rights(key, [allow(["sts:AssumeRole"], [admin_arn])])
        self._resource.node.add_dependency(rights, site.place.lake_formation)
        site.lanes.grants.append(self._resource)
        require_paths(site, function, admin)

    def add(self, target: Target, access: Access) -> None:
        namespace, table = target.dataset.namespace, target.table
        held, key = (self._tables.setdefault(namespace, {}), table) if table else (self._namespaces, namespace)
        if not includes(held.setdefault(key, access), access):
            held[key] = access
        if table:
            self._resource.add_property_override(f"Tables.{namespace}.{table}", held[table].value)
        if self._tables and (count := len(self._namespaces) + sum(1 + len(t) for t in self._tables.values())) > LIMIT:
            problem = f"one grantee would have {count} grants in this bucket, and Depot can keep track of {LIMIT}"
            raise DepotError(target.path, problem, fix="grant whole datasets, or spread the tables over more roles")
        self._resource.node.add_dependency(target.ready)
        if self._site.repair.covers(target.dataset):
            self._site.repair.mark(self._resource)


@cache
def _grants(site: Site) -> dict[str, _Grant]:
    """By logical id."""
    return {}


def _is_upstream(site: Site, target: Target) -> bool:
    """Whether the dataset's stack may wait for this one. If so, this one cannot wait for the dataset."""
    place, inputs = target.site.place, [*target.environment.inputs, *target.bucket.inputs]
    return site.place is not place or site is place.lake_formation_site or site in map(Site.of, inputs)
