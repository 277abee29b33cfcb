"""Options that several commands share, and how their text is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from ..core.bands import parse_bands
from ..core.errors import FinegrainError
from ..core.progress import Progress

if TYPE_CHECKING:
    from ..planning.settings import Settings

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A .finegrain model.")]
CoresFile = Annotated[Path, Argument(metavar="CORES.csv", help="A table with a row for each core.")]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
OutputModel = Annotated[Path, Option("--output", "-o", help="The model file to write.")]

PixelUm = Annotated[float | None, Option(help="The pixel size in µm, for a file that lacks it.")]
Bands = Annotated[
    str | None, Option(help="Each band in the file's order, for a file that lacks them: 1080,1238,...")
]
Signal = Annotated[
    str | None, Option(help="absorbance, transmittance or 'percent transmittance', if the file does not say.")
]
Variable = Annotated[str | None, Option(help="The array or measurement to read, in a file with several.")]
HiPixelUm = Annotated[float | None, Option(help="As --pixel-um, for the HI file.")]
HiBands = Annotated[str | None, Option(help="As --bands, for the HI file.")]
StainFile = Annotated[Path | None, Option(help="An H&E or IHC image of the same section or the next.")]
StainPixelUm = Annotated[float | None, Option(help="The stain's pixel size in µm, if its file lacks it.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Precision = Annotated[str, Option(help="auto (bfloat16 where the hardware has it) or float32.")]

BudgetText = Annotated[
    str | None,
    Option(help="A share of a full HI scan, as 2%; with --instrument also minutes, as 15min.  [default: 2%]"),
]
PolicyName = Annotated[str | None, Option(help="gain, uar, max-au or random.  [default: gain]")]
TileUm = Annotated[
    float | None,
    Option(help="Plan in tiles of this side.  [default: a few large regions for gain, else three LI pixels]"),
]
Rounds = Annotated[
    int | None,
    Option(help="Spend the budget over this many rounds, each planned from the last.  [default: 1]"),
]
TauEu = Annotated[float | None, Option(help="EU from which tissue is unfamiliar.  [default: calibrated]")]
TauAu = Annotated[
    float | None, Option(help="AU, 0 to 1, from which a pixel is uncertain.  [default: calibrated]")
]
TauDrue = Annotated[float | None, Option(help="DRUE from which tissue is unfamiliar.  [default: calibrated]")]
UeRule = Annotated[
    str | None, Option(help="What makes tissue unfamiliar: eu, drue or either.  [default: eu]")
]
Weights = Annotated[
    list[str] | None,
    Option(metavar="CLASS=WEIGHT", help="How much a class matters to gain; 1 if not given. Repeatable."),
]
Modes = Annotated[str | None, Option(help="The only modes that gain may use, by name: HI,10bands-5um")]
Uniform = Annotated[
    str | None, Option(metavar="MODE", help="Scan all tissue in this mode, if that fits the budget.")
]
InstrumentFile = Annotated[
    str | None, Option(metavar="FILE", help="An instrument profile, or the example ftir or laser.")
]
ReferenceBand = Annotated[
    bool | None, Option(help="Add an LI band by which to check re-scans.  [default: with --instrument]")
]
Seed = Annotated[int, Option(min=0, help="For whatever is drawn at random.")]
Geojson = Annotated[
    bool, Option("--geojson", help="Also write classes and categories as GeoJSON for QuPath.")
]


def file_details(
    pixel_um: float | None, bands: str | None, signal: str | None, variable: str | None = None
) -> dict[str, Any]:
    """Return the keyword arguments for `read_stack`."""
    details = {
        "pixel_um": pixel_um,
        "bands": parse_bands(bands) if bands else None,
        "signal": signal,
        "variable": variable,
    }
    return {name: value for name, value in details.items() if value is not None}


def settings_from(arguments: dict[str, Any]) -> Settings:
    """Return the settings that a command's arguments give. They are matched by name."""
    from ..io.instrument_file import read_instrument
    from ..planning.settings import Settings

    choices = {
        name: value
        for name, value in arguments.items()
        if name in Settings.model_fields and value is not None
    }
    if "instrument" in choices:
        choices["instrument"] = read_instrument(choices["instrument"])
    if "modes" in choices:
        choices["modes"] = [name.strip() for name in choices["modes"].split(",")]
    for text in arguments.get("weight") or ():
        name, equals, weight = text.rpartition("=")
        if not equals:
            raise FinegrainError(f"--weight {text} must be a class and a number, such as tumour=3.")
        choices.setdefault("class_weights", {})[name.strip()] = weight.strip()
    return Settings().changed(**choices)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress on standard error, with the time remaining. A log gets one line for each stage."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=600
    ) as bar:
        bar.add_task("", total=1)
        task = bar.tasks[0]

        def report(share: float, stage: str) -> None:
            if not console.is_terminal and stage != task.description:
                left = ""
                if task.time_remaining and share > 0.05:
                    left = f", about {task.time_remaining:.0f} s left"
                echo(f"{stage} ({share:.0%}{left})", err=True)
            bar.update(task.id, completed=share, description=stage)

        yield report
