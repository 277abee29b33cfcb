"""Starting a case, and the slow changes to one: its HI stack, its tissue mask, its re-scans, its model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..analysis.inputs import find_tissue
from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.cores_table import Core
from ..io.images.metadata import oriented
from ..io.stains import read_stain
from ..networks.runtime import computing_on
from ..planning.settings import Settings
from ..rescan.receive import receive, receive_again
from ..rescan.registration import is_other_tissue
from ..rescan.rounds import with_regions
from ..scan.stack import Stack
from ..scan.survey import aligned
from .attaching import with_annotation_read, with_stain
from .attachments import PlacedStain
from .case import Case
from .describing import model_facts, scan_facts
from .kept import name_analysis
from .marks import Marks
from .record import Baseline, CoreRecord, marks_under, merge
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
    if analysis.verdict.pieces:  # One that was run with no alarm is not worth keeping.
        name_analysis(analysis, None)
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
    analysis = case.kept.analysis(old.model, old.survey, old.runtime, tissue, progress)
    return replace(case, analysis=analysis, marks=replace(case.marks, tissue=tissue), saved_fused=None)


def with_rescans(case: Case, stacks: Sequence[Stack], progress: Progress = silent) -> Case:
    """The plan goes back to the last round: what was drafted before these arrived is out of date.
    Once all of a round has come, the budget's next round is drafted, if it has one.

    Landmarks given since a round was handed out hold for it too, unless it is over and done with.
    """
    finished = {patch.round for patch in case.delivered.patches}
    finished -= {handed_out.number for handed_out in with_regions(case.rounds)[-1:]}
    landmarks = case.settings.landmarks
    rounds = case.rounds
    if landmarks:
        rounds = tuple(
            handed_out if handed_out.number in finished else replace(handed_out, landmarks=landmarks)
            for handed_out in rounds
        )
    if case.settings.instrument:
        stacks = [oriented(stack, case.settings.instrument.rescan_orientation) for stack in stacks]
    delivered = receive(case.analysis, rounds, case.delivered, stacks, progress)
    case = replace(case, rounds=rounds, delivered=delivered, wants_next_round=False)
    awaited = {name for handed_out in with_regions(rounds)[-1:] for name in handed_out.identifiers()}
    is_complete = awaited <= {patch.region for patch in delivered.patches}
    return case.for_next_round() if is_complete and case.rounds_done else case


def carried_over(case: Case, analysis: Analysis, progress: Progress = silent) -> Case:
    """Return the same survey under another model, with all its marks, rounds and re-scans."""
    record = case.record
    marks = marks_for(analysis, case.marks, record)
    try:
        baseline = replace(case.last_saved, marks=marks_for(analysis, case.last_saved.marks, record))
    except FinegrainError:
        baseline = Baseline()
    if marks.tissue is not None:
        analysis = case.kept.analysis(analysis.model, analysis.survey, analysis.runtime, marks.tissue, silent)
    delivered = receive_again(analysis, case.rounds, case.delivered.patches, progress)
    case = replace(
        case, analysis=analysis, marks=marks, delivered=delivered, last_saved=baseline, saved_fused=None
    )
    return with_stain_of(case, case.stain)


def marks_for(analysis: Analysis, marks: Marks, made_in: CoreRecord) -> Marks:
    """Return marks from a record as this analysis' model and grid hold them."""
    model = analysis.model
    scan = scan_facts(model, analysis.survey, analysis.runtime, None)
    return marks_under(marks, made_in, model_facts(model, analysis.survey), scan, model.hi.scale)


def merged_into(
    case: Case, base: Baseline, mine: CoreRecord, theirs: CoreRecord, progress: Progress, *, has_draft: bool
) -> Case:
    """Return the case with the merged record, and derive again whatever that changes.

    The case must already be under the model that the merge will choose.
    """
    analysis = case.analysis
    record = merge(
        base,
        mine,
        theirs,
        hi_scale=analysis.model.hi.scale,
        model_tissue=lambda: find_tissue(analysis.model, analysis.survey),
        has_draft=has_draft,
    )
    if Marks(tissue=record.marks.tissue).digest != Marks(tissue=case.marks.tissue).digest:
        case = with_tissue(case, record.marks.tissue, progress)
    delivered = record.delivered
    if not delivered.is_checked:
        delivered = receive_again(case.analysis, record.rounds, delivered.patches, progress)
    is_same_stain = record.stain_version == case.stain_version
    is_same_annotation = record.annotation_version == case.record.annotation_version
    case = replace(
        case,
        name=record.name,
        patient=record.patient,
        order=record.order,
        settings=record.settings,
        marks=record.marks,
        rounds=record.rounds,
        delivered=delivered,
    )
    if is_same_stain and is_same_annotation:
        return case
    stain = case.stain if is_same_stain else with_image(record.stain)
    return with_stain_of(replace(case, annotation=record.annotation), stain)


def with_image(stain: PlacedStain | None, progress: Progress = silent) -> PlacedStain | None:
    """Open the stain's file. If it has gone, the review opens without it, and says so."""
    if stain is None or stain.image is not None:
        return stain
    with suppress(FinegrainError):
        image = read_stain(stain.path, stain.pixel_um)
        if image.shape == stain.alignment.stain_shape:
            return replace(stain, image=image.with_overview(progress))
    return stain


def with_stain_of(case: Case, stain: PlacedStain | None) -> Case:
    """One that was placed on this survey under any model."""
    grid = case.analysis.survey.grid
    if stain is not None:
        stain = replace(stain, alignment=stain.alignment.on(grid.shape, grid.pixel_um))
    return with_annotation_read(replace(case, stain=stain))
