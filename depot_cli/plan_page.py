"""Lays a plan out: for a terminal, for a pull request, and as JSON."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.filesize import decimal

from depot_cli.assembly import App
from depot_cli.not_checked import NotChecked
from depot_cli.output import Line, count
from depot_core import repair
from depot_core.declared import Declared, Resource
from depot_core.errors import shorten
from depot_core.planned import Planned
from depot_core.snowflake.shares import GrantRole
from depot_core.steps import Risk

MARKDOWN_LIMIT = 60_000
"""GitHub takes a comment of 65,536 characters."""
_STYLES = {Risk.SAFE: "", Risk.RISKY: "yellow", Risk.REFUSED: "red"}
_SIGNS = {Risk.SAFE: "", Risk.RISKY: "\N{WARNING SIGN}\ufe0f ", Risk.REFUSED: "\N{NO ENTRY} "}
_INDENT = 12


@dataclass(frozen=True)
class Row:
    planned: Planned
    accepted: bool = False
    size: tuple[int, int] | None = None
    """Rows and bytes."""

    @property
    def risk(self) -> Risk:
        return self.planned.said.risk

    @property
    def fails(self) -> bool:
        return self.risk is Risk.REFUSED or (self.risk is Risk.RISKY and not self.accepted)

    @property
    def is_note(self) -> bool:
        """Depot's own bookkeeping, which a reviewer need not read."""
        return self.planned.said.kind == "note" and not self.planned.drift

    @property
    def is_repairable(self) -> bool:
        planned = self.planned
        return not planned.taken and planned.resource is not Resource.NOBODY and self.risk is not Risk.REFUSED

    @property
    def summary(self) -> str:
        stake = f". At stake: {count(self.size[0], 'row')}, {decimal(self.size[1])}" if self.size else ""
        return self.planned.said.summary + stake

    @property
    def remarks(self) -> Iterator[str]:
        planned, said = self.planned, self.planned.said
        if planned.drift and self.risk is Risk.REFUSED:
            yield "Drift: " + (
                "this deploy fails on it" if planned.taken else "a deploy that changes the dataset fails on it"
            )
        elif planned.drift and said.found:
            found = "it was changed by hand" if said.found in said.summary else said.found
            yield f"Drift: {found}. This deploy {'mends' if planned.taken else 'leaves'} it"
        if self.accepted:
            yield "Accepted in the lock file"
        elif said.fix and not (planned.taken and self.risk is Risk.SAFE):
            yield f"Fix: {said.fix}"

    @property
    def sql(self) -> list[str]:
        step = self.planned.step
        optional = step.future_statements if isinstance(step, GrantRole) else []
        return [
            *(f"{text}; -- only with MANAGE GRANTS" for text in optional),
            *(f"{text};" for text in step.statements),
        ]


