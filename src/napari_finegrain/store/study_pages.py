"""A study's two pages: the operator's sheet for the slide, and the report."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..report.measures import MeasureRow
from ..report.sheet import SheetCore, box_of, write_sheet
from ..report.study import StudyCore, write_study_report
from .names import REPORT, SHEET, THUMBNAIL
from .slide_plan import PlannedCore


def write_study_pages(
    draft: Path,
    title: str,
    cores: Sequence[PlannedCore],
    rows: Sequence[dict[str, Any]],
    regions: Sequence[dict[str, Any]],
    measures: Sequence[MeasureRow],
    for_question: bool,
) -> None:
    """`rows` are those of cohort.csv, and `regions` those of `slide_plan`."""
    pictures = {core.name: _thumbnail(core.folder / THUMBNAIL) for core in cores}
    to_do = [region for region in regions if not region["is_back"]]
    notes = []
    if len(to_do) < len(regions):
        notes.append(
            f"Not listed, because they have come back: {len(regions) - len(to_do)} of the plan's regions."
        )
    if remounted := sum(bool(core.summary["settings"]["landmarks"]) for core in cores):
        notes.append(f"The positions of {remounted} of {len(cores)} cores follow landmarks.")
    notes += dict.fromkeys(row["model_caveats"] for row in rows if row.get("simulated_model"))
    instruments = [own for core in cores if (own := core.summary["settings"]["instrument"])]
    if instruments and (untimed := len({region["core"] for region in to_do if "minutes" not in region})):
        notes.append(f"The minutes leave out {untimed} of the cores, which were planned with no instrument.")
    on_sheet = [SheetCore(core.name, pictures[core.name], box_of(core.summary), core.place) for core in cores]
    write_sheet(draft / SHEET, title, on_sheet, to_do, instruments[0] if instruments else None, notes)
    summaries = {core.name: core.summary for core in cores}
    reported = [
        StudyCore(row, summaries[row["core"]] if "cost" in row else None, pictures.get(row["core"], ""))
        for row in rows
    ]
    write_study_report(draft / REPORT, title, reported, measures, for_question)


def _thumbnail(path: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}" if path.is_file() else ""
