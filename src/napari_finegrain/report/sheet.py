"""The operator's sheet, for a core or a slide: numbered regions in scan order, each mode in its colour."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ..core.classes import default_colour
from ..review.reviewer import Review
from .measures import Summary
from .pages import write_page
from .pictures import data_url
from .views import Pictures

MOST_ROWS = 2000

Region = Mapping[
    str, Any
]  # a row of plan.csv, with its `core`, and `later`: the rounds since the plan's first


class SheetCore(NamedTuple):
    name: str
    picture: str  # a data URL, or empty
    box_um: tuple[float, float, float, float]  # x, y, width and height, as plan.csv measures
    place: tuple[int, int] = (0, 0)


def box_of(summary: Summary) -> tuple[float, float, float, float]:
    given = summary["input"]
    top, left, *_ = given.get("in_file_um") or (0, 0)
    rows, cols = given.get("shape", (0, 0))  # format 1 kept neither
    return left, top, cols * given["pixel_um"][1], rows * given["pixel_um"][0]


def write_sheet(
    path: Path,
    title: str,
    cores: Sequence[SheetCore],
    regions: Sequence[Region],
    instrument: Mapping[str, Any] | None,
    notes: Sequence[str],
) -> None:
    modes = list(dict.fromkeys(region["mode"] for region in regions))
    positions = {core.name: k for k, core in enumerate(cores)}
    shown = [
        {
            "minutes": 0,
            **own,
            "number": k,
            "colour": default_colour(modes.index(own["mode"])),
            "on": positions[own["core"]],
        }
        for k, own in enumerate(regions[:MOST_ROWS], start=1)
    ]
    in_core: list[list[Region]] = [[] for _ in cores]
    for region in shown:
        in_core[region["on"]].append(region)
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
        runs=[list(own) for _, own in groupby(shown, lambda region: (region["later"], region["mode"]))],
    )


def write_core_sheet(
    path: Path, review: Review, summary: Summary, columns: dict[str, list[Any]], pictures: Pictures
) -> None:
    case = review.case
    survey = review.case.analysis.survey
    notes = []
    if (residual := review.round.stage(survey).residual_um) is not None:
        notes.append(f"The positions follow the landmarks, which fit to {residual:.1f} µm.")
    elif survey.stack.origin_um is None:
        notes.append("The survey states no stage position, so they are counted from its top-left corner.")
    if case.marks.rescan is not None:
        notes.append("The plan follows the pathologist's painting.")
    if case.settings.shares_setup:
        notes.append("The study's own sheet adds the time for changing modes.")
    if case.analysis.model.card.simulated:
        notes.append(review.notes[0])
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    regions = [own | {"core": case.name, "later": own["round"] - review.round.number} for own in rows]
    core = SheetCore(case.name, data_url(pictures.tissue, "jpeg"), box_of(summary))
    title = f"{case.name}, round {review.round.number}"
    write_sheet(path, title, [core], regions, summary["settings"]["instrument"], notes)
