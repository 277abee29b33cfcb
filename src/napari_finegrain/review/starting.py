"""From an analysis to a case."""

from dataclasses import replace

from ..analysis.maps import Analysis, run_analysis
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..planning.settings import Settings
from ..rescan.registration import is_other_tissue
from ..scan.stack import Stack
from ..scan.survey import aligned
from .reviewer import Case, Review, Reviewer


def plan(
    analysis: Analysis,
    settings: Settings | None = None,
    *,
    hi: Stack | None = None,
    progress: Progress = silent,
) -> Review:
    """The categories, plan and forecast. With `hi`, the plan's re-scans are simulated from it and fused."""
    case = replace(new_case(analysis), settings=settings or Settings())
    return Reviewer().review(with_hi(case, hi), progress)


def new_case(analysis: Analysis, name: str | None = None) -> Case:
    stack = analysis.survey.stack
    return Case(name or stack_title(stack), analysis, source=stack.path)


def stack_title(stack: Stack) -> str:
    return stack.path.stem.removesuffix(".ome") if stack.path else stack.name


def with_hi(case: Case, hi: Stack | None) -> Case:
    """Simulate the case's re-scans from a whole HI stack, which must cover the survey and be of its
    tissue."""
    if hi is not None:
        survey = case.analysis.survey
        aligned(hi, survey.stack, survey.grid, case.analysis.model.hi)
        if is_other_tissue(case.analysis, hi, lambda: Reviewer().plan(case).plan.modes > 0):
            raise FinegrainError(
                f"{hi.name} does not show the same tissue as {survey.stack.name}. "
                "Choose that core's full scan."
            )
    return replace(case, hi=hi)


def with_tissue(case: Case, tissue: Array | None, progress: Progress = silent) -> Case:
    """Analyse again under another tissue mask; None is the model's own."""
    old = case.analysis
    analysis = run_analysis(old.model, old.survey, old.runtime, tissue=tissue, progress=progress)
    return replace(case, analysis=analysis, edits=replace(case.edits, tissue=tissue), saved_fused=None)
