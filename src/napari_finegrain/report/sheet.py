"""The operator's sheet, for a core or a slide: numbered regions in scan order, each mode in its colour."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..core.classes import default_colour
from ..rescan.rounds import Round
from ..scan.instrument import Instrument
from .plan_table import PlanRow, plan_columns, rows_of
from .summary import Summary
from .templating import file_url, write_page

MOST_ROWS = 2000


class SheetCore(NamedTuple):
    name: str
    picture: str  # a data URL, or empty
    box_um: tuple[float, float, float, float]  # x, y, width and height, as plan.csv measures
    place: tuple[int, int] = (0, 0)


def picture_in(path: Path) -> str:
    """Return a PNG or JPEG file as a data URL, or nothing if it is not there."""
    if not path.is_file():
        return ""
    return file_url(path.read_bytes(), "png" if path.suffix == ".png" else "jpeg")


def write_sheet(
    path: Path,
    title: str,
    cores: Sequence[SheetCore],
    regions: Sequence[PlanRow],
    instrument: Instrument | None,
    notes: Sequence[str],
) -> None:
    """Each region also names its `core`, and says how many rounds `later` than the plan's first it is."""
    modes = list(dict.fromkeys(region["mode"] for region in regions))
    positions = {core.name: position for position, core in enumerate(cores)}
    shown = []
    in_core: list[list[PlanRow]] = [[] for _ in cores]
    for number, region in enumerate(regions[:MOST_ROWS], start=1):
        position = positions[region["core"]]
        colour = default_colour(modes.index(region["mode"]))
        shown.append({"minutes": 0, **region, "number": number, "colour": colour, "on": position})
        in_core[position].append(shown[-1])
    write_page(
        path,
        "sheet.html",
        title=title,
        count=len(regions),
        shown=len(shown),
        minutes=sum(region.get("minutes", 0) for region in regions),
        instrument=instrument,
        notes=notes,
        cores=list(zip(cores, in_core, strict=True)),
        columns=1 + max((core.place[1] for core in cores), default=0),
        runs=[list(run) for _, run in groupby(shown, lambda region: (region["later"], region["mode"]))],
    )


def write_core_sheet(path: Path, planned: Round, summary: Summary, picture: str, *, is_painted: bool) -> None:
    survey = summary.input.empty_stack
    notes = []
    residual = planned.stage(survey).residual_um
    if residual is not None:
        notes.append(f"The positions follow the landmarks, which fit to {residual:.1f} µm.")
    elif survey.origin_um is None:
        notes.append("The survey states no stage position, so they are counted from its top-left corner.")
    if is_painted:
        notes.append("The plan follows the pathologist's painting.")
    if summary.settings.shares_setup:
        notes.append("The study's own sheet adds the time for changing modes.")
    if summary.model.simulated:
        notes += summary.model.caveats[:1]
    regions = [
        region | {"core": summary.core, "later": region["round"] - planned.sheet_number}
        for region in rows_of(plan_columns(planned, survey))
    ]
    core = SheetCore(summary.core, picture, summary.input.box_um)
    title = f"{summary.core}, round {planned.sheet_number}"
    write_sheet(path, title, [core], regions, summary.settings.instrument, notes)