@dataclass(frozen=True)
class Page:
    rows: Sequence[Row]
    datasets: int
    not_checked: Sequence[NotChecked]
    app: App

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.rows)

    @property
    def warnings(self) -> list[str]:
        """What has to be said before all else."""
        return [
            f'This deploy drops every table of "{row.planned.dataset.identity.alias}"'
            + " if its condition is false" * row.planned.may_drop_tables
            + (f": {count(row.size[0], 'row')}, {decimal(row.size[1])}." if row.size else ".")
            for row in self.rows
            if row.planned.drops_tables or row.planned.may_drop_tables
        ]

    def sections(self, *, sql: bool) -> list[tuple[Declared, list[Row]]]:
        """What needs most attention comes first. With `sql`, a dataset's steps stay in the deploy's order."""
        groups = defaultdict[object, list[Row]](list)
        urgency = {Risk.REFUSED: 0, Risk.RISKY: 1, Risk.SAFE: 2}
        for row in sorted(self.rows, key=lambda row: (not row.planned.drops_tables, 0 if sql else urgency[row.risk])):
            if sql or not row.is_note:
                groups[row.planned.dataset.key].append(row)

        def calm(rows: list[Row]) -> tuple[bool, ...]:
            risks = {row.risk for row in rows}
            return not rows[0].planned.drops_tables, Risk.REFUSED not in risks, Risk.RISKY not in risks

        return [(rows[0].planned.dataset, rows) for rows in sorted(groups.values(), key=calm)]

    @property
    def tally(self) -> str:
        rows, datasets = [row for row in self.rows if not row.is_note], count(self.datasets, "dataset")
        risks, drifts = Counter(row.risk for row in rows), sum(row.planned.drift for row in rows)
        unseen = " in what could be checked" * bool(self.not_checked)
        if not rows:
            notes = ", but for Depot's own notes" * bool(self.rows)
            return f"No changes to {datasets}{notes}, and no drift{unseen}."
        parts = ", ".join(f"{risks[risk]:,} {risk}" for risk in reversed(Risk) if risks[risk])
        counts = {"accepted in the lock file": sum(row.accepted for row in rows), "from drift": drifts}
        more = "".join(f" {number:,} {words}." for words, number in counts.items() if number)
        return f"{count(len(rows), 'step')} for {datasets}: {parts}.{more}"

    @property
    def verdicts(self) -> Iterator[str]:
        taken = [row for row in self.rows if row.planned.taken and not row.is_note]
        if failing := {row.planned.dataset.stack.top[0] for row in taken if row.risk is Risk.REFUSED}:
            others = ", ".join(sorted({row.planned.dataset.stack.top[0] for row in taken} - failing))
            yield (
                f"The deploy of {', '.join(sorted(failing))} will fail. Each stack deploys by itself, so that does not "
                f"stop or undo the steps in {others}."
                if others
                else "The deploy will fail."
            )
        if any(row.risk is Risk.RISKY and row.fails for row in self.rows):
            yield (
                "The lock file does not accept every risky step. If a loss is meant, run `depot check --accept`. "
                "If `depot check` does not show it, first accept an app that declares what is live, "
                "and then your change."
            )

    @property
    def repair_command(self) -> str | None:
        rows = [row for row in self.rows if row.is_repairable]
        if any(row.planned.resource is Resource.SETUP for row in rows):
            return repair.EVERYTHING
        datasets = [row.planned.dataset for row in rows]
        # cdk asks which stacks are meant unless the app has just one, outside any stage.
        is_simple = len(self.app.templates) == 1 and not self.app.templates[0].stack.stage
        stacks = [] if is_simple else [stack.top[0] for each in datasets for stack in (each.stack, *each.granting)]
        among = [each.identity for each in self.app.datasets]
        return repair.command((each.identity for each in datasets), among, stacks) if rows else None

    @property
    def gaps(self) -> Iterator[tuple[str, str]]:
        """What was not checked and its fix, once for all the datasets that share a cause."""
        causes = defaultdict[tuple[str, str, str], list[str]](list)
        for gap in self.not_checked:
            causes[gap.what, gap.problem, gap.fix] += [gap.dataset.identity.alias] if gap.dataset else []
        for (what, problem, fix), aliases in causes.items():
            whose = f" of {count(len(aliases), 'dataset') if len(aliases) > 3 else ', '.join(aliases)}" * bool(aliases)
            yield f"{what}{whose}: {problem}", fix


def text(page: Page, *, sql: bool) -> list[Line]:
    lines = [line for warning in page.warnings for line in (Line(warning, "bold red", 0), Line(""))]
    for dataset, rows in page.sections(sql=sql):
        lines.append(
            Line(f"{dataset.identity.alias} in {dataset.identity.environment} (stack {dataset.stack.path})", "bold")
        )
        for row in rows:
            said = _one_line(f"{row.planned.said.object}: {row.summary}.")
            lines.append(Line(f"  {row.risk:10}{said}", _STYLES[row.risk], _INDENT))
            lines += [Line(f"{'':{_INDENT}}{_one_line(each)}.", "dim", _INDENT) for each in row.remarks]
            lines += [Line(f"{'':{_INDENT}}{statement}", "cyan") for statement in row.sql if sql]
        lines.append(Line(""))
    if page.not_checked:
        lines.append(Line("Not checked", "bold"))
        for problem, fix in page.gaps:
            lines += [Line(f"  {problem}.", "yellow", 4), Line(f"    Fix: {fix}.", "dim", 4)]
        lines.append(Line(""))
    lines.append(Line(page.tally, "bold red" if page.fails else "bold green", 0))
    lines += [Line(verdict, hang=0) for verdict in page.verdicts]
    if command := page.repair_command:
        lines.append(Line(f"To mend the drift: {command}"))
    return lines


