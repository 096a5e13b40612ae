"""Finds an app's datasets, with their grants and their buckets' settings, in its templates."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, TypeVar

from depot_cli.template import Template, linked
from depot_core import locations, names
from depot_core.access.grants import Grantee, principal_name
from depot_core.access.iam import listed
from depot_core.declared import ACCOUNT, REGION, Declared, Deployment, Resource, Stack
from depot_core.stored import codec, ids, properties
from depot_core.stored.lock import Storage
from depot_core.stored.properties import Identity

T = TypeVar("T", bound=codec.Document)


class _Grant(NamedTuple):
    stack: Stack
    properties: properties.GrantProperties
    version: str
    label: str


def read(roots: Iterable[Template]) -> Deployment:
    templates = [template for root in linked(roots) for template in root.walk()]
    index = _Index(templates)
    datasets = [
        index.dataset(template, logical_id)
        for template in templates
        for logical_id, resource in template.resources.items()
        if resource["Type"] == properties.TABLES_TYPE
    ]
    datasets.sort(key=lambda d: (d.stack.stage, d.identity.environment, d.identity.alias, d.stack.path))
    buckets = frozenset((stack, name) for name, makers in index.buckets.items() for stack, _ in makers)
    return Deployment(tuple(datasets), buckets)


class _Index:
    """What a dataset's resources refer to by name, and what may therefore be in another stack."""

    def __init__(self, templates: list[Template]) -> None:
        self.buckets = defaultdict[str, list[tuple[Stack, int | None]]](list)
        self._policies = defaultdict[str, dict[tuple[Stack, str], tuple[Template, Any]]](dict)
        self._grants = defaultdict[tuple[str, str], list[_Grant]](list)
        self._setups: list[tuple[Stack, properties.LakeFormationProperties, str]] = []
        self._preflights: dict[tuple[Stack, str], tuple[properties.PreflightProperties, str]] = {}
        for template in templates:
            for logical_id, resource in template.resources.items():
                self._add(template, logical_id, resource)

    def _add(self, template: Template, logical_id: str, resource: Any) -> None:
        stack, kind = template.stack, resource["Type"]
        if bucket := locations.made_by(resource):
            self.buckets[bucket[0]].append((stack, bucket[1]))
        elif kind == "AWS::IAM::ManagedPolicy" and logical_id.startswith("DepotAccess"):
            statements = template.properties(logical_id)["PolicyDocument"]["Statement"]
            for namespace in (name for statement in statements for name in locations.namespaces_in(statement)):
                self._policies[namespace][stack, logical_id] = template, statements
        elif kind == properties.GRANT_TYPE:
            grant, version = _load(properties.GrantProperties, template, logical_id)
            label = _label(template, resource["Properties"]["PrincipalArn"])
            for namespace in grant.reaches:
                self._grants[grant.bucket, namespace].append(_Grant(stack, grant, version, label))
        elif kind == properties.LAKE_FORMATION_TYPE:
            self._setups.append((stack, *_load(properties.LakeFormationProperties, template, logical_id)))
        elif kind == properties.PREFLIGHT_TYPE:
            preflight, version = _load(properties.PreflightProperties, template, logical_id)
            self._preflights[stack, preflight.environment] = preflight, version

    def dataset(self, template: Template, logical_id: str) -> Declared:
        stack, (tables, version) = template.stack, _load(properties.TablesProperties, template, logical_id)
        if tables.package:
            tables = replace(tables, tables=template.package(tables.package))
        identity, versions = tables.declaration.dataset, {(Resource.TABLES, ""): version}
        if (guard_id := ids.guards_logical_id(tables.declaration.path)) in template.resources:
            versions[Resource.GUARD, ""] = guard_id + _load(Identity, template, guard_id)[1]
        integration, preflight, role_policy = None, None, None
        if (integration_id := f"DepotSnowflakeIntegration{identity.dataset_id}") in template.resources:
            integration, versions[Resource.INTEGRATION, ""] = _load(
                properties.IntegrationProperties, template, integration_id
            )
        if found := self._preflights.get((stack, identity.environment)):
            preflight, versions[Resource.PREFLIGHT, ""] = found
        if (role_id := f"DepotSnowflakeRole{identity.dataset_id}") in template.resources:
            inline = template.properties(role_id).get("Policies", ())
            role_policy = [statement for policy in inline for statement in policy["PolicyDocument"]["Statement"]]
        grants = [each for each in self._grants[identity.bucket, identity.namespace] if _near(each.stack, stack)]
        versions |= {(Resource.GRANT, grant.properties.principal_arn): grant.version for grant in grants}
        grantees, setup = list(self._grantees(stack, identity)), None
        if near := [each[1:] for each in self._setups if _near(each[0], stack)]:
            setup, versions[Resource.SETUP, ""] = near[0]
        metadata = template.resources[logical_id].get("Metadata", {})
        days = [days for other, days in self.buckets.get(identity.bucket, ()) if _near(other, stack)]
        return Declared(
            stack=stack,
            properties=tables,
            integration=integration,
            preflight=preflight,
            role_policy=role_policy,
            grantees=tuple(grantee for _, grantee in grantees),
            lake_grants=tuple(grant.properties for grant in grants),
            lake_grantees=tuple(
                Grantee(label=grant.label, access=access, table=table)
                for grant in grants
                for table, access in grant.properties.reaches[identity.namespace].items()
            ),
            granting=frozenset([*(grant.stack for grant in grants), *(other for other, _ in grantees)]),
            migrates=setup.migrate_from_iam_mode if setup else None,
            storage=_storage(template, logical_id, identity, days),
            condition=template.condition(logical_id),
            queries=(integration and integration.queries) or tuple(metadata.get(properties.QUERIES_METADATA, ())),
            versions=versions,
        )

    def _grantees(self, stack: Stack, dataset: Identity) -> Iterator[tuple[Stack, Grantee]]:
        location = locations.of(dataset)
        for (other, logical_id), (template, statements) in self._policies[dataset.namespace].items():
            given = [
                each for statement in statements for each in location.reach_given(statement, dataset.namespace).items()
            ]
            written, policy = template.resources[logical_id]["Properties"], [location.opening, *statements]
            for kind in ("role", "user", "group") if _near(other, stack) else ():
                for principal, (table, access) in product(written.get(f"{kind.title()}s", ()), given):
                    label, name = _label(template, principal), template.resolve(principal)
                    yield other, Grantee(label=label, access=access, table=table, kind=kind, name=name, policy=policy)


