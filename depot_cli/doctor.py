"""`depot doctor`: walks each dataset's chain from its pin to its Snowflake grants, and looks for orphans."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from depot_cli import deployed, links
from depot_cli.output import COULD_NOT_RUN, FINDINGS, FINE, Line, Report, count
from depot_runtime.adapters import cloudformation
from depot_runtime.core import state
from depot_runtime.core.errors import DepotError
from depot_runtime.core.payloads import CatalogApi, NamespaceManagement
from depot_runtime.core.state import Record


@dataclass(frozen=True)
class Finding:
    link: str
    problem: str
    fix: str


@dataclass
class Chain:
    dataset: str | None
    """None for what belongs to no dataset."""
    environment: str | None
    sound: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[Finding] = field(default_factory=list)

    def check(self, link: str, problems: Iterable[tuple[str, str]]) -> bool:
        """Whether the link is sound. One that cannot be read does not keep the others from being checked."""
        before = len(self.findings)
        try:
            self.findings.extend(Finding(link, *problem) for problem in problems)
        except (DepotError, *deployed.AWS_ERRORS) as error:
            failure = deployed.explain(error)
            self.unchecked.append(Finding(link, failure.problem, failure.fix))
            return False
        if sound := len(self.findings) == before:
            self.sound.append(link)
        return sound


def run(alias: str | None, environment: str | None) -> Report:
    return _Doctor(environment).run(alias)


class _Doctor:
    def __init__(self, environment: str | None) -> None:
        self._environment = environment
        self._found = deployed.scan(environment)
        self._records = [record for record in self._found.values() if isinstance(record, Record)]
        self._stack_exists = cache(cloudformation.stack_exists)
        self._marked: dict[tuple[str, str], dict[str, str]] = {}

    def run(self, alias: str | None) -> Report:
        chosen = deployed.choose(self._found, alias) if self._records or alias else []
        chains = [self._walk(record) for record in chosen]
        if alias is None:
            chains.append(rest := Chain(None, self._environment))
            rest.check("records", self._damaged_records())
            rest.check("orphans", self._orphans())
            if not (chosen or rest.findings or rest.unchecked):
                deployed.choose(self._found, None)  # Says that nothing is deployed here.
        findings, unchecked = sum(len(c.findings) for c in chains), sum(len(c.unchecked) for c in chains)
        summary = f"{count(findings, 'finding')} in {count(len(chosen), 'dataset')}."
        summary += f" {count(unchecked, 'link')} could not be checked." if unchecked else ""
        lines = [*(line for chain in chains for line in _lines(chain)), Line(summary, "bold")]
        code = FINDINGS if findings else COULD_NOT_RUN if unchecked else FINE
        return Report({"chains": [asdict(chain) for chain in chains]}, lines, code)

    def _walk(self, record: Record) -> Chain:
        declaration = record.declaration
        chain = Chain(declaration.dataset.alias, declaration.dataset.environment)
        if not chain.check("stack", self._stack(record)) and chain.findings:
            return chain
        if declaration.management is NamespaceManagement.MANAGED:
            chain.check("pin", links.pin(record))
        if exists := chain.check("namespace", links.namespace(record)):
            chain.check("tags", links.table_tags(record))
        if declaration.snowflake is None:
            return chain

        status: dict[str, Any] = {}
        if not chain.check("login", self._ask_snowflake(record, status)):
            return chain
        theirs = ["integration"]
        if integration := status["integration"]:
            chain.check("role", links.role(record, integration))
            if exists and declaration.snowflake.catalog_api is CatalogApi.AWS_GLUE:
                chain.check("lake-formation", links.lake(record, integration))
            theirs.append("access")
        theirs += ["database"] if declaration.snowflake.database_name else []
        theirs += ["grants", "refresh"] if status["database"] else []
        for link in theirs:
            chain.check(link, ((f["problem"], f["fix"]) for f in status["findings"] if f["link"] == link))
        return chain

    def _stack(self, record: Record) -> links.Problems:
        if not self._stack_exists(record.stack_id):
            name = state.record_name(record.declaration.dataset.environment, record.declaration.dataset.dataset_id)
            fix = f"run `aws ssm delete-parameter --name {name}`"
            yield f"its stack {record.stack.name} no longer exists, so the record is an orphan", fix

    def _ask_snowflake(self, record: Record, status: dict[str, Any]) -> links.Problems:
        """Fills `status`. A function that cannot get an answer from Snowflake is itself a broken link."""
        try:
            status.update(deployed.snowflake_status(record))
        except DepotError as error:
            yield f"{error.where}: {error.problem}", error.fix
            return
        self._marked.update({(item["kind"], item["name"]): item for item in status["marked_objects"]})

    def _damaged_records(self) -> links.Problems:
        for name, error in self._found.items():
            if isinstance(error, DepotError):
                fix = f"{error.fix}; `aws ssm get-parameter-history --name {name}` has the earlier values"
                yield f"the record {name} cannot be read: {error.problem}", fix

    def _orphans(self) -> links.Problems:
        yield from links.orphaned_pins(self._records, self._environment)
        # Every environment's records count, since a marker does not name its environment. So do damaged ones.
        everywhere = self._found if self._environment is None else deployed.scan(None)
        deployed_ids = {name.rpartition("/")[2] for name in everywhere}
        for item in self._marked.values():
            if item["dataset_id"] not in deployed_ids:
                problem = f"the Snowflake {item['kind']} {item['name']}, from the stack {item['stack']}, has no dataset"
                yield problem, f"unless that stack is being deployed or lost its record, run {item['removal']}"


def _lines(chain: Chain) -> Iterator[Line]:
    yield Line("Beyond the datasets" if chain.dataset is None else f"{chain.dataset} in {chain.environment}", "bold")
    if chain.sound:
        yield Line(f"  ok: {', '.join(chain.sound)}", "green")
    for findings, word, style in ((chain.findings, "", "red"), (chain.unchecked, " (not checked)", "yellow")):
        for finding in findings:
            yield Line(f"  {finding.link}{word}: {finding.problem}.", style)
            yield Line(f"    Fix: {finding.fix}")
