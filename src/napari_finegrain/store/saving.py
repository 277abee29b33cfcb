"""Saving a review. The dock, the command line, studies and Python all come here."""

import shutil
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..io.atomic import check_writable, refuse_to_replace
from ..io.atomic_folder import atomic_folder, version_of
from ..networks.runtime import computing_on
from ..report.summarising import summarise_review
from ..report.views import Pictures
from ..rescan.rounds import numbered_after, with_regions, with_round
from ..review.case import Case
from ..review.kept import KeptResults
from ..review.reviewer import Review, Reviewer
from . import exports, record_files
from .inputs import holds_model, write_case
from .joining import is_of_the_same_scan, joined
from .names import MODEL, REPLACED, SURVEY, is_review, is_study, record_file
from .opening import SavedWork, read_work
from .record_files import read_stored_record, write_record_and_summary
from .study_tables import update_study_of

_REWRITTEN = (*exports.FILES, *record_files.FILES)
_OURS = (*_REWRITTEN, SURVEY)


class _Overtaken(Exception):
    """Another save changed the folder while this one was being worked out."""


class WorkedOnError(FinegrainError):
    """The folder holds a person's work, which no new analysis may replace."""


@dataclass(frozen=True, eq=False)
class Saved:
    review: Review  # as the folder now holds it
    notes: tuple[str, ...]  # what the user should know of this save


def check_destination(folder: Path, *, new_analysis: bool) -> None:
    """What can be refused before any long work."""
    check_writable(folder, folder=True)
    if not is_review(folder):
        if foreign := [path.name for pattern in _OURS for path in folder.glob(pattern)]:
            raise FinegrainError(
                f"{folder} has a {foreign[0]} but is no review folder. Choose another folder."
            )
    elif new_analysis and read_stored_record(folder).edited:
        raise _worked_on(folder)


def save(
    review: Review,
    folder: Path,
    reviewer: Reviewer,
    *,
    new_analysis: bool = False,
    by_hand: bool = False,
    by_study: bool = False,
    geojson: bool = False,
    progress: Progress = silent,
) -> Saved:
    """Hand out the review's plan, join the case with whatever the folder holds, and write it whole.

    A `new_analysis` never replaces a person's work, and a save `by_hand` counts as such work. A study writes
    its own tables. All is worked out before the folder is locked, and again if another save came between.
    """
    case = review.case
    inputs = [case.source, case.hi.path if case.hi else None, case.stain.path if case.stain else None]
    refuse_to_replace([folder, *(folder / name for name in _OURS)], inputs)
    while True:
        check_destination(folder, new_analysis=new_analysis)
        version = version_of(folder, record_file)
        change = _change_to(folder, review, reviewer, part(progress, 0, 0.4))
        try:
            notes = _write(change, folder, version, by_hand, by_study, geojson, part(progress, 0.4, 0.9))
        except _Overtaken:
            continue
        break
    change.review.case.kept.keep([*change.review.slow_results, change.pictures.drawn])
    if not by_study:
        notes += _update_tables(folder)
    return Saved(change.review, tuple(notes))


@dataclass(frozen=True, eq=False)
class _Change:
    review: Review  # as the folder is to hold it
    pictures: Pictures
    history: tuple[str, ...]
    joined: SavedWork | None  # what the folder held of the same scan
    replaced: SavedWork | None  # what it held of another
    notes: tuple[str, ...]


def _change_to(folder: Path, review: Review, reviewer: Reviewer, progress: Progress) -> _Change:
    case = review.case
    work = _work_in(folder, case)
    replaced = None
    if work and not is_of_the_same_scan(case, work):
        _check_may_be_replaced(work)
        replaced, work = work, None
    notes = []
    if work:
        case = _joined(case, work, part(progress, 0, 0.25))
        notes += _what_was_joined(review.case, case, work)
    case = _handing_out(review, case)
    earlier = with_regions(work.record.rounds) if work else []
    if earlier and case.rounds[-1].number > earlier[-1].number and len(case.rounds[-1].regions):
        notes.append(f"The plan is round {case.rounds[-1].sheet_number}. Earlier plans stay valid.")
    history = work.history if work else ()
    if history[-1:] != (case.marks.digest,):
        history += (case.marks.digest,)
    case = replace(case, last_saved=case.record.as_baseline(), kept=KeptResults(folder))
    review = _reviewed(case, review, reviewer, part(progress, 0.25, 1))
    return _Change(review, Pictures(review.case), history, work, replaced, tuple(notes))


def _write(
    change: _Change,
    folder: Path,
    version: object,
    by_hand: bool,
    by_study: bool,
    geojson: bool,
    progress: Progress,
) -> list[str]:
    review = change.review
    case = review.case
    summary = summarise_review(review)
    before = change.joined.stored if change.joined else None
    notes = list(change.notes)
    obsolete = list(_REWRITTEN)
    with atomic_folder(folder, obsolete, parents=not by_study) as draft:
        if version_of(folder, record_file) != version:
            raise _Overtaken
        if change.replaced:
            notes += _set_aside(change.replaced, draft)
            obsolete += map(exports.plan_name, change.replaced.record.rounds)
        stored = write_case(draft, folder, case, before, change.history)
        shown = exports.write_maps(draft, folder, review, before.exported if before else {}, progress)
        obsolete[:] = [pattern for pattern in obsolete if pattern not in shown]
        exports.write_exports(
            draft, folder, review, summary, change.pictures, geojson=geojson, progress=progress
        )
        edited = by_hand or case.marks.any or bool(case.delivered.patches) or bool(before and before.edited)
        write_record_and_summary(
            draft, stored.model_copy(update={"edited": edited, "exported": shown}), summary
        )
    return notes


