"""`finegrain analyze`, `batch`, `plan`, `fuse` and `measure`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from ..core.errors import FinegrainError
from ..core.progress import part
from . import options as o

if TYPE_CHECKING:
    from ..scan.stack import Stack
    from ..scan.stage import Landmark
    from ..study.running import Outcome

Landmarks = Annotated[
    list[str] | None,
    Option(
        metavar="X,Y,STAGE_X,STAGE_Y",
        help="A point of the survey and its stage position today, in µm. Give three or more. "
        "For a study, X,Y is the stage position that it had at the survey.",
    ),
]
Measures = Annotated[
    list[str] | None,
    Option(help="For measures.csv, such as 'tumour = A + B > 30' or 'A / B'. Repeat it for more."),
]
SlideName = Annotated[str | None, Option(help="In a study of several slides, the one that is on the stage.")]
ForQuestion = Annotated[
    bool,
    Option("--for-question", help="Share the budget, and spend it on the patients who are least settled."),
]


def analyze(
    model: o.ModelFile,
    stack: Annotated[Path, Argument(help="The survey (LI).")],
    output: o.OutputFolder,
    hi: Annotated[
        Path | None, Option(help="A whole HI stack: the planned re-scans are simulated from it and fused.")
    ] = None,
    stain: o.StainFile = None,
    stain_pixel_um: o.StainPixelUm = None,
    patient: Annotated[str, Option(help="For the report.")] = "",
    budget: o.BudgetText = None,
    rounds: o.Rounds = None,
    policy: o.PolicyName = None,
    tile_um: o.TileUm = None,
    tau_eu: o.TauEu = None,
    tau_au: o.TauAu = None,
    tau_drue: o.TauDrue = None,
    ue_rule: o.UeRule = None,
    weight: o.Weights = None,
    modes: o.Modes = None,
    uniform: o.Uniform = None,
    instrument: o.InstrumentFile = None,
    reference_band: o.ReferenceBand = None,
    landmark: Landmarks = None,
    accept_flagged: Annotated[
        bool, Option("--accept-flagged", help="Use tissue that raised the alarm: you have found it sound.")
    ] = False,
    seed: o.Seed = 0,
    geojson: o.Geojson = False,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    variable: o.Variable = None,
    hi_pixel_um: o.HiPixelUm = None,
    hi_bands: o.HiBands = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
) -> None:
    """Analyse one survey, plan its re-scans, and write a review folder."""
    settings = o.settings_from({**locals(), "landmarks": _landmarks(landmark)})
    if stack.suffix == ".finegrain":
        raise FinegrainError(f"{stack.name} is a model. Give the model first, then the survey.")
    from ..io.cores_table import Core
    from ..io.full_scan import read_hi
    from ..io.images import read_stack
    from ..io.stains import read_stain

    if stain:
        read_stain(stain, stain_pixel_um)  # refused now, and not after the analysis
    survey = read_stack(stack, **o.file_details(pixel_um, bands, signal, variable))
    whole = read_hi(hi, o.file_details(hi_pixel_um, hi_bands, signal)) if hi else None
    from ..analysis.maps import analyze as run_analysis
    from ..model.file import load_model
    from ..review.attaching import with_stain
    from ..review.changing import new_case, with_hi
    from ..review.reviewer import Reviewer, check_settings
    from ..store.saving import check_destination, save

    trained = load_model(model)
    check_settings(trained, settings)
    check_destination(output, new_analysis=True)
    with o.progress_bar() as progress:
        analysis = run_analysis(
            trained, survey, device=device, precision=precision, progress=part(progress, 0, 0.5)
        )
        case = with_hi(replace(new_case(analysis), settings=settings, patient=patient), whole)
        if stain:
            case = with_stain(case, Core(case.name, stain=stain, stain_pixel_um=stain_pixel_um))
        reviewer = Reviewer()
        review = reviewer.review(case, part(progress, 0.5, 0.8))
        saved = save(
            review, output, reviewer, new_analysis=True, geojson=geojson, progress=part(progress, 0.8, 1)
        )
    _tell(output, [*saved.notes, *([f"The stain: {case.stain.alignment.sentence}"] if case.stain else [])])


def batch(
    model: o.ModelFile,
    cores: o.CoresFile,
    output: o.OutputFolder,
    budget: o.BudgetText = None,
    rounds: o.Rounds = None,
    share_budget: Annotated[
        bool, Option("--share-budget", help="Spend one budget across all the cores.")
    ] = False,
    for_question: ForQuestion = False,
    measure: Measures = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files.")
    ] = None,
    policy: o.PolicyName = None,
    tile_um: o.TileUm = None,
    tau_eu: o.TauEu = None,
    tau_au: o.TauAu = None,
    tau_drue: o.TauDrue = None,
    ue_rule: o.UeRule = None,
    weight: o.Weights = None,
    modes: o.Modes = None,
    uniform: o.Uniform = None,
    instrument: o.InstrumentFile = None,
    reference_band: o.ReferenceBand = None,
    seed: o.Seed = 0,
    geojson: o.Geojson = False,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    variable: o.Variable = None,
    hi_pixel_um: o.HiPixelUm = None,
    hi_bands: o.HiBands = None,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
) -> None:
    """Write a review folder for each core of a table, and tables for the cohort. Run it again to resume."""
    settings = o.settings_from(locals())
    from ..io.cores_table import read_cores

    table = read_cores(cores, check_files=False)
    from ..model.file import load_model
    from ..store.study_record import Request, StudyOptions
    from ..study.batch import batch as run_batch

    request = Request(settings=settings, share_budget=share_budget, for_question=for_question)
    options = StudyOptions(
        details=o.file_details(pixel_um, bands, signal, variable),
        hi_details=o.file_details(hi_pixel_um, hi_bands, signal),
        precision=precision,
        geojson=geojson,
    )
    trained = load_model(model)
    with o.progress_bar() as progress:
        outcome = run_batch(
            trained,
            [table],
            output,
            request,
            options,
            measures=measure,
            scheduler=scheduler,
            device=device,
            progress=progress,
        )
    summary = outcome.summary
    counts = {
        "analysed": len(outcome.done),
        "unchanged": sum(core.title not in outcome.done for core in summary.cores if core.summary),
        "failed": len(outcome.failures),
    }
    listed = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
    ending = [
        f"Cores: {listed}. See {output / 'report.html'}, measures.csv and cohort.csv",
        summary.plan_sentence,
    ]
    _tell_of_study(outcome, [*ending, *summary.caveats, *summary.alarm_sentences])


def fuse(
    folder: Annotated[Path, Argument(metavar="DIR", help="A review folder, or a study's.")],
    rescans: Annotated[
        list[Path], Argument(help="The instrument's files, or folders of them, in any order.")
    ],
    landmark: Landmarks = None,
    slide: SlideName = None,
    model: Annotated[Path | None, Option(help="Only for a core that was moved out of its batch.")] = None,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    variable: o.Variable = None,
    orientation: Annotated[
        str | None, Option(help="Correct the files: flip-x, flip-y, turn-90, turn-180, turn-270, transpose.")
    ] = None,
    device: o.Device = "auto",
) -> None:
    """Add real re-scans to a review folder. In a study, each file goes to its own core."""
    from ..model.file import load_model
    from ..rescan.files import read_rescans
    from ..review.changing import with_rescans
    from ..review.reviewer import Reviewer
    from ..store.names import is_study
    from ..store.opening import open_review
    from ..store.saving import save

    stacks = read_rescans(
        rescans, o.file_details(pixel_um, bands, signal, variable) | {"orientation": orientation}
    )
    if is_study(folder):
        if model:
            raise FinegrainError("--model is for one core's folder, not for a study's.")
        _fuse_study(folder, stacks, _landmarks(landmark), slide, device)
        return
    with o.progress_bar() as progress:
        stand_in = load_model(model) if model else None
        case = open_review(folder, stand_in, device=device, progress=part(progress, 0, 0.3))
        if landmark:
            case = case.with_settings(case.settings.changed(landmarks=_landmarks(landmark)))
        case = with_rescans(case, stacks, part(progress, 0.3, 0.6))
        reviewer = Reviewer()
        review = reviewer.review(case, part(progress, 0.6, 0.85))
        saved = save(review, folder, reviewer, progress=part(progress, 0.85, 1))
    _tell(folder, saved.notes)


def plan(
    folder: Annotated[Path, Argument(metavar="STUDY", help="The folder that `batch` wrote.")],
    budget: o.BudgetText = None,
    instrument: o.InstrumentFile = None,
    for_question: ForQuestion = False,
    measure: Measures = None,
    landmark: Landmarks = None,
    slide: SlideName = None,
    device: o.Device = "auto",
) -> None:
    """Plan a study's next round with one budget, from its corrections and re-scans so far.

    With only --landmark, the plan stays and gets today's stage positions.
    """
    from ..io.instrument_file import read_instrument
    from ..scan.stage import fit_landmarks
    from ..store.study_record import Request, read_study
    from ..study.changes import set_landmarks

    record = read_study(folder)
    points = _landmarks(landmark)
    if points:  # They are refused now, and not after the planning.
        record.slide_named(slide)
        fit_landmarks(points)
    changes = {"budget": budget, "instrument": read_instrument(instrument) if instrument else None}
    settings = record.request.settings.changed(**{name: value for name, value in changes.items() if value})
    failures = {}
    with o.progress_bar() as progress:
        if budget or instrument or for_question or measure or not points:
            from ..study.next_round import plan_next_round

            request = Request(settings=settings, for_question=for_question)
            outcome = plan_next_round(folder, request, measure, device=device, progress=progress)
            failures = outcome.failures
        if points:
            outcome = set_landmarks(folder, points, slide, device=device, progress=progress)
    outcome.done.clear()
    outcome.failures |= failures
    _tell_of_study(outcome, [_plan_line(folder, outcome)])


def measure(
    folder: Annotated[Path, Argument(metavar="STUDY", help="The folder that `batch` wrote.")],
    measure: Measures = None,
    device: o.Device = "auto",
) -> None:
    """Bring a study's tables up to date, with these measures in place of its own. No round is planned."""
    from ..study.changes import set_measures
    from ..study.running import open_study

    with o.progress_bar() as progress:
        if measure:
            set_measures(folder, measure)
        outcome = open_study(folder, device=device, progress=progress)
    _tell_of_study(outcome, [f"See {folder / 'report.html'} and measures.csv"])


