"""What every reader needs: one kind of error, text, and companion files in any letter case."""

import hashlib
import ntpath
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.memory import explaining_lack_of_memory
from .limits import MAX_TEXT_BYTES, SAVE_AGAIN, check_count

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$')
# These are only the documented encodings. Given more to choose from, chardet may misread a short table.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure into a message. Format libraries raise every kind of exception on a damaged file."""
    try:
        with explaining_lack_of_memory():
            yield
    except FinegrainError:
        raise
    except FileNotFoundError as error:
        raise FinegrainError(f"{error.filename or path} does not exist. Check the path.") from error
    except PermissionError as error:
        raise FinegrainError(
            f"{error.filename or path} may not be read. Check its permissions, or close it elsewhere."
        ) from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise FinegrainError(f"{path} cannot be read ({cause}). {SAVE_AGAIN}") from error


def check_present(path: Path) -> None:
    if not path.exists():
        raise FinegrainError(f"{path} does not exist. Check the path.")
    if not path.is_dir() and not (path.is_file() and path.stat().st_size):
        raise FinegrainError(f"{path} is empty. Copy or export it again.")


def read_text(path: Path) -> str:
    import chardet

    check_count(path, path.stat().st_size, MAX_TEXT_BYTES, "bytes of text")
    content = path.read_bytes()
    detected = chardet.detect(content, max_bytes=MAX_TEXT_BYTES, include_encodings=ENCODINGS)
    try:
        return content.decode(detected["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise FinegrainError(f"{path} is not text in a known encoding. Save it as UTF-8.") from None


def visible_files(folder: Path) -> list[Path]:
    """Return a folder's entries in order, without hidden ones such as the `._` files of macOS."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def find_beside(path: Path, *names: str) -> Path | None:
    """Return the first of these files in the same folder as `path`, in any letter case."""
    listing = {entry.name.casefold(): entry for entry in visible_files(path.parent)}
    for name in names:
        for candidate in (path.parent / name, listing.get(name.casefold())):
            if candidate is not None and candidate.is_file():
                return candidate
    return None


def safe_name(name: str, taken: Collection[str] = ()) -> str:
    """Return a user's text as a file name. One that had to change gets a hash, to stay distinct."""
    safe = _UNSAFE.sub("_", name)[:100]
    if ntpath.isreserved(safe):  # Windows takes CON, NUL.tif and their like for devices.
        safe = f"_{safe}"
    if safe == name and name.casefold() not in taken:
        return name
    return f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def relative_path(file: Path, folder: Path) -> str:
    """Return the file's path from `folder`, so that the two can move together.

    A file on another drive keeps its whole path.
    """
    target = file.parent.resolve() / file.name
    if target.anchor != folder.resolve().anchor:
        return target.as_posix()
    return Path(os.path.relpath(target, folder.resolve())).as_posix()
