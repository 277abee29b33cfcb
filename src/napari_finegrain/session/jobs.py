"""What the controller's tasks do. Each imports on the task's own thread, since torch takes seconds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import sample
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..planning.settings import Settings, without_what_was_set_for_a_model
from ..scan.stack import Stack
from . import unsaved

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..model.trained import Model
    from ..review.case import Case
    from ..review.reviewer import Reviewer
    from ..stain.alignment import StainLandmark
    from ..store.saving import Saved
    from .snapshot import ReviewSnapshot


@dataclass(frozen=True, eq=False)
class Opened:
    """A case with its first plan, so that the dock takes up both at once or neither."""

    snapshot: ReviewSnapshot
    reviewer: Reviewer
    notes: tuple[str, ...] = ()
    carried_over: bool = False  # it is the open case, under another model
    folder: Path | None = None
    copy: Path | None = None  # of unsaved work, from which it was opened


def load_model(path: Path) -> Model:
    from ..model import file

    return file.load_model(path)


def read_survey(source: Path | Stack, details: Mapping[str, Any]) -> Stack:
    from ..io.images import read_stack, with_details
    from ..scan.regrid import described

    stack = read_stack(source, **details) if isinstance(source, Path) else with_details(source, **details)
    described(stack)
    return stack


def read_hi(path: Path, details: Mapping[str, Any], case: Case | None) -> Stack:
    from ..review.changing import with_hi

    hi = read_survey(path, details)
    if case:
        with_hi(case, hi)
    return hi


def read_sample() -> tuple[Model, Stack, Stack]:
    return load_model(sample.MODEL), read_survey(sample.LI, {}), read_survey(sample.HI, {})


def analyse(
    model: Model,
    stack: Stack,
    hi: Stack | None,
    settings: Settings,
    open_case: Case | None,
    is_same_stack: bool,
    device: str,
    watch: Callable[[Analysis], None],
    progress: Progress,
) -> Opened:
    from ..analysis.maps import analyze
    from ..io.cores_table import Core
    from ..review.attaching import with_row
    from ..review.changing import carried_over, new_case, with_hi

    case = new_case(analyze(model, stack, device=device, progress=part(progress, 0, 0.6), on_start=watch))
    settings, notes = _settings_for(model, settings, open_case)
    carried = None
    if open_case and is_same_stack:
        try:
            carried = carried_over(open_case, case.analysis, part(progress, 0.6, 0.7))
        except FinegrainError as error:
            notes.append(f"{error} So this is a new review, and the earlier one is kept as it was.")
    if carried is None:
        settings = settings.changed(landmarks=(), uniform=None, accept_flagged=False)
    case = with_hi(replace(carried or case, settings=settings), hi)
    if stack.path == sample.LI and not carried:
        row = Core(case.name, labels=sample.LABELS, stain=sample.STAIN, alignment=sample.ALIGNMENT)
        case = replace(with_row(case, row, None)[0], name="Simulated sample")
    return replace(_planned(case, part(progress, 0.7, 1)), notes=tuple(notes), carried_over=bool(carried))


def open_folder(folder: Path, model: Model | None, device: str, progress: Progress) -> Opened:
    """A review with any unsaved work on it, or a copy of such work with what its review has got since."""
    from ..store.opening import open_review
    from ..store.recovery import open_copy, with_saved_work

    wants_copy = unsaved.is_copy(folder)
    opening = part(progress, 0, 0.6)
    origin = unsaved.origin_of(folder) if wants_copy else folder
    copy = folder if wants_copy else unsaved.copy_for(folder)
    case = None
    notes = []
    if copy:
        case = open_copy(copy, model, opening, device)
        notes = ["This includes your unsaved work. Press Save to keep it in its review."]
        try:
            case = with_saved_work(case, origin, opening) if origin else case
        except FinegrainError as error:
            notes = [f"Your unsaved work no longer fits {origin}. {error} Open it from 'Unsaved work'."]
            if wants_copy:
                origin, notes = None, [f"This work no longer fits {origin}. {error} Save it elsewhere."]
            else:
                case = None
                copy = None
    case = case or open_review(folder, model, device=device, progress=opening)
    return replace(_planned(case, part(progress, 0.6, 1)), notes=tuple(notes), folder=origin, copy=copy)


def with_work_in(folder: Path, case: Case, progress: Progress) -> Case:
    from ..store.recovery import with_saved_work

    return with_saved_work(case, folder, progress)


def with_mask(mask: Array | float | None, case: Case, progress: Progress) -> Case:
    from ..analysis.inputs import find_tissue
    from ..review.changing import with_tissue

    if isinstance(mask, float | int):
        return with_tissue(case, find_tissue(case.analysis.model, case.analysis.survey, mask), progress)
    return with_tissue(case, mask, progress)


def with_rescans(paths: list[Path], details: Mapping[str, Any], case: Case, progress: Progress) -> Case:
    from ..rescan.files import read_rescans
    from ..review import changing

    return changing.with_rescans(case, read_rescans(paths, details), progress)


def with_stain_file(path: Path | None, pixel_um: float | None, case: Case, progress: Progress) -> Case:
    from ..io.cores_table import Core
    from ..review.attaching import with_stain
    from ..review.changing import with_image, with_stain_of

    if path is None:
        return with_stain_of(case, None)
    lost = case.stain if case.stain and case.stain.image is None else None
    reopened = (
        with_image(replace(lost, path=path), progress) if lost and lost.path.name == path.name else None
    )
    if reopened and reopened.image:  # the same file in a new place keeps its alignment
        return with_stain_of(case, reopened)
    return with_stain(case, Core(case.name, stain=path, stain_pixel_um=pixel_um), progress)


def with_stain_fitted(landmarks: Sequence[StainLandmark] | None, case: Case, _: Progress) -> Case:
    from ..review.attaching import with_alignment

    if case.stain is None:
        raise FinegrainError("Open a stain first.")
    alignment = case.stain.alignment
    return with_alignment(
        case, replace(alignment, accepted=True) if landmarks is None else alignment.through(landmarks)
    )


def with_labels_file(path: Path, drawn_on: str, case: Case, _: Progress) -> Case:
    from ..io.cores_table import Core
    from ..review.attaching import with_annotation_read
    from ..review.attachments import Annotation

    row = Core(case.name, labels=path, stain=case.stain.path if case.stain else None, labels_on=drawn_on)
    case = with_annotation_read(replace(case, annotation=Annotation(row, None)))
    if case.annotation and case.annotation.problem:
        raise FinegrainError(case.annotation.problem)
    return case


def save(case: Case, reviewer: Reviewer, folder: Path, geojson: bool, progress: Progress) -> Saved:
    from ..store import saving

    review = reviewer.review(case, part(progress, 0, 0.4))
    return saving.save(
        review, folder, reviewer, by_hand=True, geojson=geojson, progress=part(progress, 0.4, 1)
    )


def with_changes_meanwhile(result: Case, start: Case, now: Case) -> Case:
    """A slow task made `result` from `start`, while the user went on to `now`."""
    from ..review.changing import merged_into

    if now is start:
        return result
    base = start.record.as_baseline()
    case = merged_into(result, base, now.record, result.record, silent, has_draft=False)
    return replace(case, wants_next_round=result.wants_next_round or _asked_meanwhile(start, now))


def _asked_meanwhile(start: Case, now: Case) -> bool:
    if not start.wants_next_round:
        return now.wants_next_round
    again = replace(start, wants_next_round=False).with_settings(now.settings).with_marks(now.marks)
    return again.wants_next_round


def _planned(case: Case, progress: Progress) -> Opened:
    from ..review.reviewer import Reviewer
    from .snapshot import snapshot_of

    reviewer = Reviewer()
    return Opened(snapshot_of(reviewer.plan(case, progress), None), reviewer)


def _settings_for(model: Model, settings: Settings, open_case: Case | None) -> tuple[Settings, list[str]]:
    from ..planning.offers import check_instrument

    if open_case and open_case.analysis.model.card != model.card:
        settings = without_what_was_set_for_a_model(settings)
    try:
        if settings.instrument:
            check_instrument(model, settings.instrument)
    except FinegrainError:
        note = "This model lacks a mode of the instrument profile, so no profile is in use."
        return settings.changed(instrument=None, budget=Settings().budget), [note]
    return settings, []
