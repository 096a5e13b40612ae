"""Keeps, in SSM, the note from which a rollback restores what its deploy overwrote."""

from dataclasses import dataclass
from functools import partial
from itertools import count

from depot_adapters import aws
from depot_adapters.aws import ssm
from depot_core.stored import undo
from depot_core.stored.records import undo_name
from depot_core.stored.undo import Note, Page


@dataclass(frozen=True)
class Notes:
    """Of one resource. There is at most one note, that of its last deploy."""

    environment: str
    logical_id: str

    def read(self, deploy: str) -> Note:
        return _of_deploy(self._pages(), deploy)

    def last(self) -> Note | None:
        return undo.join(self._pages())

    def keep(self, note: Note) -> None:
        """Replaces an earlier deploy's note, and adds to that of an earlier attempt at this one."""
        present = self._pages()
        self._write(_of_deploy(present, note.deploy).over(note), present)

    def put(self, note: Note) -> None:
        self._write(note, self._pages())

    def forget(self) -> None:
        self.put(Note(deploy=""))

    def _write(self, note: Note, present: list[Page]) -> None:
        pages = undo.split(note) if note else []
        if pages != present:
            for number, page in enumerate(pages):
                ssm.write(self._name(number), page)
            for number in reversed(range(len(pages), len(present))):
                ssm.delete(self._name(number))

    def _pages(self) -> list[Page]:
        pages = []
        for name in map(self._name, count()):
            # The right to read it may be seconds old, if this deploy also upgrades Depot.
            page = aws.retry(partial(ssm.read, Page, name), settling=("AccessDeniedException",))
            if page is None:
                break
            pages.append(page)
        return pages

    def _name(self, page: int) -> str:
        return undo_name(self.environment, self.logical_id, page)


def _of_deploy(pages: list[Page], deploy: str) -> Note:
    note = undo.join(pages)
    return note if note and note.deploy == deploy else Note(deploy=deploy)
