"""A review's stain and annotation. Their files are named, never copied; the alignment is kept whole."""

from pathlib import Path
from typing import Any

from ..core.classes import TissueClass
from ..io.cores_table import Core
from ..io.files import relative_path
from ..review.attachments import Annotation, PlacedStain
from ..stain.alignment import Alignment
from .folder import write_json

ALIGNMENT = "alignment.json"  # for a cores table and other programs; the record has it too


def places_of(path: Path, folder: Path) -> list[str]:
    """A file is looked for where it was and, failing that, where it was beside the folder."""
    return [str(path.absolute()), relative_path(path.absolute(), folder)]


def write_placed_stain(draft: Path, folder: Path, stain: PlacedStain | None) -> dict[str, Any] | None:
    """Write the alignment's own file, and return the stain's part of the record."""
    if stain is None:
        return None
    alignment = stain.alignment.as_json()
    write_json(draft / ALIGNMENT, alignment)
    return {"paths": places_of(stain.path, folder), "pixel_um": stain.pixel_um, **alignment}


def write_annotation(folder: Path, annotation: Annotation | None) -> dict[str, Any] | None:
    """Return the annotation's part of the record."""
    if annotation is None or annotation.row.labels is None:
        return None
    row = annotation.row
    return {
        "paths": places_of(annotation.row.labels, folder),
        "labels_scale": row.labels_scale,
        "labels_on": row.labels_on,
        "stain": row.stain.name if row.stain else None,
        "classes": [vars(entry) for entry in annotation.classes] if annotation.classes else None,
    }


def read_placed_stain(folder: Path, stored: dict[str, Any] | None) -> PlacedStain | None:
    """Its file is not opened yet."""
    if stored is None:
        return None
    return PlacedStain(
        _first_that_exists(folder, stored["paths"]), stored["pixel_um"], Alignment.from_json(stored), None
    )


def read_annotation(folder: Path, stored: dict[str, Any] | None, core: str) -> Annotation | None:
    """Its file is not opened yet."""
    if stored is None:
        return None
    row = Core(
        core,
        labels=_first_that_exists(folder, stored["paths"]),
        labels_scale=stored["labels_scale"],
        labels_on=stored["labels_on"],
        stain=Path(stored["stain"]) if stored["stain"] else None,
    )
    classes = tuple(TissueClass(**entry) for entry in stored["classes"]) if stored["classes"] else None
    return Annotation(row, classes)


def _first_that_exists(folder: Path, places: list[str]) -> Path:
    return next((folder / place for place in places if (folder / place).exists()), folder / places[0])