def _load(cls: type[T], template: Template, logical_id: str) -> tuple[T, str]:
    """A custom resource's properties, and the same as text."""
    resolved = template.properties(logical_id)
    return codec.load(cls, resolved, f"{template.stack.path}/{logical_id}"), json.dumps(resolved, sort_keys=True)


def _label(template: Template, principal: Any) -> str:
    """Names a principal in the same way on every machine, whether it is given by its name or by its ARN."""
    return principal_name(str(template.offline.resolve(principal)))


def _storage(template: Template, logical_id: str, dataset: Identity, days: list[int | None]) -> Storage:
    """Release 1 named the key only in the functions' rights, so it is read from those if they have it."""
    policy = f"DepotTablesFunction{names.digest(dataset.environment, 8)}Bucket{names.digest(dataset.bucket)}"
    document = template.resources.get(policy, {}).get("Properties", {}).get("PolicyDocument", {})
    on_keys = (each["Resource"] for each in document.get("Statement", []) if "kms:Decrypt" in listed(each["Action"]))
    written = template.resources[logical_id]["Properties"]
    keys, previous = (
        [str(arn).rpartition("/")[2] for arn in template.offline.resolve(arns)]
        for arns in (listed(next(on_keys, written.get("Key"))), written.get("PreviousKeys", []))
    )
    return Storage(
        key=next((key for key in keys if key not in previous), None),
        previous_keys=tuple(sorted(previous)) or None,
        file_days=next(iter(days), None),
        made_here=bool(days),
    )


def _near(one: Stack, other: Stack) -> bool:
    """Whether the two stacks can be in one account and region. A stage is taken to have its own."""
    pairs = ({one.account, other.account} - {ACCOUNT}, {one.region, other.region} - {REGION})
    return one.stage == other.stage and all(len(pair) < 2 for pair in pairs)
