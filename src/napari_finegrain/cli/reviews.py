"""`finegrain analyze`, `batch`, `plan` and `fuse`."""

from collections import Counter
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
    from ..study.next_round import Outcomes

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
    from ..model.caveats import model_caveats
    from ..model.file import load_model
    from ..store.batch_tables import alarm_sentences, plan_sentence
    from ..study.batch import batch as run_batch

    trained = load_model(model)
    with o.progress_bar() as progress:
        result = run_batch(
            trained,
            table,
            output,
            settings,
            share_budget=share_budget,
            for_question=for_question,
            measures=measure,
            scheduler=scheduler,
            details=o.file_details(pixel_um, bands, signal, variable),
            hi_details=o.file_details(hi_pixel_um, hi_bands, signal),
            device=device,
            precision=precision,
            geojson=geojson,
            progress=progress,
        )
    states = Counter[str]()
    for core, outcome in result.cores.items():
        if isinstance(outcome, FinegrainError):
            echo(f"Error in {core}: {outcome}", err=True)
            states["failed"] += 1
            continue
        states["left as a person edited them" if outcome.state == "edited" else outcome.state] += 1
        for note in outcome.notes:
            echo(f"{core}: {note}")
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    echo(f"Cores: {counts}. See {output / 'report.html'}, measures.csv and cohort.csv")
    echo(plan_sentence(output))
    for caveat in model_caveats(trained):
        echo(caveat)
    if result.better_uniform:
        echo(
            "Scanning all tissue in one mode fits this budget and is forecast to do better: "
            f"add --uniform {result.better_uniform}"
        )
    for sentence in alarm_sentences(output):
        echo(sentence)
    if states["failed"]:
        raise Exit(1)


def fuse(
    folder: Annotated[Path, Argument(metavar="DIR", help="A review folder, or a study's.")],
    rescans: Annotated[
        list[Path], Argument(help="The instrument's files, or folders of them, in any order.")
    ],
    landmark: Landmarks = None,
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
    from ..store.names import is_batch
    from ..store.opening import open_review
    from ..store.saving import save

    stacks = read_rescans(
        rescans, o.file_details(pixel_um, bands, signal, variable) | {"orientation": orientation}
    )
    if is_batch(folder):
        if model:
            raise FinegrainError("--model is for one core's folder, not for a study's.")
        _fuse_study(folder, stacks, _landmarks(landmark), device)
        return
    with o.progress_bar() as progress:
        given = load_model(model) if model else None
        case = open_review(folder, given, device=device, progress=part(progress, 0, 0.3))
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
    device: o.Device = "auto",
) -> None:
    """Plan a study's next round with one budget, from its corrections and re-scans so far.

    With only --landmark, the plan stays and gets today's stage positions.
    """
    from ..io.instrument_file import read_instrument
    from ..store.batch_tables import kept_recipe
    from ..study.next_round import plan_next_round, set_landmarks

    recipe = kept_recipe(folder)
    points = _landmarks(landmark)
    changes = {"budget": budget, "instrument": read_instrument(instrument) if instrument else None}
    settings = recipe.settings.changed(**{name: own for name, own in changes.items() if own})
    outcomes: Outcomes = {}
    with o.progress_bar() as progress:
        if budget or instrument or for_question or measure or not points:
            measures = tuple(measure or recipe.measures)
            recipe = recipe._replace(settings=settings, for_question=for_question, measures=measures)
            outcomes = plan_next_round(folder, recipe, device=device, progress=progress)
        if points:
            outcomes |= _failures(set_landmarks(folder, points, device=device, progress=progress))
    _tell_of_study(folder, _failures(outcomes))


def _fuse_study(
    folder: Path, stacks: Sequence[Stack], landmarks: Sequence[Landmark] | None, device: str
) -> None:
    from ..study.next_round import set_landmarks
    from ..study.returned import fuse_study

    with o.progress_bar() as progress:
        outcomes = _failures(set_landmarks(folder, landmarks, device=device)) if landmarks else {}
        outcomes = outcomes or fuse_study(folder, stacks, device=device, progress=progress)
    for core, own in outcomes.items():
        if not isinstance(own, FinegrainError):
            echo(" ".join([f"{core}: re-scans added.", *own]))
    _tell_of_study(folder, _failures(outcomes))


def _failures(outcomes: Outcomes) -> Outcomes:
    return {core: own for core, own in outcomes.items() if isinstance(own, FinegrainError)}


def _tell_of_study(folder: Path, failures: Outcomes) -> None:
    from ..store.batch_tables import plan_sentence

    for core, error in failures.items():
        echo(f"Error in {core}: {error}", err=True)
    echo(f"{plan_sentence(folder)} See {folder / 'plan.html'}, report.html and measures.csv")
    if failures:
        raise Exit(1)


def _landmarks(texts: list[str] | None) -> list[tuple[float, float, float, float]] | None:
    try:
        points = [[float(number) for number in text.split(",")] for text in texts or ()]
        return [(y, x, stage_y, stage_x) for x, y, stage_x, stage_y in points] or None
    except ValueError:
        raise FinegrainError("Each --landmark is four numbers in µm: X,Y,STAGE_X,STAGE_Y.") from None


def _tell(folder: Path, notes: Sequence[str]) -> None:
    from ..report.sentences import outcome_sentences
    from ..store.folder import read_summary

    summary = read_summary(folder)
    echo("\n".join([*outcome_sentences(summary), *notes]))
    if (mode := summary["forecast"]["better_uniform_mode"]) and not summary["rescans"]:
        echo(f"For that plan, add --uniform {mode}")
    echo(f"The results are in {folder}")
