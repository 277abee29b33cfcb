"""From one scan of a microarray to a cores table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo
from scipy.spatial import KDTree

from ..core.arrays import Array
from ..core.digests import digest_of
from ..core.errors import FinegrainError
from ..core.memory import explaining_lack_of_memory
from ..core.progress import Progress, silent
from ..core.words import counted
from ..io.atomic import atomic_file, check_writable, refuse_to_replace, writing
from ..io.cores_table import Core, write_cores
from ..io.files import safe_name
from ..io.limits import check_count
from ..scan.mosaic import Box
from ..store.names import ADDED, is_study
from ..store.study_record import read_study
from .finding import find_cores
from .lab_map import MOST_CORES, MappedCore, read_map
from .lattice import lattice_of
from .naming import CORNERS, Corner, MapOrientation, fit_map, grid_names
from .overview import Overview, read_overview

_MARGIN = 1.25  # of a core's radius
_PICTURE_SIDE = 1600
_DIGEST_KEY = "finegrain table"


@dataclass(frozen=True)
class Dearrayed:
    cores: tuple[Core, ...]  # one that the map has and the slide lacks has no `box_um`
    notes: tuple[str, ...]


@explaining_lack_of_memory()
def dearray(
    scan: str | Path,
    output: str | Path,
    *,
    lab_map: str | Path | None = None,
    corner: Corner | None = None,
    turned: bool = False,
    slide: str = "",
    progress: Progress = silent,
    **details: Any,
) -> Dearrayed:
    """Find and name the cores of a microarray, and write their table, with a picture of the names beside it.

    Parameters
    ----------
    scan : path
        A stack, or a colour picture of the stained slide.
    output : path
        The cores table to write, such as cores.csv. One that was changed by hand is never replaced.
        Or a study's folder: the slide is then added to that study, and analysed.
    lab_map : path, optional
        A sheet with column numbers across the top, row letters down the side, and a patient in each cell.
    corner : {"top-left", "top-right", "bottom-left", "bottom-right"}, optional
        Where the first cell lies in the image. Without it, a map that fits in several ways is refused.
    turned : bool
        With `corner`: the map's rows run down the image.
    slide : str
        The slide's name. In a study, it is by default the scan's.
    **details
        Those of `read_stack`, for a file that lacks them.

    Returns
    -------
    Dearrayed
        `cores` have `name`, `patient` and `box_um`: x, y, width and height in µm from the file's corner.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> import numpy as np
    >>> disc = np.hypot(*np.mgrid[-20:20, -20:20]) < 14
    >>> fg.write_stack("slide.ome.tif", fg.Stack(np.tile(disc, (1, 2, 3)) / 2, (1655.0,), (25.0, 25.0)))
    >>> [core.name for core in fg.dearray("slide.ome.tif", "cores.csv").cores]
    ['A1', 'A2', 'A3', 'B1', 'B2', 'B3']
    """
    scan = Path(scan)
    output = Path(output)
    if corner not in (None, *CORNERS) or (turned and corner is None):
        raise FinegrainError(f"Give the corner as one of: {', '.join(CORNERS)}.")
    study = output if is_study(output) else None
    if study:
        slide = slide or scan.name.partition(".")[0]
        output = table_for_slide(study, slide)
    picture = _picture_beside(output)
    refuse_to_replace([output, picture], [scan, *([Path(lab_map)] if lab_map else [])])
    check_writable(output)
    mapped = read_map(Path(lab_map)) if lab_map else None
    overview = read_overview(scan, details, progress)
    discs = find_cores(overview.tissue)
    check_count(scan, len(discs.centres), MOST_CORES, "cores")
    result = named(
        overview, discs.centres, discs.radius, mapped, MapOrientation(corner, turned) if corner else None
    )
    cores = tuple(replace(core, slide=slide) for core in result.cores)
    write_named(output, overview, cores)
    notes = [*result.notes, f"Check the names in {picture}", f"The cores table is {output}"]
    if study:
        from ..study.again import add_slide

        outcome = add_slide(study, output, progress=progress)
        notes += [f"The study now has the slide {slide}.", *outcome.lines]
        notes += [f"Error in {core}: {error}" for core, error in outcome.failures.items()]
    return Dearrayed(cores, tuple(notes))


def table_for_slide(study: Path, slide: str) -> Path:
    """Return where a study keeps the table of a slide that is added to it."""
    table = study / ADDED / f"{safe_name(slide)}.csv"
    cores = read_study(study).cores
    if any(core.row.slide.casefold() == slide.casefold() and core.added_by != table.name for core in cores):
        raise FinegrainError(
            f"The study already has a slide {slide}. Give this one another name with --slide."
        )
    return table


def named(
    overview: Overview,
    centres: Array,
    radius: float,
    mapped: Sequence[MappedCore] | None,
    layout: MapOrientation | None,
) -> Dearrayed:
    """`centres` and `radius` are in the overview's pixels."""
    if not len(centres):
        raise FinegrainError("No cores were found. Check that this is the scan of a microarray.")
    cells = lattice_of(centres).cells
    boxes = _boxes(overview, centres, radius)
    blank = Core("", stain=overview.path) if overview.is_stain else Core("", li=overview.path)
    notes = [f"Found {counted(len(boxes), 'core')}."]
    if not overview.has_scale:
        notes.append(f"{overview.path.name} does not say its pixel size, so a pixel is counted as 1 µm.")
    if mapped is None:
        layout = layout or MapOrientation("top-left")
        names = grid_names(cells, layout)
        order = np.lexsort(layout.cells(cells).T[::-1])
        return Dearrayed(
            tuple(replace(blank, name=names[position], box_um=boxes[position]) for position in order),
            tuple(notes),
        )
    layout, taken = fit_map(cells, mapped, layout)
    placed = dict(zip(taken, boxes, strict=True))
    cores = [
        replace(blank, name=on_map.name, patient=on_map.patient, box_um=placed.get(position))
        for position, on_map in enumerate(mapped)
    ]
    notes.append(f"The map's first cell lies {layout.words}.")
    if missing := [core.name for core in cores if core.box_um is None]:
        notes.append(f"On the map and not on the slide: {', '.join(missing)}.")
    if strays := [box for box, position in zip(boxes, taken, strict=True) if position < 0]:
        cores += [
            replace(blank, name=f"unmapped-{position}", box_um=box) for position, box in enumerate(strays, 1)
        ]
        notes.append(f"On the slide and not on the map, so with no patient: {counted(len(strays), 'core')}.")
    return Dearrayed(tuple(cores), tuple(notes))


