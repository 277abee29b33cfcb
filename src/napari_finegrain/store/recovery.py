"""A copy of unsaved work: a review folder without its exports, and with what the work started from."""

from dataclasses import replace
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..io.atomic_folder import atomic_folder
from ..model.trained import Model
from ..review.case import Case
from ..review.merging import on_hi_grid
from ..review.record import Baseline
from . import record_files
from .folder import reading_folder
from .inputs import write_case
from .joining import is_of_the_same_scan, joined
from .mark_files import read_marks, write_marks
from .names import ORIGIN, is_review
from .opening import open_review, read_work
from .record_files import UnsavedWork, read_stored_record, write_stored_record

_BASE = "last-saved"


def write_copy(case: Case, copy: Path, origin: Path | None) -> None:
    base = case.last_saved
    with atomic_folder(copy, (*record_files.FILES, f"{_BASE}-*", ORIGIN)) as draft:
        stored = write_case(draft, copy, case, read_stored_record(copy) if is_review(copy) else None, ())
        unsaved = UnsavedWork(
            wants_next_round=case.wants_next_round,
            version=base.version,
            marks=write_marks(draft, base.marks, case.analysis.survey.grid, _BASE),
            settings=base.settings,
            rescans=sorted(base.rescans),
            model=base.model,
            stain=base.stain,
            annotation=base.annotation,
            order=base.order,
        )
        write_stored_record(draft, stored.model_copy(update={"unsaved": unsaved, "edited": True}))
        if origin is not None:
            (draft / ORIGIN).write_text(str(origin.resolve()), "utf-8")


def open_copy(copy: Path, model: Model | None, progress: Progress, device: str = "auto") -> Case:
    case = open_review(copy, model, device=device, progress=progress)
    unsaved = read_stored_record(copy).unsaved
    if unsaved is None:
        return replace(case, last_saved=Baseline())
    with reading_folder(copy):
        marks = on_hi_grid(read_marks(copy, unsaved.marks, _BASE), case.no_marks.scale)
    base = Baseline(
        unsaved.version,
        marks,
        unsaved.settings,
        frozenset(unsaved.rescans),
        unsaved.model,
        unsaved.stain,
        unsaved.annotation,
        unsaved.order,
    )
    return replace(case, wants_next_round=unsaved.wants_next_round, last_saved=base)


def with_saved_work(case: Case, folder: Path, progress: Progress) -> Case:
    """Return the case with what the folder holds now."""
    work = read_work(folder, case.delivered)
    if not is_of_the_same_scan(case, work):
        raise FinegrainError("It now holds another scan.")
    return joined(case, work, progress)
