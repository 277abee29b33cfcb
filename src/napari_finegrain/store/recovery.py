"""A copy of unsaved work: a review folder without its exports, and with what the work started from."""

from dataclasses import replace
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.progress import Progress
from ..io.atomic_folder import atomic_folder, read_whole
from ..model.trained import Model
from ..planning.settings import Settings
from ..review.case import Case, LastSaved
from ..review.merging import on_hi_grid
from . import work
from .folder import read_summary, reading_review, write_json
from .joining import is_of_the_same_scan, joined
from .mark_files import read_marks, write_marks
from .names import ORIGIN, SUMMARY, is_review
from .opening import open_review

_BASE = "last-saved"


def write_copy(case: Case, copy: Path, origin: Path | None) -> None:
    survey = case.analysis.survey
    saved = case.last_saved
    with atomic_folder(copy, (*work.FILES, f"{_BASE}-*", ORIGIN)) as draft:
        if not is_review(copy) or read_summary(copy)["input"]["digest"] != survey.digest:
            work.write_survey(draft, case)
        summary = work.write_work(draft, copy, case, ())
        summary["unsaved"] = {
            "wants_next_round": case.wants_next_round,
            "version": saved.version,
            "marks": write_marks(draft, saved.marks, survey.grid, _BASE),
            "settings": saved.settings and saved.settings.model_dump(mode="json"),
            "rescans": sorted(saved.rescans),
            "model": saved.model,
            "stain": saved.stain,
        }
        write_json(draft / SUMMARY, summary | {"edited": True})
        if origin is not None:
            (draft / ORIGIN).write_text(str(origin.resolve()), "utf-8")


def open_copy(copy: Path, model: Model | None, progress: Progress, device: str = "auto") -> Case:
    case = replace(open_review(copy, model, device=device, progress=progress), last_saved=LastSaved())
    with reading_review(copy):
        if unsaved := read_summary(copy).get("unsaved"):  # format 1 does not say what it started from
            settings = unsaved["settings"] and Settings.model_validate(unsaved["settings"])
            marked_pixels = on_hi_grid(read_marks(copy, unsaved["marks"], _BASE), case.no_marks.scale)
            saved = LastSaved(
                unsaved["version"],
                marked_pixels,
                settings,
                frozenset(unsaved["rescans"]),
                unsaved["model"],
                unsaved.get("stain", ""),
            )
            case = replace(case, wants_next_round=unsaved["wants_next_round"], last_saved=saved)
    return case


def with_saved_work(case: Case, folder: Path, progress: Progress) -> Case:
    """With what the folder holds now."""
    found = read_whole(folder, SUMMARY, lambda: work.read_work(folder, case.analysis.model, case.delivered))
    if not is_of_the_same_scan(case, found):
        raise FinegrainError("It now holds another scan.")
    return joined(case, found, progress)
