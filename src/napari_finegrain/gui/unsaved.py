"""Reviews that were closed with unsaved work. Each is kept as a review folder until it is saved or
discarded."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from . import memory

if TYPE_CHECKING:
    from ..review.reviewer import Case

_ORIGIN = "origin.txt"  # the review folder that the work belongs in, if it has one


def keep(case: "Case", origin: Path | None, earlier: Path | None) -> Path:
    """`earlier` is a copy of the same work, which this one replaces."""
    from ..io.files import safe_name
    from ..review.reviewer import Reviewer
    from ..store.saving import save_review

    folder = memory.home() / "unsaved" / f"{safe_name(case.name)}, {time.strftime('%d %b %H.%M')}"
    while folder.exists():
        folder = folder.with_name(folder.name + "+")
    save_review(Reviewer().plan(replace(case, saved_fused=None)), folder, edited=True, as_round=False)
    if origin is not None:
        (folder / _ORIGIN).write_text(str(origin.resolve()), "utf-8")
    discard(earlier)
    return folder


def kept() -> list[Path]:
    """The newest first."""
    return sorted((path.parent for path in memory.home().glob("unsaved/[!.]*/summary.json")), key=_age)


def origin_of(folder: Path) -> Path | None:
    origin = Path((folder / _ORIGIN).read_text("utf-8")) if (folder / _ORIGIN).is_file() else None
    return origin if origin and (origin / "summary.json").is_file() else None


def latest_work(folder: Path) -> tuple[Path | None, Path | None]:
    """For a folder about to be opened: where its work is to be saved, and the kept copy to read in its
    place."""
    if folder in kept():
        return origin_of(folder), folder
    newer = (copy for copy in kept() if origin_of(copy) == folder.resolve() and _age(copy) < _age(folder))
    return folder, next(newer, None)


def discard(folder: Path | None) -> None:
    if folder in kept():
        shutil.rmtree(str(folder), ignore_errors=True)


def _age(folder: Path) -> float:
    return -(folder / "summary.json").stat().st_mtime