def _fuse_study(
    folder: Path,
    stacks: Sequence[Stack],
    landmarks: Sequence[Landmark] | None,
    slide: str | None,
    device: str,
) -> None:
    from ..study.changes import set_landmarks
    from ..study.returned import fuse_study

    with o.progress_bar() as progress:
        if landmarks:
            set_landmarks(folder, landmarks, slide, device=device)
        outcome = fuse_study(folder, stacks, slide, device=device, progress=progress)
    outcome.done = {core: (" ".join(["re-scans added.", *notes]),) for core, notes in outcome.done.items()}
    _tell_of_study(outcome, [_plan_line(folder, outcome)])


def _plan_line(folder: Path, outcome: Outcome) -> str:
    return f"{outcome.summary.plan_sentence} See {folder / 'plan.html'}, report.html and measures.csv"


def _tell_of_study(outcome: Outcome, ending: Sequence[str]) -> None:
    for core, error in outcome.failures.items():
        echo(f"Error in {core}: {error}", err=True)
    echo("\n".join(filter(None, [*outcome.lines, outcome.summary.incomplete_sentence, *ending])))
    if outcome.failures:
        raise Exit(1)


def _landmarks(texts: list[str] | None) -> list[tuple[float, float, float, float]] | None:
    try:
        points = [[float(number) for number in text.split(",")] for text in texts or ()]
        return [(y, x, stage_y, stage_x) for x, y, stage_x, stage_y in points] or None
    except ValueError:
        raise FinegrainError("Each --landmark is four numbers in µm: X,Y,STAGE_X,STAGE_Y.") from None


def _tell(folder: Path, notes: Sequence[str]) -> None:
    from ..report.sentences import outcome_sentences
    from ..store.record_files import read_summary

    summary = read_summary(folder)
    echo("\n".join([*outcome_sentences(summary), *notes]))
    if (mode := summary.forecast.better_uniform_mode) and not summary.rescans:
        echo(f"For that plan, add --uniform {mode}")
    echo(f"The results are in {folder}")