def write_named(table: Path, overview: Overview, cores: Sequence[Core]) -> None:
    """Write the table and its picture. The picture keeps the table's digest, by which later changes show."""
    if table.exists() and _written_digest(table) != digest_of(table.read_bytes()):
        raise FinegrainError(
            f"{table} has been changed since it was de-arrayed, or is another table. "
            "Choose another name, or remove it first."
        )
    with writing(table):
        table.parent.mkdir(parents=True, exist_ok=True)
    write_cores(table, cores, None)
    notes = PngInfo()
    notes.add_text(_DIGEST_KEY, digest_of(table.read_bytes()))
    with atomic_file(_picture_beside(table)) as draft:
        _names_over(overview, cores).save(draft, "PNG", pnginfo=notes)


def _written_digest(table: Path) -> str | None:
    try:
        with Image.open(_picture_beside(table)) as picture:
            return str(picture.info.get(_DIGEST_KEY))
    except OSError:
        return None


def _picture_beside(table: Path) -> Path:
    return table.with_name(f"{table.stem}-names.png")


def _boxes(overview: Overview, centres: Array, radius: float) -> list[Box]:
    """On the file's pixels. They never overlap, so no tissue is counted for two patients."""
    nearest = KDTree(centres).query(centres, 2, p=np.inf)[0][:, 1:]
    half = np.minimum(_MARGIN * radius, nearest / 2)
    size = np.array(overview.file_pixel_um)
    near, far = (
        (((centres + 0.5 + reach) * overview.pixel_um).clip(0, overview.extent_um) / size).round() * size
        for reach in (-half, half)
    )
    return [(x, y, width, height) for y, x, height, width in np.hstack([near, far - near]).round(6).tolist()]


def _names_over(overview: Overview, cores: Sequence[Core]) -> Image.Image:
    rows, cols = overview.tissue.shape
    zoom = _PICTURE_SIDE / max(rows, cols)
    picture = Image.fromarray(overview.picture).resize(
        (max(1, round(cols * zoom)), max(1, round(rows * zoom)))
    )
    pen = ImageDraw.Draw(picture)
    for core in (core for core in cores if core.box_um):
        x, y, width, height = np.array(core.box_um) * zoom / overview.pixel_um
        pen.rectangle((x, y, x + width, y + height), outline="#0040FF")
        pen.text(
            (x + width / 2, y + height / 2),
            f"{core.name}\n{core.patient}".strip(),
            "#0040FF",
            ImageFont.load_default(max(9, width / 6)),
            "mm",
            align="center",
            stroke_width=2,
            stroke_fill="white",
        )
    return picture
