"""Unsaved work. A copy is kept after each change, so that no crash or close loses it."""

import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from ..core.errors import FinegrainError
from ..io.atomic import patiently, writing
from ..io.files import safe_name
from ..store.names import ORIGIN, is_review, record_file
from . import memory

if TYPE_CHECKING:
    from ..review.case import Case

_IN_USE = ".open"


class KeptCopy:
    """One window's copy. No other window lists, opens or discards it until it is released."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = FileLock(folder / _IN_USE, blocking=False, thread_local=False)
        with writing(folder):
            try:
                self._lock.acquire()
            except Timeout:
                raise FinegrainError(
                    f"The unsaved work on {folder.name} is open in another window."
                ) from None

    @classmethod
    def new(cls, core: str) -> KeptCopy:
        folder = _home() / f"{safe_name(core)}, {time.strftime('%d %b %H.%M')}"
        with writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            while True:
                try:
                    folder.mkdir()
                    return cls(folder)
                except FileExistsError:
                    folder = folder.with_name(folder.name + "+")

    def write(self, case: Case, origin: Path | None) -> None:
        from ..store.recovery import write_copy

        write_copy(case, self.folder, origin)

    def release(self) -> None:
        self._lock.release()

    def discard(self) -> None:
        # The record goes first, so that nobody opens half of the copy.
        patiently(record_file(self.folder).unlink, missing_ok=True)
        self.release()
        shutil.rmtree(self.folder, ignore_errors=True)


def kept() -> list[Path]:
    """Return the copies that no window has open, the newest first."""
    copies = [folder for folder in _home().glob("*/") if is_review(folder) and not _is_in_use(folder)]
    return sorted(copies, key=lambda folder: -record_file(folder).stat().st_mtime)


def is_copy(folder: Path) -> bool:
    return folder.resolve().parent == _home().resolve()


def origin_of(copy: Path) -> Path | None:
    """Return the review folder from which the copy's case was opened, if it is still there."""
    if not (copy / ORIGIN).is_file():
        return None
    origin = Path((copy / ORIGIN).read_text("utf-8"))
    return origin if is_review(origin) else None


def copy_for(folder: Path) -> Path | None:
    return next((copy for copy in kept() if origin_of(copy) == folder.resolve()), None)


def _is_in_use(folder: Path) -> bool:
    try:
        KeptCopy(folder).release()
    except FinegrainError:
        return True
    return False


def _home() -> Path:
    return memory.home() / "unsaved"
