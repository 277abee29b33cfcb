"""`finegrain design`, `train`, `teach`, `evaluate` and `recalibrate`."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, echo

from ..core.bands import parse_bands
from ..core.errors import FinegrainError
from . import options as o


def design(
    cores: o.CoresFile,
    output: o.OutputFolder,
    instrument: o.InstrumentFile = None,
    li_pixel_um: Annotated[
        float | None, Option(min=1e-3, help="A pixel size to try besides the usual.")
    ] = None,
    hi_bands: Annotated[str | None, Option(help="Choose among these bands only.")] = None,
    sampling: Annotated[
        Literal["average", "sparse"] | None, Option(help="How surveys are simulated.")
    ] = None,
    anchors: Annotated[str | None, Option(help="Non-absorbing bands that every survey must have.")] = None,
    seed: o.Seed = 0,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
) -> None:
    """From annotated full scans, compare ways to survey: their bands, pixel size, cost and F1."""
    from ..io.instrument_file import read_instrument
    from ..training.recipe import TrainOptions
    from ..training.survey_design.design import design as run_design

    options = TrainOptions(
        seed=seed,
        sampling=sampling,
        hi_bands=parse_bands(hi_bands) if hi_bands else None,
        li_pixel_um=li_pixel_um,
        instrument=read_instrument(instrument) if instrument else None,
        anchors=None if anchors is None else parse_bands(anchors),
        **o.file_details(pixel_um, bands, signal),
    )
    with o.progress_bar() as progress:
        comparison = run_design(cores, output, options, progress=progress)
    echo("\n".join(comparison.sentences))
    echo(f"The comparison is {output / 'design.html'}")


def train(
    cores: o.CoresFile,
    output: o.OutputModel,
    seed: o.Seed = 0,
    steps: Annotated[
        int | None, Option(min=1, help="Training steps for each network.  [default: the preset's]")
    ] = None,
    preset: Annotated[
        Literal["default", "quick", "paper"],
        Option(
            help="quick trades some accuracy for time. paper is Oh's recipe, with a network for each mode."
        ),
    ] = "default",
    device: o.Device = "auto",
    li_bands: Annotated[
        str | None,
        Option(help="The LI bands, to simulate LI from HI; best:N chooses N.  [default: the li files']"),
    ] = None,
    li_pixel_um: Annotated[float | None, Option(min=1e-3, help="The LI pixel size, likewise.")] = None,
    hi_bands: Annotated[str | None, Option(help="The HI bands, when the files hold whole spectra.")] = None,
    sampling: Annotated[
        Literal["average", "sparse"] | None,
        Option(help="How coarse modes are simulated. sparse simulates LI too."),
    ] = None,
    mode: Annotated[
        list[str] | None,
        Option(
            metavar="BANDS@UM",
            help=(
                "A middle mode, in place of the default ladder: hi@5, "
                "li@2 or 1030,1080@5. Repeatable; none for LI and HI alone."
            ),
        ),
    ] = None,
    instrument: o.InstrumentFile = None,
    preprocessing: Annotated[
        Literal["auto", "ir", "none"],
        Option(help="auto preprocesses IR absorbance and leaves other data alone."),
    ] = "auto",
    anchors: Annotated[
        str | None, Option(help="Non-absorbing bands, through which the baseline is drawn.")
    ] = None,
    tissue_level: Annotated[
        float | None,
        Option(min=0, help="Amide I under which a pixel is bare slide; 0 for no mask.  [default: fitted]"),
    ] = None,
    simulated: Annotated[
        bool, Option("--simulated", help="Mark the model as trained on simulated tissue.")
    ] = False,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
) -> None:
    """Train the survey's and the re-scans' networks, calibrate them, and save one model file."""
    from ..io.instrument_file import read_instrument
    from ..report.card import card_facts, card_table
    from ..training.recipe import TrainOptions
    from ..training.train import train as run_training

    options = TrainOptions(
        seed=seed,
        steps=steps,
        preset=preset,
        device=device,
        sampling=sampling,
        hi_bands=parse_bands(hi_bands) if hi_bands else None,
        li_bands=parse_bands(li_bands) if li_bands else None,
        li_pixel_um=li_pixel_um,
        modes=tuple(_mode(text) for text in mode if text != "none") if mode else None,
        instrument=read_instrument(instrument) if instrument else None,
        preprocessing=preprocessing,
        anchors=None if anchors is None else parse_bands(anchors),
        tissue_level=tissue_level,
        simulated=simulated,
        **o.file_details(pixel_um, bands, signal),
    )
    with o.progress_bar() as progress:
        model = run_training(cores, output, options, progress=progress, on_note=echo)
    header, rows = card_table(model)
    echo("\n".join(card_facts(model)))
    if model.card.modes[0].macro_f1 is not None:
        scores = (f"{name} {f1}" for name, f1 in zip(header[1:], rows[-1][1:], strict=True))
        echo(f"Held-out F1: {', '.join(scores)}.")
    echo(f"The model is {output}")


def _mode(text: str) -> tuple[Any, float]:
    """Return the bands and the pixel size in µm that a --mode option gives."""
    bands, _, size = text.rpartition("@")
    try:
        pixel_um = float(size.removesuffix("um").removesuffix("µm"))
    except ValueError:
        pixel_um = math.nan
    if not bands or not 0 < pixel_um < math.inf:
        raise FinegrainError(
            f"--mode {text} must be bands and a pixel size in µm, such as hi@5 or 1030,1080@5."
        )
    if bands.lower() in ("li", "hi"):
        return bands.lower(), pixel_um
    return parse_bands(bands), pixel_um


def teach(
    model: o.ModelFile,
    cores: o.CoresFile,
    output: o.OutputModel,
    device: o.Device = "auto",
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
) -> None:
    """Make a new model from an old one and a few more labels, without the old training data."""
    from ..io.atomic import refuse_to_replace
    from ..model.file import load_model
    from ..teaching.teach import teach as run_teaching

    refuse_to_replace([output], [model])
    with o.progress_bar() as progress:
        details = o.file_details(pixel_um, bands, signal)
        taught = run_teaching(
            load_model(model), cores, output, details=details, device=device, progress=progress
        )
    echo(taught.model.card.notes[-1])
    echo("\n".join(f"{name}: {before} before, {after} after." for name, before, after in taught.rows))
    closing = f"The new model is {output}"
    echo(f"{taught.warning} {closing}" if taught.warning else closing)


def evaluate(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="One model, or several trained with different seeds.")
    ],
    cores: Annotated[Path, Option(metavar="CORES.csv", help="Labelled cores with their HI stacks.")],
    output: o.OutputFolder,
    budget: Annotated[str, Option(help="The budget of the main table.")] = "20%",
    quick: Annotated[
        bool, Option("--quick", help="That budget only: no curves, variants or faults.")
    ] = False,
    rounds: o.Rounds = None,
    tile_um: o.TileUm = None,
    tau_eu: o.TauEu = None,
    tau_au: o.TauAu = None,
    tau_drue: o.TauDrue = None,
    ue_rule: o.UeRule = None,
    weight: o.Weights = None,
    modes: o.Modes = None,
    seed: o.Seed = 0,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    device: o.Device = "auto",
) -> None:
    """Run both papers' experiments, and write metrics.json, plots and report.html."""
    settings = o.settings_from(locals())
    from ..evaluation.evaluate import evaluate as run_evaluation
    from ..model.file import load_model
    from ..training.recipe import TrainOptions

    loaded = [load_model(path) for path in models]
    details = TrainOptions(**o.file_details(pixel_um, bands, signal))
    with o.progress_bar() as progress:
        metrics = run_evaluation(
            loaded, cores, output, settings, quick=quick, device=device, details=details, progress=progress
        )
    for note in metrics["notes"]:
        echo(note, err=True)
    echo(f"False alarms: {metrics['false_alarms']:g} of {metrics['cores']} cores.")
    if metrics["silent_harm"] is not None:
        echo(f"Silent harm: {metrics['silent_harm']:.0%} of the cores that simulated faults harmed.")
    echo(f"{'':14}{'cost':>7}{'F1':>7}{'ECE':>7}{'P(a,c)':>8}")
    for name, row in {"LI": metrics["li"], "HI": metrics["hi"], **metrics["policies"]}.items():
        echo(f"{name:14}{row['cost']:7.1f}{row['f1']:7.1f}{row['ece']:7.1f}{row['pac']:8.1f}")
    echo(f"The report is {output / 'report.html'}")


def recalibrate(
    model: o.ModelFile,
    cores: Annotated[
        Path,
        Argument(metavar="CORES.csv", help="A few cores of the new slide that you have confirmed are sound."),
    ],
    output: o.OutputModel,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    device: o.Device = "auto",
) -> None:
    """Refit the thresholds and the alarm to a new slide, and save that as a new model."""
    from ..io.atomic import refuse_to_replace
    from ..io.cores_table import read_cores
    from ..io.images import read_stack
    from ..model.file import load_model, save_model
    from ..scan.mosaic import core_in
    from ..training.calibration.recalibrate import recalibrate as refit

    rows = [(core.li, core.box_um) for core in read_cores(cores, need=("li",)).cores if core.li]
    refuse_to_replace([output], [model, cores, *(path for path, _ in rows)])
    details = o.file_details(pixel_um, bands, signal)
    stacks = [core_in(read_stack(path, **details), box) for path, box in rows]
    with o.progress_bar() as progress:
        save_model(refit(load_model(model), stacks, device=device, progress=progress), output)
    echo(f"The model is {output}")
