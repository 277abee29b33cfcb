"""Starting a case, and the slow changes to one: its HI stack, its tissue mask, its re-scans, its model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..analysis.maps import Analysis, run_analysis
from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.modes import same_size
from ..core.progress import Progress, silent
from ..io.cores_table import Core
from ..io.images.metadata import oriented
from ..networks.runtime import computing_on
from ..planning.settings import Settings
from ..rescan.receive import receive, receive_again
from ..rescan.registration import is_other_tissue
from ..rescan.rounds import with_regions
from ..scan.stack import Stack
from ..scan.survey import Grid, aligned
from .attaching import with_annotation_read, with_stain
from .attachments import PlacedStain
from .case import Case, LastSaved
from .marks import Marks
from .merging import on_hi_grid, with_class_values
from .reviewer import Review, Reviewer


def plan(
    analysis: Analysis,
    settings: Settings | None = None,
    *,
    hi: Stack | None = None,
    stain: str | Path | None = None,
    progress: Progress = silent,
) -> Review:
    """Sort a survey's doubt into categories, and plan its re-scans.

    Parameters
    ----------
    analysis : Analysis
        From `analyze`.
    settings : Settings, optional
    hi : Stack, optional
        A whole HI scan of the same tissue, from which the plan's re-scans are simulated and fused.
    stain : path, optional
        A stained section. It is aligned, and the saved review then has its results in the stain's pixels too.
    progress : callable
        Called with the share done, from 0 to 1, and the stage's name.

    Returns
    -------
    Review
        `sorting.categories` (the survey's) and `current.categories` (after fusion) are (row, col) on the LI
        grid: 1 C, 2 UAR, 3 UAI, 4 UE. `plan.cost` is in surveys, the survey included, and
        `forecast.accuracy_gain` a share of the tissue. With `hi`, `fused.classes` is on the HI grid.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> analysis = fg.analyze(fg.load_model(sample.MODEL), fg.read_stack(sample.LI))
    >>> review = fg.plan(analysis, fg.Settings(budget="1%"), hi=fg.read_stack(sample.HI))
    >>> review.plan.cost <= 3.5, review.fused.classes.shape
    (True, (640, 640))
    """
    with computing_on(analysis.runtime.device):
        case = replace(new_case(analysis), settings=settings or Settings())
        case = with_hi(case, hi)
        if stain is not None:
            case = with_stain(case, Core(case.name, stain=Path(stain)))
        return Reviewer().review(case, progress)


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
    return with_annotation_read(replace(case, hi=hi))


def with_tissue(case: Case, tissue: Array | None, progress: Progress = silent) -> Case:
    """Analyse again under another tissue mask; None is the model's own."""
    old = case.analysis
    analysis = run_analysis(old.model, old.survey, old.runtime, tissue=tissue, progress=progress)
    return replace(case, analysis=analysis, marks=replace(case.marks, tissue=tissue), saved_fused=None)


def with_rescans(case: Case, stacks: Sequence[Stack], progress: Progress = silent) -> Case:
    """The plan goes back to the last round: what was drafted before these arrived is out of date.
    Once all of a round has come, the budget's next round is drafted, if it has one.

    Landmarks given since a round was handed out hold for it too, unless it is over and done with.
    """
    finished = {patch.round for patch in case.delivered.patches}
    finished -= {each.number for each in with_regions(case.rounds)[-1:]}
    landmarks = case.settings.landmarks
    rounds = case.rounds
    if landmarks:
        rounds = tuple(
            each if each.number in finished else replace(each, landmarks=landmarks) for each in rounds
        )
    if case.settings.instrument:
        stacks = [oriented(stack, case.settings.instrument.rescan_orientation) for stack in stacks]
    delivered = receive(case.analysis, rounds, case.delivered, stacks, progress)
    case = replace(case, rounds=rounds, delivered=delivered, wants_next_round=False)
    awaited = {name for each in with_regions(rounds)[-1:] for name in each.identifiers()}
    is_complete = awaited <= {patch.region for patch in delivered.patches}
    return case.for_next_round() if is_complete and case.rounds_done else case


def carried_over(case: Case, analysis: Analysis, progress: Progress = silent) -> Case:
    """The same survey under another model, with all its marks, rounds and re-scans."""
    model = case.analysis.model
    grid = case.analysis.survey.grid
    marks = marks_under(analysis, case.marks, model.classes, grid)
    try:
        saved = replace(
            case.last_saved, marks=marks_under(analysis, case.last_saved.marks, model.classes, grid)
        )
    except FinegrainError:
        saved = LastSaved()
    if marks.tissue is not None:
        analysis = run_analysis(analysis.model, analysis.survey, analysis.runtime, tissue=marks.tissue)
    delivered = receive_again(analysis, case.rounds, case.delivered.patches, progress)
    case = replace(
        case, analysis=analysis, marks=marks, delivered=delivered, last_saved=saved, saved_fused=None
    )
    return with_stain_of(case, case.stain)


def with_stain_of(case: Case, stain: PlacedStain | None) -> Case:
    """One that was placed on this survey under any model."""
    grid = case.analysis.survey.grid
    if stain is not None:
        stain = replace(stain, alignment=stain.alignment.on(grid.shape, grid.pixel_um))
    return with_annotation_read(replace(case, stain=stain))


def marks_under(analysis: Analysis, marks: Marks, classes: Sequence[TissueClass], grid: Grid) -> Marks:
    """Marks that were made with these classes and on this grid."""
    own = analysis.survey.grid
    if marks.maps and (
        grid.shape != own.shape or not all(map(same_size, grid.pixel_um, own.pixel_um, strict=True))
    ):
        raise FinegrainError(
            f"The pathologist's marks are on {grid.pixel_um[0]:.3g} µm pixels, and this model's survey has "
            f"{own.pixel_um[0]:.3g} µm."
        )
    return on_hi_grid(with_class_values(marks, classes, analysis.model.classes), analysis.model.hi.scale)
