"""`depot plan`: what a deploy of the app would do to what is deployed."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from depot_adapters import aws
from depot_cli import assembly, choice, declarations, deployed, lock, not_checked, options, plan_page, stale
from depot_cli.assembly import App, is_chosen
from depot_cli.not_checked import NotChecked
from depot_cli.observer import Observer
from depot_cli.output import FINDINGS, FINE, Line, Report
from depot_cli.plan_page import Page, Row
from depot_cli.reporting import reporting
from depot_cli.stacks import THREADS, Stacks
from depot_cli.template import Template
from depot_core import locking, plan
from depot_core.declared import ACCOUNT, REGION, Declared, Stack
from depot_core.errors import DepotError
from depot_core.ownership.plan import Ownership
from depot_core.planned import Planned
from depot_core.steps import Risk
from depot_core.stored.lock import Lock
from depot_core.tables.moves import Move


@reporting
@click.argument("dataset", required=False)
@options.app
@options.environment
@options.stack
@click.option("--sql", is_flag=True, help="Also show the SQL that the deploy sends to Snowflake.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@options.profile
@options.region
def command(dataset: str | None, folder: Path, profile: str | None, region: str | None, **rest: Any) -> Report:
    """Compares the synthesized app with what is deployed, and changes nothing. Fails if the deploy would be refused, or
    if it has a risky step that depot.lock.json does not accept.
    """
    app, locked = assembly.read(folder), lock.read(Path(lock.FILE_NAME))
    with deployed.session(profile, region):
        return replace(run(app, locked, dataset, **rest), warnings=stale.if_stale(folder))


def run(
    app: App,
    lock: Lock | None,
    alias: str | None,
    *,
    environment: str | None,
    stack: str | None,
    sql: bool,
    markdown: bool,
) -> Report:
    deployed.open_clients()
    records, stacks = deployed.scan(None), Stacks()
    here, skipped = _here(app.templates, stack)
    with ThreadPoolExecutor(THREADS) as pool:
        before = list(pool.map(stacks.deployed, here.values()))
    pairs = zip(here.items(), before, strict=True)
    desired = declarations.read(stacks.bind(app.templates[at], placed, old) for (at, placed), old in pairs)
    previous = declarations.read(filter(None, before))
    declared_here = {each.key for each in app.datasets if each.stack.top in {placed.top for placed in here.values()}}
    desired = replace(desired, switched_off=frozenset(declared_here - {each.key for each in desired.datasets}))
    successors = Ownership(desired, previous).successors
    chosen = _choose([*previous.datasets, *desired.datasets], successors, alias, environment, stack)
    keys = {dataset.key for dataset in chosen}
    # A step that several datasets share goes to the first of them, which must be one that is shown.
    desired = replace(desired, datasets=tuple(sorted(desired.datasets, key=lambda dataset: dataset.key not in keys)))

    observer = Observer(desired, previous)
    observer.observe(chosen, records, probe=False)
    lock = lock or Lock(())
    planned = plan.plan(desired, previous, observer.world)
    # A table that this deploy renames is still under its old name.
    origins = {
        (each.dataset.key, each.step.target): each.step.source for each in planned if isinstance(each.step, Move)
    }

    def row(each: Planned) -> Row:
        key, table = each.dataset.key, each.said.data
        if each.said.risk is not Risk.RISKY:
            return Row(each, accepted=False, size=None)
        table = table if isinstance(each.step, Move) else origins.get((key, table), table)
        return Row(
            each,
            accepted=locking.accepts(lock, each, switched_off=key in desired.switched_off),
            size=observer.size(each.dataset, table, with_retired=each.drops_tables) if table else None,
        )

    rows = [row(each) for each in planned if each.dataset.key in keys]
    gaps = [*skipped, *not_checked.stacks(stacks.unsettled), *not_checked.datasets(observer, chosen, previous)]
    gaps += not_checked.stacks_left_behind(lock, records, app.stacks)
    page = Page(rows, len(keys - successors.keys()), gaps, app)
    blocks = [Line(plan_page.markdown(page, sql=sql))] if markdown else plan_page.text(page, sql=sql)
    return Report(plan_page.document(page), blocks, FINDINGS if page.fails else FINE)


def _here(templates: Sequence[Template], stack: str | None) -> tuple[dict[int, Stack], list[NotChecked]]:
    """The stacks that the caller's account and region can hold, by index, and a word on the others."""
    account = aws.retry(aws.client("sts").get_caller_identity)["Account"]
    region, here, skipped = aws.client("cloudformation").meta.region_name, {}, []
    for index, template in enumerate(templates):
        own = template.stack
        if own.account in (ACCOUNT, account) and own.region in (REGION, region):
            here[index] = replace(own, account=account, region=region)
        elif any(is_chosen(each.stack, stack) for each in template.walk()):
            problem = f"{own.path} is for {own.account} in {own.region}, and this plan is of {account} in {region}"
            skipped.append(
                NotChecked(None, "stack", problem, "plan it with that account's --profile, and its --region")
            )
    if skipped and not any(is_chosen(each.stack, stack) for index in here for each in templates[index].walk()):
        raise DepotError("the app", skipped[0].problem, fix=skipped[0].fix)
    return here, skipped


def _choose(
    both: Sequence[Declared],
    successors: Mapping[tuple[Stack, str], Declared],
    alias: str | None,
    environment: str | None,
    stack: str | None,
) -> list[Declared]:
    """As the app declares them, or as they are deployed if it no longer does."""
    found = [
        each
        for each in both
        if any(is_chosen(own, stack) for own in (each.stack, *each.granting))
        and environment in (None, each.identity.environment)
    ]
    if both and not found:
        raise choice.nothing_in(both)
    keys = {each.key for each in (found if alias is None else choice.matching(found, alias, "the app"))}
    for old, new in successors.items():
        if keys & {old, new.key}:
            keys |= {old, new.key}
    return [each for each in {each.key: each for each in both}.values() if each.key in keys]
