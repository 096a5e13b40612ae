"""Observes Snowflake through a stack's transaction function, since the command has no Snowflake key."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from depot_cli import deployed
from depot_core.declared import Declared
from depot_core.errors import Code, DepotError
from depot_core.observed import Observed, World
from depot_core.snowflake import orphans, settings
from depot_core.snowflake.model import Integration
from depot_core.snowflake.orphans import Marked
from depot_core.stored.properties import IntegrationProperties
from depot_core.stored.records import Record
from depot_core.stored.survey import Answer, Finding, Question, Subject

Group = Sequence[tuple[Declared, Declared | None]]
"""Datasets of one stack and environment, each with what is deployed of it."""


@dataclass
class Sight:
    """What was learnt beside the world. All but the last go by `Declared.key`."""

    seen: set[Hashable] = field(default_factory=set)
    failures: dict[Hashable, DepotError] = field(default_factory=dict)
    unasked: set[Hashable] = field(default_factory=set)
    """The failures in which the function could not even be invoked."""
    findings: dict[Hashable, Sequence[Finding]] = field(default_factory=dict)
    unseen_roles: dict[Hashable, list[str]] = field(default_factory=dict)
    """Newly named roles that the executor's role cannot see. Only a deploy can tell whether they exist."""
    marked: set[Marked] = field(default_factory=set)

    def fail(self, dataset: Declared, error: Exception) -> None:
        self.failures[dataset.key] = deployed.explain(error)
        if not isinstance(error, DepotError):
            self.unasked.add(dataset.key)


def see(sight: Sight, world: World, function: str | None, group: Group, *, probe: bool) -> None:
    """One request, and so one login, serves all the datasets, unless they have thousands of tables."""
    waiting = {dataset.identity.dataset_id: (dataset, old) for dataset, old in group}
    try:
        if function is None:
            problem = "the stack has no function yet through which to see it"
            raise DepotError("Snowflake", problem, fix="the deploy checks it first", code=Code.NOT_SET_UP)
        while waiting:
            subjects = tuple(_subject(*pair) for pair in waiting.values())
            if (answer := deployed.ask(function, Question(subjects=subjects, probe=probe))) is None:
                break
            sight.marked.update(
                orphans.marked(group[0][0].stack.id, answer.listing, answer.integrations, answer.volumes)
            )
            for dataset_id in answer.datasets:
                dataset, old = waiting.pop(dataset_id)
                _take(sight, world[dataset.key], dataset, old, answer)
        if waiting and not probe:
            problem = "the stack's function is of release 1, and cannot describe it"
            raise DepotError(
                "Snowflake", problem, fix="deploy this release; later plans then see it", code=Code.NOT_SET_UP
            )
    except (DepotError, *deployed.AWS_ERRORS) as error:
        for dataset, _ in waiting.values():
            sight.fail(dataset, error)
        return
    for dataset, _ in waiting.values():
        try:
            _ask_release_1(sight, world[dataset.key], dataset)
        except (DepotError, *deployed.AWS_ERRORS) as error:
            sight.fail(dataset, error)


def _subject(dataset: Declared, old: Declared | None) -> Subject:
    """Asks for all that either side names, since drift is measured from the deployed side."""
    first, *others = (each.settings for each in _integrations(dataset, old))
    for other in others:
        cached = other if first.metadata_cache_seconds is None else first
        limited = [*(first.limited_readers or {}).items(), *(other.limited_readers or {}).items()]
        masks = [*(other.masking_policies or {}).items(), *(first.masking_policies or {}).items()]
        first = replace(
            first,
            reader_roles=(*first.reader_roles, *other.reader_roles, *other.writer_roles),
            metadata_cache_seconds=cached.metadata_cache_seconds,
            cache_on_schema=cached.cache_on_schema,
            limited_readers={role: tuple(t for r, each in limited if r == role for t in each) for role, _ in limited}
            or None,
            masking_policies=dict(sorted(masks, key=lambda mask: bool(mask[1]))) or None,
            table_cache_seconds=other.table_cache_seconds | first.table_cache_seconds,
        )
    return Subject(dataset=dataset.identity, settings=first)


def _integrations(*sides: Declared | None) -> list[IntegrationProperties]:
    return [side.integration for side in sides if side and side.integration]


def _roles(side: Declared | None) -> set[str]:
    return {role for each in _integrations(side) for role in each.settings.roles}


def _take(sight: Sight, seen: Observed, dataset: Declared, old: Declared | None, answer: Answer) -> None:
    found = answer.datasets[dataset.identity.dataset_id]
    if found.actual is None:
        failure = found.findings[0]
        sight.failures[dataset.key] = DepotError("Snowflake", failure.problem, fix=failure.fix, code=Code.SERVICE)
        return
    seen.snowflake, seen.snowflake_account = replace(found.actual, listing=answer.listing), answer.account
    sight.seen.add(dataset.key)
    sight.findings[dataset.key] = found.findings
    sight.unseen_roles[dataset.key] = sorted(_roles(dataset) - _roles(old) - set(answer.roles))


def _ask_release_1(sight: Sight, seen: Observed, dataset: Declared) -> None:
    """That function compares for itself, so the world keeps its assumptions, but for the role that is assumed."""
    status = deployed.snowflake_status(Record(stack_id=dataset.stack.id.arn, declaration=dataset.declaration))
    sight.findings[dataset.key] = [Finding(**finding) for finding in status["findings"]]
    sight.marked.update(Marked(**each) for each in status["marked_objects"])
    assumed: Integration | None = seen.snowflake.integration
    if assumed and (shown := status["integration"]):
        trust = {settings.ROLE.name: shown["role_arn"], settings.EXTERNAL_ID.name: shown["external_id"]}
        values = {name: value for name, value in (assumed.settings | trust).items() if value}
        integration = replace(assumed, settings=values, iam_user_arn=shown["iam_user_arn"])
        seen.snowflake = replace(seen.snowflake, integration=integration)
        sight.seen.add(dataset.key)
