"""The report with which a run ends, as Markdown that can be pasted into a bug report."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version

from tests.live import probe

HELD, FAILED, NOT_TRIED = "held", "failed", "not tried"
_LONGEST = 600
_STAND_INS = (
    "**This run used the local stand-ins, so it tried no assumption and says nothing about AWS or Snowflake.** The "
    "stand-ins were written from the same assumptions. That they agree shows only that a probe runs."
)
_ON_STAND_INS = {HELD: f"{NOT_TRIED} (stand-in agrees)", FAILED: f"{NOT_TRIED} (stand-in DISAGREES)"}


@dataclass(frozen=True)
class Result:
    name: str
    outcome: str
    seen: str
    broke: bool = False
    """Whether an error stopped the probe before it had its answer."""


@dataclass
class Report:
    are_real: bool
    region: str
    redact: Callable[[str], str]
    results: list[Result] = field(default_factory=list)
    left: list[tuple[str, str]] = field(default_factory=list)
    interrupted: bool = False

    @property
    def exit_code(self):
        if self.interrupted:
            return 130
        return int(bool(self.left) or any(each.outcome == FAILED or each.broke for each in self.results))

    def outcome(self, result):
        """Only a real service can make an assumption hold or fail."""
        return result.outcome if self.are_real else _ON_STAND_INS.get(result.outcome, NOT_TRIED)

    def text(self):
        counts = Counter(self.outcome(each).partition(" (")[0] for each in self.results)
        assumptions = dict(probe.rows())
        versions = ", ".join(f"{name} {version(name)}" for name in ("depot-constructs", "snowflake-connector-python"))
        lines = [
            "# Depot's live check" + ("" if self.are_real else ", on the stand-ins"),
            "",
            f"This run used real AWS in {self.region}, and real Snowflake." if self.are_real else _STAND_INS,
            "",
            f"{counts[HELD]} held, {counts[FAILED]} failed and {counts[NOT_TRIED]} not tried, with {versions}.",
            "",
            f"| Outcome | Probe | Assumption | What {'was seen' if self.are_real else 'the stand-in did'} |",
            "|---|---|---|---|",
        ]
        for each in sorted(self.results, key=lambda each: (FAILED, NOT_TRIED, HELD).index(each.outcome)):
            assumption = assumptions.get(each.name, "")
            lines.append(f"| {self.outcome(each)} | `{each.name}` | {assumption} | {self._cell(each.seen)} |")
        if not self.left:
            return "\n".join([*lines, "", "Everything that the run created has been removed."])
        lines += ["", "## Left behind", "", "The run could not remove these. Remove them yourself, in this order.", ""]
        return "\n".join(lines + [f"- {self._cell(what)}: {self._cell(problem)}" for what, problem in self.left])

    def _cell(self, text):
        """A service's words stay text. They are cut last, since a cut could leave half of an id unrecognized."""
        line = " ".join(self.redact(text).split())
        line = line if len(line) <= _LONGEST else f"{line[: _LONGEST // 2]} ... {line[-_LONGEST // 2 :]}"
        return re.sub(r"([\\`*|<\[])", r"\\\1", line)
