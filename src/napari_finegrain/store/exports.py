"""What a review folder holds for people and other programs: maps, plans, outlines and the report."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.affine import zoom
from ..core.arrays import Array
from ..core.classes import TissueClass
from ..core.progress import Progress
from ..io.geojson_writer import write_label_geojson
from ..io.ome_writer import write_map
from ..io.sheets import write_table
from ..report.maps import doubt_map, final_map, plan_map
from ..report.pages import write_report, write_sheet
from ..report.plan_files import plan_columns, write_plan_csv, write_plan_geojson
from ..report.views import Pictures
from ..rescan.rounds import Round, with_regions
from ..review.rescan_status import Status, statuses
from ..review.reviewer import Review
from ..uncertainty.thresholds import Category

_MAPS = ("classes", "categories", "eu", "au", "uar", "drue", "fused", "current-categories")
_GEOJSON = ("classes", "categories", "pathologist-classes", "pathologist-excluded")
_ON_STAIN = ("stain-diagnosis", "stain-doubt", "stain-plan")
_MOST_TRACED_PIXELS = 2**25
FILES = (
    *(f"{name}.ome.tif" for name in _MAPS),
    *(f"{name}.geojson" for name in (*_GEOJSON, *_ON_STAIN, "plan")),
    *("plan.csv", "plan.html", "report.html", "rescans.csv"),
)


def plan_name(earlier: Round) -> str:
    return f"plan-{earlier.tag}-r{earlier.number}.csv"


def write_exports(
    draft: Path, folder: Path, review: Review, summary: dict[str, Any], *, geojson: bool, progress: Progress
) -> None:
    _write_maps(draft, review, summary, progress)
    progress(0.7, "Saving")
    pictures = Pictures(review.case)
    _write_plans(draft, folder, review, pictures)
    progress(0.9, "Saving")
    write_report(draft / "report.html", review, summary, pictures)
    if geojson or (folder / "classes.geojson").exists():
        _write_outlines(draft, review)
    if review.case.stain and review.case.stain.alignment.is_usable:
        _write_on_stain(draft, review, np.linalg.inv(review.case.stain.alignment.to_scan))
    if review.case.delivered.patches:
        write_table(draft / "rescans.csv", Status._fields[:-1], (row[:-1] for row in statuses(review)))


def _write_maps(draft: Path, review: Review, summary: dict[str, Any], progress: Progress) -> None:
    analysis, grid = review.case.analysis, review.case.analysis.survey.grid
    maps = {
        "classes": analysis.classes,
        "categories": review.sorting.categories,
        "eu": analysis.eu,
        "au": analysis.au,
        "uar": review.sorting.uar,
        "drue": analysis.drue,
    }
    if review.current.rescans:
        maps["current-categories"] = review.current.categories
    for done, (name, array) in enumerate(maps.items()):
        progress(0.5 * done / len(maps), "Saving")
        write_map(draft / f"{name}.ome.tif", array, grid.pixel_um, name=name)
    if review.fused:
        progress(0.5, "Saving")
        pixel_um, title = grid.fine_pixel_um(analysis.model.hi.scale), f"fused with {summary['fused_from']}"
        write_map(draft / "fused.ome.tif", review.fused.classes, pixel_um, name=title)


def _write_plans(draft: Path, folder: Path, review: Review, pictures: Pictures) -> None:
    analysis = review.case.analysis
    for earlier in with_regions(review.case.rounds):  # whose regions may still be on their way
        if earlier.number != review.round.number and not (folder / plan_name(earlier)).exists():
            write_plan_csv(draft / plan_name(earlier), plan_columns(earlier, analysis.survey))
    columns = plan_columns(review.round, analysis.survey)
    write_plan_csv(draft / "plan.csv", columns)
    write_sheet(draft / "plan.html", review, columns, pictures)
    write_plan_geojson(draft / "plan.geojson", review.round, analysis)


def _write_outlines(draft: Path, review: Review) -> None:
    analysis, edits = review.case.analysis, review.case.edits
    down, across = (
        a / b for a, b in zip(analysis.survey.grid.pixel_um, analysis.survey.file_pixel_um, strict=True)
    )
    legends = (
        analysis.model.classes,
        [TissueClass(c.value, c.meaning, c.colour) for c in Category],
        [replace(entry, name=f"{entry.name} (pathologist)") for entry in analysis.model.classes],
        [
            TissueClass(k, f"Excluded by the pathologist: {why}", "#444444")
            for k, why in enumerate(edits.reasons, 1)
        ],
    )
    maps = analysis.classes, review.sorting.categories, edits.classes, edits.excluded
    for name, labels, legend in zip(_GEOJSON, maps, legends, strict=True):
        if labels is not None:
            write_label_geojson(draft / f"{name}.geojson", labels, legend, to_image=zoom(across, down))


def _write_on_stain(draft: Path, review: Review, to_stain: Array) -> None:
    maps = final_map(review), doubt_map(review), plan_map(review)
    for name, own in zip(_ON_STAIN, maps, strict=True):
        rows, cols = np.multiply(review.case.analysis.shape, own.scale)
        step = math.ceil(math.sqrt(rows * cols / _MOST_TRACED_PIXELS))
        labels = own.source(slice(step // 2, rows, step), slice(step // 2, cols, step))
        legend = [TissueClass(value, key.name, key.colour) for value, key in own.legend.items()]
        write_label_geojson(
            draft / f"{name}.geojson", labels, legend, to_image=to_stain @ zoom(step / own.scale)
        )
