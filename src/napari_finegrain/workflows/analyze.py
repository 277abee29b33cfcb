"""From a stack and a model to an analysis, and to a case."""

from collections.abc import Callable
from dataclasses import replace

from ..analysis import Analysis, run_analysis
from ..arrays import Array
from ..errors import FinegrainError
from ..fusion.registration import is_other_tissue
from ..model import Model
from ..networks.runtime import choose_runtime
from ..progress import Progress, part, silent
from ..review import Case, Review, Reviewer
from ..settings import Settings
from ..stack import Stack
from ..survey import aligned, load_survey


def analyze(
    model: Model,
    stack: Stack,
    *,
    device: str = "auto",
    precision: str = "auto",
    tissue: Array | None = None,
    drue: bool = True,
    tile: int | None = None,
    progress: Progress = silent,
    on_start: Callable[[Analysis], None] | None = None,
) -> Analysis:
    """Classes, EU, AU, DRUE and the alarm, on the LI grid.

    `tissue` replaces the model's tissue mask. `drue=False` skips DRUE and the alarm. The result does not
    depend on `tile`, the side of the windows in which it is computed.
    """
    runtime = choose_runtime(device, precision)
    survey = load_survey(stack, model.modes, model.card.sampling, part(progress, 0, 0.05))
    own = part(progress, 0.05, 1)
    return run_analysis(
        model, survey, runtime, tissue=tissue, drue=drue, tile=tile, progress=own, on_start=on_start
    )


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
