"""Writes that happen whole or not at all, and never touch an input."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import FinegrainError

_LOCK = ".lock"
_COMMITTED = ".saved"  # a finished save whose files have not all been moved into place
_OBSOLETE = ".obsolete"
_PATIENCE_SECONDS = 120


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise FinegrainError(f"Another run is writing to {path}. Wait for it, or choose another.") from None
    except OSError as error:
        raise FinegrainError(
            f"Cannot write {path}: {error.strerror or error}. Free some space, or choose another place."
        ) from error


def refuse_to_replace(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for output in outputs:
        if output.resolve() in taken:
            raise FinegrainError(f"{output} is one of the inputs. Choose another place for the output.")


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Fail now, rather than after minutes of work."""
    if path.exists() and path.is_dir() != folder:
        raise FinegrainError(f"{path} is a {'file' if folder else 'folder'}. Choose another name.")
    place = next(p for p in (path.absolute(), *path.absolute().parents)[not folder :] if p.exists())
    if not place.is_dir() or not os.access(place, os.W_OK):
        raise FinegrainError(f"Cannot write in {place}. Choose a folder that you may write to.")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a place to write, which becomes `path` if nothing goes wrong."""
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    with _reported(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(folder: Path, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Yields an empty folder whose files then join `folder` together, replacing those of the same name.

    Files named in `obsolete` go unless they were written again. All others stay as they are.
    """
    folder = folder.absolute()
    with _reported(folder):
        home = folder if folder.is_dir() else folder.parent
        draft = home / f".draft-{uuid.uuid4().hex[:8]}"
        draft.mkdir(parents=True)
        try:
            yield draft
            if not folder.exists():
                try:
                    draft.rename(folder)
                    return
                except OSError:
                    if not folder.is_dir():  # otherwise another run got there first
                        raise
            stale = (name for name in obsolete if not (draft / name).exists())
            (draft / _OBSOLETE).write_text("\n".join(stale), encoding="utf-8")
            with FileLock(folder / _LOCK, timeout=_PATIENCE_SECONDS):
                _move_in(folder)
                draft.rename(folder / _COMMITTED)
                _move_in(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def finish_saving(folder: Path) -> None:
    """Complete a save that was killed after its last file was written."""
    if (folder / _COMMITTED).is_dir():
        with _reported(folder), FileLock(folder / _LOCK, timeout=_PATIENCE_SECONDS):
            _move_in(folder)


def _move_in(folder: Path) -> None:
    saved = folder / _COMMITTED
    if not saved.is_dir():
        return
    for source in [path for path in saved.rglob("*") if path.is_file() and path.name != _OBSOLETE]:
        target = folder / source.relative_to(saved)
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    if (saved / _OBSOLETE).exists():
        for name in (saved / _OBSOLETE).read_text(encoding="utf-8").splitlines():
            (folder / Path(name).name).unlink(missing_ok=True)
    shutil.rmtree(saved)
