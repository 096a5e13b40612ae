"""What `depot convert` and `depot import` tell the user about the package that they wrote."""

from dataclasses import asdict, dataclass
from typing import Literal

from depot_cli.output import FINDINGS, FINE, Line


@dataclass(frozen=True)
class Note:
    kind: Literal["lower-cased", "note", "left-out"]
    where: str
    text: str
    fix: str = ""

    @property
    def line(self) -> Line:
        if self.kind == "left-out":
            return Line(f"Left out: {self.where}: {self.text}.\n  Fix: {self.fix}", "red")
        if self.kind == "lower-cased":
            return Line(f"Lower-cased in {self.where}: {self.text}", hang=2)
        return Line(f"Note: {self.where}: {self.text}.", "yellow", hang=2)


class Notes(list[Note]):
    def tell(self, where: str, text: str) -> None:
        self.append(Note("note", where, text))

    def leave_out(self, where: str, problem: str, fix: str) -> None:
        """For what the package lacks unless the user acts."""
        self.append(Note("left-out", where, problem, fix))

    @property
    def left_out(self) -> list[Note]:
        return [note for note in self if note.kind == "left-out"]

    @property
    def exit_code(self) -> int:
        return FINDINGS if self.left_out else FINE

    def as_json(self) -> list[dict[str, str]]:
        return [*map(asdict, self)]

    def lines(self, summary: str) -> list[Line]:
        """What was left out comes last, so that it stays on the screen."""
        ordered = sorted(self, key=lambda note: note.kind == "left-out")
        if self.left_out:
            summary += f" {len(self.left_out):,} left out: see above."
        return [*(note.line for note in ordered), Line(summary, "bold")]
