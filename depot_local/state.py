"""The folder that keeps the local accounts between runs."""

import contextlib
import fcntl
import os
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from depot_local.errors import LocalError

_FILE = "accounts.zip"


def _versions() -> bytes:
    """The saved objects belong to these two packages, and other versions may not understand them."""
    return " with ".join(f"{name} {metadata.version(name)}" for name in ("depot-constructs", "ministack")).encode()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if it is missing, and keeps other runs out of it."""
    try:
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise LocalError(f"{folder} cannot hold the state ({error.strerror}), so name another folder.") from error
    try:
        if not os.access(folder, os.W_OK):
            raise LocalError(f"{folder} cannot be written, so name another folder.")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LocalError(f"Another run is using {folder}, so end that run or name another folder.") from None
        yield
    finally:
        os.close(descriptor)


def unpack(folder: Path, into: Path) -> bool:
    """False if nothing has been saved yet."""
    if not (path := folder / _FILE).exists():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.comment != _versions():
                saver = archive.comment.decode(errors="replace") or "another program"
                raise LocalError(f"{path} was saved by {saver}, so delete it or name another folder.")
            archive.extractall(into)
    except (OSError, zipfile.BadZipFile) as error:
        raise LocalError(f"{path} cannot be read ({error}), so delete it or name another folder.") from error
    return True


def pack(parts: Path, folder: Path) -> None:
    """Replaces what was saved in one step, so that a failure leaves the earlier state whole."""
    draft = folder / f"{_FILE}.draft"
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.comment = _versions()
            for part in parts.iterdir():
                archive.write(part, part.name)
        draft.replace(folder / _FILE)
    except OSError as error:
        raise LocalError(f"This run could not be saved in {folder} ({error.strerror}), so it is lost.") from error
    finally:
        draft.unlink(missing_ok=True)
