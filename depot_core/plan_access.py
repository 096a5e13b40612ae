"""Joins the planners of IAM and Lake Formation, for Snowflake's role and for a dataset's grantees."""

from collections.abc import Iterator

from depot_core import locations
from depot_core.access import grants, iam, lake, lake_setup
from depot_core.declared import Declared, Resource
from depot_core.observed import Observed
from depot_core.planned import Planned, changed
from depot_core.snowflake import model, settings
from depot_core.steps import Refusal, Step
from depot_core.stored.properties import IntegrationProperties


def of_snowflake(new: Declared, old: Declared | None, seen: Observed) -> Iterator[Planned]:
    """Its trust, its IAM rights and its Lake Formation permissions."""
    want, was, live = new.integration, old and old.integration, seen.snowflake.integration
    if want is None:
        return
    was = was if was and was.dataset.integration == want.dataset.integration else None
    if want.dataset.integration:
        yield from (Planned(new, Resource.NOBODY, step) for step in _lacking(new, want, seen))
    elif old and was and live and seen.trust:
        name = live.settings.get(settings.ROLE.name, "").rpartition("/")[2]
        least = [{"Action": list(locations.of(old.identity).reading_actions(was.settings)), "Resource": "*"}]
        steps = list[Step](
            iam.plan_rights("role", "role", name, old.identity, old.role_policy or least, seen.policies["role", name])
        )
        if seen.trust.statements is not None:
            steps += iam.plan_trust(name, seen.trust.statements, live, seen.snowflake.volume)
        yield from (Planned(new, Resource.NOBODY, step) for step in steps)
    if seen.lake_problems and want.lake_formation_admin:
        has_setup = (Resource.SETUP, "") in new.versions
        blocks = changed(new, old, Resource.PREFLIGHT)
        if has_setup and (not blocks or changed(new, old, Resource.SETUP)):
            yield from (Planned(new, Resource.SETUP, lake_setup.Mend(problem)) for problem in seen.lake_problems)
        elif blocks:
            error = lake_setup.not_set_up(
                seen.lake_problems, in_iam_mode=False, federated=locations.of(want.dataset).is_federated
            )
            yield Planned(new, Resource.PREFLIGHT, Refusal("account", "lake-formation", "Lake Formation", error))
        else:
            yield from (Planned(new, Resource.NOBODY, lake_setup.Mend(problem)) for problem in seen.lake_problems)
    before = model.lake_access(was) if was else None
    changes = _in_lake(
        new, want.role_arn, model.lake_access(want), before, seen, lake.found(live.marker if live else None)
    )
    yield from (Planned(new, Resource.INTEGRATION, step) for step in changes)


def of_grantees(new: Declared, old: Declared | None, seen: Observed) -> Iterator[Planned]:
    had = {spec.name for spec in old.tables} if old else set()
    renames = {
        source: spec.name for spec in new.tables if (source := new.contents.source(spec)) and spec.name not in had
    }
    in_iam = list(grants.plan(new.grantees, old.grantees if old else (), renames))
    in_lake = grants.plan_lake(new.lake_grantees, old.lake_grantees if old else (), renames, in_iam)
    yield from (Planned(new, Resource.NATIVE, step) for step in (*in_iam, *in_lake))
    staying = {grantee.label for grantee in new.grantees}
    # A policy that grants several tables is listed once for each of them.
    lacking = dict.fromkeys(
        step
        for grantee in (old.grantees if old else ())
        if (principal := (grantee.kind, grantee.name)) in seen.policies and grantee.label in staying
        for step in iam.plan_rights("grantees", *principal, new.identity, grantee.policy, seen.policies[principal])
    )
    yield from (Planned(new, Resource.NOBODY, step) for step in lacking)
    want, before = (
        {grant.principal_arn: grant.reaches[new.identity.namespace] for grant in (side.lake_grants if side else ())}
        for side in (new, old)
    )
    for arn in sorted(want.keys() | before.keys()):
        changes = _in_lake(new, arn, want.get(arn), before.get(arn), seen)
        yield from (Planned(new, Resource.GRANT, step, arn) for step in changes)


def _lacking(new: Declared, want: IntegrationProperties, seen: Observed) -> Iterator[Step]:
    """Compares an adopted role with the one that Depot would make."""
    name, dataset, stack = want.role_arn.rpartition("/")[2], new.identity, new.stack.id
    if ("role", name) in seen.policies:
        rights = locations.of(dataset).rights(
            sorted(new.properties.keys),
            lambda service, resource: f"arn:{stack.partition}:{service}:{stack.region}:{stack.account}:{resource}",
        )
        needed = rights.to_use_by(want.settings, dataset, want.access)
        for step in iam.plan_rights("role", "role", name, dataset, needed, seen.policies["role", name]):
            yield iam.LacksRights(name, step.problem)


def _in_lake(
    new: Declared, arn: str, want: lake.Given, before: lake.Given, seen: Observed, spared: lake.Held | None = None
) -> Iterator[Step]:
    if seen.namespace_exists or before is None:
        held = seen.lake.get(arn, lake.permissions(before))
        yield from lake.plan(lake.Target(arn, *new.place), want, before, held, spared=spared)
