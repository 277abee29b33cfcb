"""Writes that happen whole or not at all, and never touch an input."""

import errno
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import FinegrainError

# Seconds between tries. A virus scanner or a search indexer holds a new file for well under their sum.
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)


def patiently[**Arguments, Result](
    action: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call `action`, and again if it is refused: Windows refuses for as long as any program has the file."""
    for pause in _PAUSES:
        try:
            return action(*args, **kwargs)
        except PermissionError:
            time.sleep(pause)
    return action(*args, **kwargs)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure into a message with the remedy that fits it."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PermissionError) or error.errno == errno.EBUSY:
            remedy = "If another program has it open, close it there. Otherwise choose another place."
        elif isinstance(error, FileNotFoundError):
            remedy = "Check that its folder has not been moved, or choose another place."
        else:
            remedy = "Free some space, or choose another place."
        raise FinegrainError(f"Cannot write {path}: {error.strerror or error}. {remedy}") from error


def flush_to_disk(path: Path) -> None:
    with patiently(path.open, "r+b") as file:
        os.fsync(file.fileno())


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
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            flush_to_disk(draft)
            patiently(draft.replace, path)
        finally:
            patiently(draft.unlink, missing_ok=True)
