"""What a review folder holds for people and other programs: maps, plans, outlines and the report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core import sources
from ..core.affine import shift, zoom
from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.progress import Progress
from ..io.geojson_writer import write_label_geojson
from ..io.ome_writer import write_map
from ..io.sheets import write_table
from ..report.maps import doubt_map, final_map, marks_map, plan_map
from ..report.pages import write_report
from ..report.plan_files import write_plan_geojson
from ..report.plan_table import plan_columns, write_plan_csv
from ..report.sheet import picture_in, write_core_sheet
from ..report.summary import Summary
from ..report.textures import LabelMap
from ..report.views import Pictures
from ..rescan.rounds import Round, with_regions
from ..review.case import Case
from ..review.kept import name_of
from ..review.rescan_status import Status, statuses
from ..review.reviewer import Review
from ..uncertainty.thresholds import Category
from .names import SHEET, THUMBNAIL, TISSUE

_MAPS = ("classes", "categories", "eu", "au", "uar", "drue", "fused", "current-categories")
_GEOJSON = ("classes", "categories", "pathologist-classes", "pathologist-excluded")
_ON_STAIN = ("stain-diagnosis", "stain-doubt", "stain-plan")
_MOST_TRACED_PIXELS = 2**25
_RECORD = "pathologist-record.csv"
_FINE_CLASSES = "pathologist-classes-hi.ome.tif"
FILES = (
    *(f"{name}.ome.tif" for name in _MAPS),
    *(f"{name}.geojson" for name in (*_GEOJSON, *_ON_STAIN, "plan")),
    *("plan.csv", "plan.html", "report.html", "rescans.csv", _RECORD, _FINE_CLASSES, THUMBNAIL, TISSUE),
)


def plan_name(earlier: Round) -> str:
    return f"plan-{earlier.tag}-r{earlier.sheet_number}.csv"


def write_exports(
    draft: Path,
    folder: Path,
    review: Review,
    summary: Summary,
    pictures: Pictures,
    *,
    geojson: bool,
    progress: Progress,
) -> None:
    """Write all but the maps."""
    progress(0.7, "Saving")
    _write_plans(draft, review, summary, pictures)
    progress(0.9, "Saving")
    write_report(draft / "report.html", review, summary, pictures)
    (draft / THUMBNAIL).write_bytes(pictures.thumbnail(final_map(review)))
    if geojson or (folder / "classes.geojson").exists():
        _write_outlines(draft, review)
    if review.case.stain and review.case.stain.alignment.is_usable:
        _write_on_stain(draft, review, np.linalg.inv(review.case.stain.alignment.to_scan))
    _write_marks(draft, review.case)
    if review.case.delivered.patches:
        write_table(draft / "rescans.csv", Status._fields[:-1], (row[:-1] for row in statuses(review)))


def write_maps(
    draft: Path, folder: Path, review: Review, shown_before: Mapping[str, str], progress: Progress
) -> dict[str, str]:
    """Write the maps that the folder lacks, and return the name of the result that each file shows."""
    analysis = review.case.analysis
    survey = name_of(analysis)
    sorting = name_of(review.sorting)
    fused = name_of(review.fused) if review.fused else ""
    maps: dict[str, tuple[str, Callable[[], Array]]] = {
        "classes": (survey, lambda: analysis.classes),
        "categories": (sorting, lambda: review.sorting.categories),
        "eu": (survey, lambda: analysis.eu),
        "au": (survey, lambda: analysis.au),
        "uar": (sorting, lambda: review.sorting.uar),
        "drue": (survey, lambda: analysis.drue),
    }
    if review.current.rescans:
        maps["current-categories"] = (fused and f"{sorting} {fused}", lambda: review.current.categories)
    if review.fused:
        fused_classes = review.fused.classes
        maps["fused"] = (fused, lambda: fused_classes)
    shown = {}
    for done, (name, (result, values_of)) in enumerate(maps.items()):
        progress(0.7 * done / len(maps), "Saving")
        file = f"{name}.ome.tif"
        shown[file] = result
        if result and shown_before.get(file) == result and (folder / file).is_file():
            continue
        pixel_um = analysis.survey.grid.pixel_um
        title = name
        if name == "fused":
            pixel_um = analysis.survey.grid.fine_pixel_um(analysis.model.hi.scale)
            title = f"fused with {'re-scans' if review.case.delivered.patches else 'simulated re-scans'}"
        write_map(draft / file, values_of(), pixel_um, name=title)
    return shown


def _write_marks(draft: Path, case: Case) -> None:
    if marked := case.marks.classes:
        pixel_um = case.analysis.survey.grid.fine_pixel_um(marked.scale)
        write_map(draft / _FINE_CLASSES, marked, pixel_um, name="classes set by the pathologist")
    rows = []
    for time, author, what, box_um in case.marks.record:
        top, left, bottom, right = box_um or (0, 0, 0, 0)
        rows.append(
            [
                time,
                author,
                what,
                *([left, top, round(right - left, 1), round(bottom - top, 1)] if box_um else [""] * 4),
            ]
        )
    if rows:
        write_table(
            draft / _RECORD, ("time", "author", "what", "x_um", "y_um", "width_um", "height_um"), rows
        )


def _write_plans(draft: Path, review: Review, summary: Summary, pictures: Pictures) -> None:
    analysis = review.case.analysis
    for earlier in with_regions(review.case.rounds):  # Their regions may still be on their way.
        if earlier.number != review.round.number:
            write_plan_csv(draft / plan_name(earlier), plan_columns(earlier, analysis.survey.stack))
    write_plan_csv(draft / "plan.csv", plan_columns(review.round, analysis.survey.stack))
    (draft / TISSUE).write_bytes(pictures.jpeg())
    is_painted = review.case.marks.rescan is not None
    write_core_sheet(draft / SHEET, review.round, summary, picture_in(draft / TISSUE), is_painted=is_painted)
    write_plan_geojson(draft / "plan.geojson", review.round, analysis)


def _write_outlines(draft: Path, review: Review) -> None:
    analysis = review.case.analysis
    marks = review.case.marks
    down, across = (
        a / b for a, b in zip(analysis.survey.grid.pixel_um, analysis.survey.file_pixel_um, strict=True)
    )
    top, left = np.divide(analysis.survey.stack.corner_um, analysis.survey.file_pixel_um)
    to_file = shift(left, top) @ zoom(across, down)
    legends = (
        analysis.model.classes,
        [TissueClass(c.value, c.meaning, c.colour) for c in Category],
        [replace(entry, name=f"{entry.name} (pathologist)") for entry in review.case.classes],
        [
            TissueClass(k, f"Excluded by the pathologist: {why}", "#444444")
            for k, why in enumerate(marks.reasons, 1)
        ],
    )
    maps = [
        LabelMap(sources.of(label_map), {}) for label_map in (analysis.classes, review.sorting.categories)
    ]
    marked = [
        marks_map(label_map, {}) if label_map else None for label_map in (marks.classes, marks.excluded)
    ]
    for name, label_map, legend in zip(_GEOJSON, (*maps, *marked), legends, strict=True):
        if label_map:
            _write_geojson(draft / f"{name}.geojson", label_map, legend, analysis.shape, to_file)


def _write_on_stain(draft: Path, review: Review, to_stain: Array) -> None:
    for name, label_map in zip(
        _ON_STAIN, (final_map(review), doubt_map(review), plan_map(review)), strict=True
    ):
        legend = [TissueClass(value, key.name, key.colour) for value, key in label_map.legend.items()]
        _write_geojson(draft / f"{name}.geojson", label_map, legend, review.case.analysis.shape, to_stain)


def _write_geojson(
    path: Path, label_map: LabelMap, legend: Sequence[TissueClass], shape: tuple[int, int], to_image: Array
) -> None:
    """A slide's finest maps are thinned. `to_image` acts on LI pixels."""
    rows, cols = np.multiply(shape, label_map.scale)
    step = min(label_map.scale, math.ceil(math.sqrt(rows * cols / _MOST_TRACED_PIXELS)))
    labels = label_map.source(slice(step // 2, rows, step), slice(step // 2, cols, step))
    write_label_geojson(path, labels, legend, to_image=to_image @ zoom(step / label_map.scale))
