"""`finegrain open`, `info`, `align` and `dearray`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

from . import options as o


def open_in_napari(
    path: Annotated[Path | None, Argument(help="A stack, a review folder or a batch.")] = None,
    model: Annotated[Path | None, Option(help="A .finegrain model.  [default: the last one used]")] = None,
    hi: Annotated[Path | None, Option(help="A whole HI stack, to simulate the re-scans from.")] = None,
    stain: o.StainFile = None,
    sample: Annotated[bool, Option("--sample", help="Open the simulated sample.")] = False,
) -> None:
    """Open napari with the dock."""
    from ..core.errors import FinegrainError

    for file in (path, model, hi, stain):
        if file is not None and not file.exists():
            raise FinegrainError(f"{file} does not exist. Check the path.")
    from ..gui.launch import launch

    launch(path, model, hi, stain, sample)


def info(
    file: Annotated[Path, Argument(help="A stack in any supported format, or a model.")],
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    variable: o.Variable = None,
) -> None:
    """Print what a file holds, as JSON."""
    if file.suffix == ".finegrain":
        from ..model.file import load_model
        from ..report.card import card_summary

        echo(json.dumps(card_summary(load_model(file))))
        return
    from ..io.images import read_stack

    stack = read_stack(file, **o.file_details(pixel_um, bands, signal, variable))
    names = ("shape", "bands", "pixel_size_um", "origin_um", "signal")
    echo(json.dumps({name: getattr(stack, name) for name in names}))


def align(
    stain: Annotated[Path, Argument(help="An H&E or IHC image: SVS, NDPI, OME-TIFF or a plain picture.")],
    scan: Annotated[Path, Argument(help="A scan of the same section or the next.")],
    output: Annotated[Path, Option("--output", "-o", help="The JSON file to write.")],
    stain_pixel_um: o.StainPixelUm = None,
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    variable: o.Variable = None,
) -> None:
    """Find a scan in a stain, and write the affine from the stain's pixels to the scan's."""
    from ..io.atomic import check_writable, refuse_to_replace
    from ..io.stains import read_stain
    from ..stain import aligning
    from ..stain.alignment import write_alignment

    refuse_to_replace([output], [stain, scan])
    check_writable(output)
    stack = aligning.read_scan(scan, **o.file_details(pixel_um, bands, signal, variable))
    with o.progress_bar() as progress:
        alignment = aligning.align(read_stain(stain, stain_pixel_um), stack, progress=progress)
    write_alignment(output, alignment)
    echo(f"{alignment.sentence}\nThe alignment is in {output}")


def dearray(
    scan: Annotated[Path, Argument(help="One scan of a microarray, or a picture of its stained slide.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The cores table to write, or a study to add the slide to.")
    ],
    lab_map: Annotated[
        Path | None, Option("--map", help="A sheet laid out like the array, with a patient in each cell.")
    ] = None,
    corner: Annotated[
        Literal["top-left", "top-right", "bottom-left", "bottom-right"] | None,
        Option(help="Where the map's first cell lies in the image, if the gaps do not settle it."),
    ] = None,
    turned: Annotated[
        bool, Option("--turned", help="With --corner: the map's rows run down the image.")
    ] = False,
    slide: Annotated[str, Option(help="The slide's name.  [default: in a study, the scan's]")] = "",
    pixel_um: o.PixelUm = None,
    bands: o.Bands = None,
    signal: o.Signal = None,
    variable: o.Variable = None,
) -> None:
    """Find and name the cores of a microarray, and write a cores table."""
    from ..microarray.dearray import dearray as find

    details = o.file_details(pixel_um, bands, signal, variable)
    with o.progress_bar() as progress:
        result = find(
            scan,
            output,
            lab_map=lab_map,
            corner=corner,
            turned=turned,
            slide=slide,
            progress=progress,
            **details,
        )
    echo("\n".join(result.notes))