def save_review(
    review: Review, folder: str | Path, *, geojson: bool = False, progress: Progress = silent
) -> Review:
    """Write a review folder, whole or not at all, and hand out the plan as a round.

    Marks, rounds and re-scans that the folder already holds for this survey are kept.

    Parameters
    ----------
    review : Review
        From `plan`.
    geojson : bool
        Also write the classes and categories as outlines for QuPath, in the pixels of the survey's file.
    progress : callable
        Called with the share done, from 0 to 1, and the stage's name.

    Returns
    -------
    Review
        As the folder now holds it.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> analysis = fg.analyze(fg.load_model(sample.MODEL), fg.read_stack(sample.LI))
    >>> fg.save_review(fg.plan(analysis), "review").round.number
    1
    """
    with computing_on(review.case.analysis.runtime.device):
        saved = save(review, Path(folder), Reviewer(), geojson=geojson, progress=progress)
        return saved.review


def _work_in(folder: Path, case: Case) -> SavedWork | None:
    if is_review(folder):
        return read_work(folder, case.delivered)
    if (folder / MODEL).is_file() and not holds_model(folder, case.analysis.model):
        raise FinegrainError(f"{folder} holds another {MODEL}. Choose another folder.")
    return None


def _check_may_be_replaced(work: SavedWork) -> None:
    if work.stored.order and is_study(work.folder.absolute().parent):
        raise FinegrainError(
            f"{work.folder} now holds another scan, which its study gave to the core {work.stored.core}. "
            "Choose another folder."
        )
    if work.stored.edited:
        raise _worked_on(work.folder)


def _set_aside(work: SavedWork, draft: Path) -> list[str]:
    """Keep the review of another scan, since its plan may be at the instrument."""
    folder = work.folder
    if not with_regions(work.record.rounds):
        return []
    places = (Path(REPLACED, str(number)) for number in count(1))
    place = next(place for place in places if not (folder / place).exists())
    (draft / place).mkdir(parents=True)
    for pattern in (*_OURS, *map(exports.plan_name, work.record.rounds), MODEL):
        for path in folder.glob(pattern):
            shutil.copy2(path, draft / place)
    return [f"The folder held a plan for another scan. That review is now {folder / place}."]


def _joined(case: Case, work: SavedWork, progress: Progress) -> Case:
    try:
        return joined(case, work, progress)
    except FinegrainError as error:
        raise FinegrainError(
            f"{work.folder} holds work that does not fit this review. {error} Save elsewhere."
        ) from error


def _what_was_joined(before: Case, after: Case, work: SavedWork) -> list[str]:
    taken = {
        "marks": after.marks.digest != before.marks.digest,
        "re-scans": after.delivered.digests != before.delivered.digests,
        "landmarks": after.settings.landmarks != before.settings.landmarks,
        "a stain's alignment": after.stain_version != before.stain_version,
        "another model": after.analysis.model is not before.analysis.model,
    }
    notes = []
    if kinds := [kind for kind, differs in taken.items() if differs]:
        notes.append(f"The folder had {' and '.join(kinds)} from elsewhere, which this review now has too.")
    seen = before.last_saved.settings.landmarks if before.last_saved.settings else ()
    if work.record.settings.landmarks not in ((), seen, after.settings.landmarks):
        listed = "; ".join(
            f"{x:g},{y:g},{at_x:g},{at_y:g}" for y, x, at_y, at_x in work.record.settings.landmarks
        )
        notes.append(f"These landmarks took the place of others from elsewhere, which were {listed}.")
    return notes


def _handing_out(review: Review, case: Case) -> Case:
    """A plan that was drafted becomes the last round, just as it was shown. Nothing is planned here."""
    landmarks = case.settings.landmarks
    if review.case.plan_is_frozen:
        last = case.rounds[-1]
    else:
        last = numbered_after(case.rounds, review.round, review.case.study_number)
        landmarks = (
            landmarks if case.order and case.order.landmarks is not None else landmarks or last.landmarks
        )
    rounds = with_round(case.rounds, replace(last, landmarks=landmarks))
    return replace(
        case, rounds=rounds, settings=case.settings.changed(landmarks=landmarks), wants_next_round=False
    )


def _reviewed(case: Case, shown: Review, reviewer: Reviewer, progress: Progress) -> Review:
    """Worked out again only if the folder brought anything that changes it."""
    old = shown.case
    last = case.rounds[-1]
    inputs = (old.analysis, old.settings, old.marks, old.delivered)
    if inputs == (case.analysis, case.settings, case.marks, case.delivered) and last.asks_the_same(
        shown.round
    ):
        return reviewer.simulate(replace(shown, case=case, round=last), progress)
    return reviewer.review(case, progress)


def _update_tables(folder: Path) -> list[str]:
    try:
        update_study_of(folder)
    except FinegrainError as error:
        return [
            f"The review is saved, but the study's tables are out of date until it is next opened. {error}"
        ]
    return []


def _worked_on(folder: Path) -> WorkedOnError:
    return WorkedOnError(
        f"{folder} holds a review that a person has worked on. Open it, or choose another folder."
    )
