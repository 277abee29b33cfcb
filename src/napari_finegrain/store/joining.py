"""A case joined with the work in its folder, which another window or a command may have changed."""

from dataclasses import replace

import numpy as np

from ..analysis.inputs import find_tissue
from ..analysis.maps import run_analysis
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..model.file import model_digest
from ..planning.settings import Settings
from ..rescan.patches import Delivered
from ..rescan.receive import receive_again
from ..rescan.rounds import Round, with_regions
from ..review.case import Case, LastSaved
from ..review.changing import carried_over, marks_under, with_stain_of, with_tissue
from ..review.marks import Marks
from ..review.merging import merged
from ..scan.survey import Grid, is_same_scan
from .attachment_files import with_image
from .opening import model_and_survey
from .work import SavedWork


def is_of_the_same_scan(case: Case, work: SavedWork) -> bool:
    survey = case.analysis.survey
    return work.summary["input"]["digest"] == survey.digest or is_same_scan(survey.stack, work.survey)


def joined(case: Case, work: SavedWork, progress: Progress = silent) -> Case:
    """With every mark, round and re-scan of both."""
    if case.last_saved.version not in work.history:
        # The folder never held what this window started from, so it has erased nothing of it.
        case = replace(case, last_saved=LastSaved())
    case = _under_the_newer_model(case, work, progress)
    analysis = case.analysis
    base = case.last_saved
    theirs = _their_marks(case, work)
    marks = merged(base.marks, case.marks, theirs, lambda: find_tissue(analysis.model, analysis.survey))
    if not _same_mask(marks, case.marks):
        case = with_tissue(case, marks.tissue, progress)
    rounds = _all_rounds(case.rounds, work.rounds)
    return replace(
        _with_attachments(case, work),
        settings=_settings(case, base, work),
        marks=marks,
        rounds=rounds,
        delivered=_all_rescans(case, rounds, work, progress),
        last_saved=work.as_last_saved(theirs),
    )


def _with_attachments(case: Case, work: SavedWork) -> Case:
    """The folder's stain, unless this window changed its own. A fit by hand outlasts an automatic one."""
    mine = case.stain
    theirs = work.stain
    untouched = case.stain_version == case.last_saved.stain
    is_new_there = theirs is not None and theirs.version not in (case.stain_version, case.last_saved.stain)
    outranked = theirs and theirs.alignment.is_by_hand and not (mine and mine.alignment.is_by_hand)
    takes_stain = is_new_there and (untouched or outranked)
    if not takes_stain and (case.annotation or not work.annotation):
        return case
    case = replace(case, annotation=case.annotation or work.annotation)
    return with_stain_of(case, with_image(theirs) if takes_stain else mine)


def _under_the_newer_model(case: Case, work: SavedWork, progress: Progress) -> Case:
    """A window that has chosen no model and no plan takes the model that the folder has got meanwhile."""
    chose_nothing = case.last_saved.model == model_digest(case.analysis.model) and case.plan_is_frozen
    if _same_model(case, work) or not chose_nothing:
        return case
    model, survey = model_and_survey(work)
    try:
        carried = carried_over(case, run_analysis(model, survey, case.analysis.runtime, progress=progress))
    except FinegrainError:  # this window's marks do not fit it
        return case
    settings = work.settings.changed(landmarks=case.settings.landmarks)
    return replace(carried, settings=settings)


def _their_marks(case: Case, work: SavedWork) -> Marks:
    shape = next((marked_pixels.shape for marked_pixels in work.marks.maps.values()), (0, 0))
    grid = Grid(shape, tuple(work.summary["input"]["pixel_um"]))
    return marks_under(case.analysis, work.marks, work.classes, grid)


def _same_mask(a: Marks, b: Marks) -> bool:
    if a.tissue is None or b.tissue is None:
        return a.tissue is b.tissue
    return np.array_equal(a.tissue, b.tissue)


def _same_model(case: Case, work: SavedWork) -> bool:
    return bool(work.summary["model"]["digest"] == model_digest(case.analysis.model))


def _settings(case: Case, base: LastSaved, work: SavedWork) -> Settings:
    """A window that has changed none leaves the folder's alone."""
    if base.settings is None:
        return case.settings.changed(landmarks=case.settings.landmarks or work.settings.landmarks)
    changes = base.settings.changes_in(case.settings)
    landmarks = changes.pop("landmarks", work.settings.landmarks)
    keeps_own = changes or case.wants_next_round or not _same_model(case, work)
    return (case.settings if keeps_own else work.settings).changed(landmarks=landmarks)


def _all_rounds(mine: tuple[Round, ...], theirs: tuple[Round, ...]) -> tuple[Round, ...]:
    by_number = {each.number: each for each in with_regions(theirs)}
    for own in with_regions(mine):
        other = by_number.setdefault(own.number, own)
        if other.tag != own.tag:
            raise FinegrainError(f"It holds another round {own.number} for this core.")
        by_number[own.number] = replace(own, landmarks=own.landmarks or other.landmarks)
    rounds = [by_number[number] for number in sorted(by_number)]
    # The folder knows best whether the latest plan was an empty one.
    latest = theirs[-1:] or mine[-1:]
    return (*rounds, *(each for each in latest if each.number > max(by_number, default=0)))


def _all_rescans(case: Case, rounds: tuple[Round, ...], work: SavedWork, progress: Progress) -> Delivered:
    mine = case.delivered
    theirs = work.delivered
    if theirs.digests <= mine.digests:
        return mine
    if mine.digests <= theirs.digests and _same_model(case, work):
        return theirs
    return receive_again(case.analysis, rounds, [*theirs.patches, *mine.patches], progress)