def markdown(page: Page, *, sql: bool) -> str:
    head = ["## Depot plan", *(f"> [!CAUTION]\n> {_escaped(warning)}" for warning in page.warnings)]
    head += [f"**{page.tally}**", *map(_prose, page.verdicts)]
    if command := page.repair_command:
        head += ["To mend the drift:", _fenced("sh", [command])]
    gaps = "\n".join(f"- {_escaped(problem)}. Fix: {_prose(fix)}." for problem, fix in page.gaps)
    tail = ["### Not checked", gaps] if gaps else []
    sections, room = page.sections(sql=sql), MARKDOWN_LIMIT - len("".join(head + tail))
    for shown, (dataset, rows) in enumerate(sections):
        section = _section(dataset, rows, sql=sql, folded=len(sections) > 3)
        if (room := room - len(section) - 2) < 0:
            head.append(f"{count(len(sections) - shown, 'more dataset')} would not fit here. Run `depot plan` for all.")
            break
        head.append(section)
    return "\n\n".join(head + tail)


def document(page: Page) -> dict[str, Any]:
    return {
        "steps": list(map(_step, page.rows)),
        "not_checked": [
            {**_whose(gap.dataset), "what": gap.what, "problem": gap.problem, "fix": gap.fix}
            for gap in page.not_checked
        ],
        "repair": page.repair_command,
    }


def _whose(dataset: Declared | None) -> dict[str, str | None]:
    if dataset is None:
        return dict.fromkeys(("environment", "dataset", "stack"))
    return {"environment": dataset.identity.environment, "dataset": dataset.identity.alias, "stack": dataset.stack.path}


def _step(row: Row) -> dict[str, Any]:
    planned, said = row.planned, row.planned.said
    return {
        **_whose(planned.dataset),
        "kind": said.kind,
        "object": said.object,
        "risk": row.risk.value,
        "drift": planned.drift,
        "in_deploy": planned.taken,
        "summary": row.summary,
        **({"fix": said.fix} if said.fix else {}),
        **({"accepted": row.accepted} if row.risk is Risk.RISKY else {}),
        **({"rows": row.size[0], "bytes": row.size[1]} if row.size else {}),
        **({"sql": planned.step.statements} if planned.step.statements else {}),
    }


def _section(dataset: Declared, rows: Sequence[Row], *, sql: bool, folded: bool) -> str:
    identity = dataset.identity
    title = f"{_code(identity.alias)} in {identity.environment} (stack {_code(dataset.stack.path)})"
    table = ["| Risk | Object | Step |", "|---|---|---|"]
    for row in rows:
        words = "<br>".join([f"{_escaped(row.summary)}.", *(f"<i>{_prose(each)}.</i>" for each in row.remarks)])
        table.append(f"| {_SIGNS[row.risk]}{row.risk} | {_code(shorten(row.planned.said.object, 200))} | {words} |")
    statements = [statement for row in rows for statement in row.sql if sql]
    body = "\n\n".join(["\n".join(table), *([_fenced("sql", statements)] if statements else [])])
    if folded and all(row.risk is Risk.SAFE and not row.planned.drift for row in rows):
        return f"<details><summary>{title}: {count(len(rows), 'safe step')}</summary>\n\n{body}\n\n</details>"
    return f"### {title}\n\n{body}"


def _one_line(words: str) -> str:
    return words.replace("\n", "\\n")


def _prose(words: str) -> str:
    """Escapes the words, and shows the commands in them as code."""
    parts = re.split(r"`((?:aws|cdk|depot) [^`]*)`", words)
    return "".join(_code(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _escaped(words: str) -> str:
    """Entities mean the same in Markdown and in HTML. The joiner keeps an @ from mentioning anyone."""
    plain = html.escape(re.sub(r"\s+", " ", words), quote=False).replace("@", "@\N{WORD JOINER}")
    return re.sub(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", lambda mark: f"&#{ord(mark[0])};", plain)


def _code(name: str) -> str:
    return f"<code>{_escaped(name)}</code>"


def _fenced(language: str, lines: Sequence[str]) -> str:
    body = "\n".join(lines)
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", body)))
    return f"{fence}{language}\n{body}\n{fence}"
