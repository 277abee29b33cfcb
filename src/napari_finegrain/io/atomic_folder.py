"""Several files that join a folder together or not at all, one writer at a time.

The files are written to a hidden draft. Renaming that commits them: from then on, whoever next opens the
folder finishes moving them in, even if the writer was killed.
"""

import filecmp
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import FinegrainError
from .atomic import flush_to_disk, patiently, writing

_LOCK = ".lock"
_DRAFT = ".draft"
_COMMITTED = ".saved"
_OBSOLETE, _PREVIOUS = ".obsolete", ".previous"  # inside a committed draft
_PATIENCE_SECONDS = 120


@contextmanager
def atomic_folder(folder: Path, obsolete: Iterable[str] = (), *, parents: bool = True) -> Iterator[Path]:
    """Yields an empty folder whose files then join `folder`, replacing those of the same name.

    No other writer changes `folder` meanwhile. Files that match a pattern in `obsolete` go unless they were
    written again, and all others stay. Without `parents`, the folder above must exist.
    """
    folder = folder.absolute()
    draft = _new_draft_in(folder)
    is_new = not folder.exists()
    with writing(folder):
        folder.mkdir(parents=parents, exist_ok=True)
        try:
            with _locked(folder):
                _recover(folder)
                draft.mkdir()
                try:
                    yield draft
                    _commit(draft, folder, obsolete)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
        except BaseException:
            if is_new:
                _remove_if_empty(folder)
            raise


def finish_saving(folder: Path) -> None:
    """Complete a save that was killed after its last file was written, or wait for one that is moving in."""
    if (folder / _COMMITTED).is_dir():
        with writing(folder), _locked(folder):
            _recover(folder)


def read_whole[T](folder: Path, witness: Callable[[Path], Path], read: Callable[[], T]) -> T:
    """`read()`, done again if a save overtook it. Every save rewrites the file `witness(folder)`.

    This takes no lock, so that a read-only folder opens too.
    """
    while True:
        finish_saving(folder)
        before = version_of(folder, witness)
        try:
            content = read()
        except FinegrainError:
            if version_of(folder, witness) == before:
                raise
        else:
            if version_of(folder, witness) == before:
                return content


def version_of(folder: Path, witness: Callable[[Path], Path]) -> object:
    """Return a value that changes with every save."""
    saving = (folder / _COMMITTED).exists()
    with suppress(OSError):
        facts = witness(folder).stat()
        return saving, facts.st_ino, facts.st_mtime_ns
    return saving


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / _LOCK, timeout=_PATIENCE_SECONDS):
            yield
    except Timeout:
        raise FinegrainError(f"Another run is writing to {folder}. Wait for it, or choose another.") from None


def _recover(folder: Path) -> None:
    """With the lock held, any draft is a killed writer's."""
    for draft in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(draft, ignore_errors=True)
    if (saved := folder / _COMMITTED).is_dir():
        for name in _changed_names(saved):
            with writing(folder / name):
                _move(saved / name, folder / name)
        _forget_landed(saved)


def _commit(draft: Path, folder: Path, obsolete: Iterable[str]) -> None:
    stale = {path.name for pattern in obsolete for path in folder.glob(pattern)}
    stale -= {path.name for path in draft.iterdir()}
    for name in _changed_names(draft):
        # An unchanged table may then stay open in a spreadsheet.
        if (
            name.suffix == ".csv"
            and (folder / name).is_file()
            and filecmp.cmp(draft / name, folder / name, False)
        ):
            patiently((draft / name).unlink)
        else:
            flush_to_disk(draft / name)
    (draft / _OBSOLETE).write_text("\n".join(stale), encoding="utf-8")
    saved = patiently(draft.rename, folder / _COMMITTED)
    moved = []
    try:
        for name in _changed_names(saved):
            with writing(folder / name):
                if (folder / name).is_file():
                    (saved / _PREVIOUS / name).parent.mkdir(parents=True, exist_ok=True)
                    patiently(shutil.copy2, folder / name, saved / _PREVIOUS / name)
                _move(saved / name, folder / name)
            moved.append(name)
    except FinegrainError as error:
        _undo(saved, folder, moved)
        raise FinegrainError(f"{error} Nothing was changed.") from error
    _forget_landed(saved)


def _undo(saved: Path, folder: Path, moved: Iterable[Path]) -> None:
    """New files go back into the draft first, so that after a kill here the save can still be finished."""
    for name in moved:
        if (folder / name).exists():
            patiently((folder / name).replace, saved / name)
        if (saved / _PREVIOUS / name).exists():
            patiently((saved / _PREVIOUS / name).replace, folder / name)
    _forget(saved)


def _changed_names(saved: Path) -> list[Path]:
    """The files that are still to move in, and those to remove."""
    written = [path.relative_to(saved) for path in sorted(saved.rglob("*")) if path.is_file()]
    names = [name for name in written if name.parts[0] not in (_OBSOLETE, _PREVIOUS)]
    if (saved / _OBSOLETE).exists():
        names += [Path(Path(line).name) for line in (saved / _OBSOLETE).read_text("utf-8").splitlines()]
    return names


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        patiently(source.replace, target)
    else:
        patiently(target.unlink, missing_ok=True)


def _forget(saved: Path) -> None:
    """In one step, since half of a committed draft would be taken for a whole one."""
    shutil.rmtree(patiently(saved.rename, _new_draft_in(saved.parent)), ignore_errors=True)


def _forget_landed(saved: Path) -> None:
    """Every file is in place, so the save has succeeded even if tidying is left to the next one."""
    with suppress(OSError):
        _forget(saved)


def _new_draft_in(folder: Path) -> Path:
    """Each has its own name, since Windows may not yet have let go of the last."""
    return folder / f"{_DRAFT}{uuid.uuid4().hex[:4]}"


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        if all(path.name == _LOCK for path in folder.iterdir()):
            (folder / _LOCK).unlink(missing_ok=True)
            folder.rmdir()
