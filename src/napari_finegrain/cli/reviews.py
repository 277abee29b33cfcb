"""`finegrain analyze`, `batch` and `fuse`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from ..core.errors import FinegrainError
from ..core.progress import part
from . import options as o

Landmarks = Annotated[
    list[str] | None,
    Option(
        metavar="X,Y,STAGE_X,STAGE_Y",
        help="A point of the survey and its stage position today, in µm. Give three or more.",
    ),
]


def analyze(
    model: o.ModelFile,
    stack: Annotated[Path, Argument(help="The survey (LI).")],
    output: o.OutputFolder,
    hi: Annotated[
        Path | None, Option(help="A whole HI stack: the planned re-scans are simulated from it and fused.")
    ] = None,
    budget: o.BudgetText = None,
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
    from ..io.full_scan import read_hi
    from ..io.images import read_stack

    survey = read_stack(stack, **o.file_details(pixel_um, bands, signal, variable))
    whole = read_hi(hi, o.file_details(hi_pixel_um, hi_bands, signal)) if hi else None
    from ..analysis.maps import analyze as run_analysis
    from ..model.file import load_model
    from ..review.reviewer import Reviewer, check_settings
    from ..review.starting import new_case, with_hi
    from ..store.saving import continuing, save_review

    trained = load_model(model)
    check_settings(trained, settings)
    with o.progress_bar() as progress:
        analysis = run_analysis(
            trained, survey, device=device, precision=precision, progress=part(progress, 0, 0.5)
        )
        case = with_hi(replace(new_case(analysis), settings=settings), whole)
        review = Reviewer().review(continuing(case, output), part(progress, 0.5, 0.8))
        save_review(review, output, geojson=geojson, progress=part(progress, 0.8, 1))
    _tell(output)


def batch(
    model: o.ModelFile,
    cores: o.CoresFile,
    output: o.OutputFolder,
    budget: o.BudgetText = None,
    share_budget: Annotated[
        bool, Option("--share-budget", help="Spend one budget across all the cores.")
    ] = False,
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
    from ..model.trained import SIMULATED_MODEL
    from ..study.batch import batch as run_batch

    trained = load_model(model)
    with o.progress_bar() as progress:
        result = run_batch(
            trained,
            table,
            output,
            settings,
            share_budget=share_budget,
            scheduler=scheduler,
            details=o.file_details(pixel_um, bands, signal, variable),
            hi_details=o.file_details(hi_pixel_um, hi_bands, signal),
            device=device,
            precision=precision,
            geojson=geojson,
            progress=progress,
        )
    for core, cause in result.failures.items():
        echo(f"Error in {core}: {cause}", err=True)
    words = {"edited": "left as a person edited them"}
    counts = ", ".join(
        f"{n} {words.get(state, state)}" for state, n in Counter(result.states.values()).items()
    )
    echo(f"Cores: {counts}. See {output / 'cohort.csv'}")
    if trained.card.simulated:
        echo(SIMULATED_MODEL)
    if result.better_uniform:
        echo(
            "Scanning all tissue in one mode fits this budget and is forecast to do better: "
            f"add --uniform {result.better_uniform}"
        )
    if result.failures:
        raise Exit(1)


def fuse(
    folder: Annotated[Path, Argument(metavar="DIR", help="A review folder.")],
    rescans: Annotated[
        list[Path], Argument(help="The instrument's files, or folders of them, in any order.")
    ],
    landmark: Landmarks = None,
    model: Annotated[Path | None, Option(help="Only for a core that was moved out of its batch.")] = None,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    variable: o.Variable = None,
    device: o.Device = "auto",
) -> None:
    """Add real re-scans to a review folder."""
    from ..model.file import load_model
    from ..review.reviewer import Reviewer
    from ..store import opening as reopen
    from ..store.saving import save_review
    from ..study.tables import update_batch_of

    stacks = reopen.read_rescans(rescans, o.file_details(pixel_um, bands, signal, variable))
    with o.progress_bar() as progress:
        case = reopen.open_review(
            folder, load_model(model) if model else None, device=device, progress=part(progress, 0, 0.3)
        )
        if landmark:
            case = replace(case, settings=case.settings.changed(landmarks=_landmarks(landmark)))
        case = reopen.with_rescans(case, stacks, part(progress, 0.3, 0.6))
        review = Reviewer().review(case, part(progress, 0.6, 0.85))
        save_review(
            review,
            folder,
            shared_model=reopen.shared_model_of(folder, case),
            progress=part(progress, 0.85, 1),
        )
    update_batch_of(folder)
    _tell(folder)


def _landmarks(texts: list[str] | None) -> list[tuple[float, ...]] | None:
    try:
        points = [[float(number) for number in text.split(",")] for text in texts or ()]
        return [(y, x, stage_y, stage_x) for x, y, stage_x, stage_y in points] or None
    except ValueError:
        raise FinegrainError("Each --landmark is four numbers in µm: X,Y,STAGE_X,STAGE_Y.") from None


def _tell(folder: Path) -> None:
    from ..report.sentences import outcome_sentences
    from ..store.folder import read_summary

    echo("\n".join(outcome_sentences(summary := read_summary(folder))))
    if (mode := summary["forecast"]["better_uniform_mode"]) and not summary["rescans"]:
        echo(f"For that plan, add --uniform {mode}")
    echo(f"The results are in {folder}")
