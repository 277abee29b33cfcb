"""A review's stain and annotation. Their files are named, never copied; the alignment is kept whole."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.classes import TissueClass
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..io.cores_table import Core
from ..io.files import relative_path
from ..io.stains import read_stain
from ..review.attachments import Annotation, PlacedStain
from ..review.case import Case
from ..stain.alignment import Alignment
from .folder import write_json

ALIGNMENT = "alignment.json"  # for a cores table and other programs; the summary has it too


def places_of(path: Path, folder: Path) -> list[str]:
    """A file is looked for where it was and, failing that, where it was beside the folder."""
    return [str(path.absolute()), relative_path(path.absolute(), folder)]


def write_attachments(draft: Path, folder: Path, case: Case) -> dict[str, Any]:
    """Returns their part of the summary."""
    described: dict[str, Any] = {"stain": None, "annotation": None}
    if stain := case.stain:
        alignment = stain.alignment.as_json()
        write_json(draft / ALIGNMENT, alignment)
        described["stain"] = {"paths": places_of(stain.path, folder), "pixel_um": stain.pixel_um, **alignment}
    if (annotation := case.annotation) and (row := annotation.row).labels:
        described["annotation"] = {
            "paths": places_of(row.labels, folder),
            "labels_scale": row.labels_scale,
            "labels_on": row.labels_on,
            "stain": row.stain and row.stain.name,
            "classes": annotation.classes and [vars(entry) for entry in annotation.classes],
        }
    return described


def read_attachments(folder: Path, summary: dict[str, Any]) -> tuple[PlacedStain | None, Annotation | None]:
    """Neither's file is opened yet."""
    stain = None
    annotation = None
    if own := summary.get("stain"):
        stain = PlacedStain(_found(folder, own["paths"]), own["pixel_um"], Alignment.from_json(own), None)
    if own := summary.get("annotation"):
        row = Core(
            summary["core"],
            labels=_found(folder, own["paths"]),
            labels_scale=own["labels_scale"],
            labels_on=own["labels_on"],
            stain=own["stain"] and Path(own["stain"]),
        )
        annotation = Annotation(row, own["classes"] and tuple(TissueClass(**each) for each in own["classes"]))
    return stain, annotation


def with_image(stain: PlacedStain | None, progress: Progress = silent) -> PlacedStain | None:
    with suppress(FinegrainError):  # the review opens without it, and says so
        if stain and (image := read_stain(stain.path, stain.pixel_um)).shape == stain.alignment.stain_shape:
            return replace(stain, image=image.with_overview(progress))
    return stain


def _found(folder: Path, places: list[str]) -> Path:
    return next((folder / place for place in places if (folder / place).exists()), folder / places[0])
