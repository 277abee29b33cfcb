"""Saving a review. The dock, the command line, batches and Python all come here."""

import shutil
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from ..core.errors import FinegrainError
from ..core.progress import Progress, part, silent
from ..io.atomic import check_writable, refuse_to_replace
from ..io.atomic_folder import atomic_folder
from ..model.file import model_digest
from ..networks.runtime import computing_on
from ..report.summary import summarise_review
from ..rescan.rounds import numbered_after, with_regions, with_round
from ..review.case import Case, LastSaved
from ..review.reviewer import Review, Reviewer
from . import exports, work
from .batch_tables import update_batch_of
from .folder import read_summary, write_json
from .joining import is_of_the_same_scan, joined
from .names import MODEL, REPLACED, SUMMARY, SURVEY, is_review

_OURS = (*exports.FILES, *work.FILES, SURVEY)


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
    elif new_analysis and read_summary(folder)["edited"]:
        raise _worked_on(folder)


def save(
    review: Review,
    folder: Path,
    reviewer: Reviewer,
    *,
    new_analysis: bool = False,
    by_hand: bool = False,
    geojson: bool = False,
    job: str | None = None,
    updates_tables: bool = True,
    progress: Progress = silent,
) -> Saved:
    """Hand out the review's plan, join the case with whatever the folder holds, and write it whole.

    A `new_analysis` never replaces a person's work, and a save `by_hand` counts as such work. A batch gives
    its `job`, and then writes its tables itself.
    """
    case = review.case
    refuse_to_replace(
        [folder, *(folder / name for name in _OURS)],
        [case.source, *(each.path for each in (case.hi, case.stain) if each)],
    )
    check_writable(folder, folder=True)
    obsolete = list(_OURS)
    with atomic_folder(folder, obsolete, parents=job is None) as draft:
        check_destination(folder, new_analysis=new_analysis)
        found = _work_in(folder, case)
        notes = []
        if found and not is_of_the_same_scan(case, found):
            notes += _set_aside(found, folder, draft)
            obsolete += map(exports.plan_name, found.rounds)
            found = None
        if found:
            case = _joined(case, found, folder, part(progress, 0, 0.1))
            notes += _what_was_joined(review.case, case, found)
        case = _handing_out(review, case)
        if found and with_regions(found.rounds) and case.rounds[-1].number > found.summary["round"]:
            notes.append(f"The plan is round {case.rounds[-1].number}. Earlier rounds stay valid.")
        history = found.history if found else ()
        if history[-1:] != (case.marks.digest,):
            history += (case.marks.digest,)
        digest = model_digest(case.analysis.model)
        last_saved = LastSaved(
            history[-1], case.marks, case.settings, case.delivered.digests, digest, case.stain_version
        )
        case = replace(case, last_saved=last_saved)
        review = _reviewed(case, review, reviewer, part(progress, 0.1, 0.4))

        summary = summarise_review(review) | work.write_work(draft, folder, case, history)
        edited = by_hand or case.marks.any or bool(case.delivered.patches)
        summary |= {"edited": edited or bool(found and found.summary["edited"]), "job": job}
        exports.write_exports(
            draft, folder, review, summary, geojson=geojson, progress=part(progress, 0.4, 1)
        )
        work.write_survey(draft, case)
        write_json(draft / SUMMARY, summary)
    if job is None and updates_tables:
        notes += _update_tables(folder)
    return Saved(review, tuple(notes))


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


def _work_in(folder: Path, case: Case) -> work.SavedWork | None:
    if is_review(folder):
        return work.read_work(folder, case.analysis.model, case.delivered)
    if (folder / MODEL).is_file() and not work.holds_model(folder, case.analysis.model):
        raise FinegrainError(f"{folder} holds another {MODEL}. Choose another folder.")
    return None


def _set_aside(found: work.SavedWork, folder: Path, draft: Path) -> list[str]:
    """The review of another scan is about to be replaced, and its plan may be at the instrument."""
    if found.summary["edited"]:
        raise _worked_on(folder)
    if not with_regions(found.rounds):
        return []
    places = (Path(REPLACED, str(number)) for number in count(1))
    place = next(each for each in places if not (folder / each).exists())
    (draft / place).mkdir(parents=True)
    for pattern in (*_OURS, *map(exports.plan_name, found.rounds), MODEL):
        for path in folder.glob(pattern):
            shutil.copy2(path, draft / place)
    return [f"The folder held a plan for another scan. That review is now {folder / place}."]


def _joined(case: Case, found: work.SavedWork, folder: Path, progress: Progress) -> Case:
    try:
        return joined(case, found, progress)
    except FinegrainError as error:
        raise FinegrainError(
            f"{folder} holds work that does not fit this review. {error} Save elsewhere."
        ) from error


def _what_was_joined(before: Case, after: Case, found: work.SavedWork) -> list[str]:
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
    if found.settings.landmarks not in ((), seen, after.settings.landmarks):
        listed = "; ".join(f"{x:g},{y:g},{at_x:g},{at_y:g}" for y, x, at_y, at_x in found.settings.landmarks)
        notes.append(f"These landmarks took the place of others from elsewhere, which were {listed}.")
    return notes


def _handing_out(review: Review, case: Case) -> Case:
    """A plan that was drafted becomes the last round, just as it was shown. Nothing is planned here."""
    landmarks = case.settings.landmarks
    if review.case.plan_is_frozen:
        last = case.rounds[-1]
    else:
        last = numbered_after(case.rounds, review.round)
        landmarks = landmarks or last.landmarks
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
        update_batch_of(folder)
    except FinegrainError as error:
        return [f"The review is saved, but the batch's tables are out of date until the next save. {error}"]
    return []


def _worked_on(folder: Path) -> WorkedOnError:
    return WorkedOnError(
        f"{folder} holds a review that a person has worked on. Open it, or choose another folder."
    )
