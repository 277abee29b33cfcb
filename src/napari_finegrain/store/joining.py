"""A case joined with the work in its folder, which another window or a command may have changed."""

from dataclasses import replace

from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..review.case import Case
from ..review.changing import carried_over, marks_for, merged_into
from ..review.kept import KeptResults
from ..review.record import Baseline
from ..scan.survey import is_same_scan
from .opening import SavedWork


def is_of_the_same_scan(case: Case, work: SavedWork) -> bool:
    survey = case.analysis.survey
    return work.record.scan.digest == survey.digest or is_same_scan(survey.stack, work.survey_stack())


def joined(case: Case, work: SavedWork, progress: Progress = silent) -> Case:
    """Return the case with every mark, round and re-scan of both."""
    if case.last_saved.version not in work.history:
        # The folder never held the marks that this window started from, so it cannot have erased any.
        case = replace(case, last_saved=Baseline())
    mine = case.record
    base = case.last_saved
    has_older_model = mine.model.digest == base.model != work.record.model.digest
    is_ordered_elsewhere = work.record.order not in (None, base.order) and mine.order == base.order
    has_older_scan = is_ordered_elsewhere and mine.scan.digest != work.record.scan.digest
    if has_older_model or has_older_scan:
        try:
            case = _as_in_the_folder(case, work, progress)
        except FinegrainError:  # This window's marks do not fit the folder's model, so its own stays.
            base = replace(base, model="")
        else:
            mine = replace(mine, scan=case.record.scan) if has_older_scan else mine
    case = merged_into(case, base, mine, work.record, progress, has_draft=case.wants_next_round)
    their_marks = marks_for(case.analysis, work.record.marks, work.record)
    return replace(case, last_saved=replace(work.record, marks=their_marks).as_baseline(work.history[-1]))


def _as_in_the_folder(case: Case, work: SavedWork, progress: Progress) -> Case:
    model = work.model(case.analysis.model)
    analysis = KeptResults(work.folder).analysis(
        model, work.survey(model), case.analysis.runtime, None, progress
    )
    return carried_over(case, analysis)
