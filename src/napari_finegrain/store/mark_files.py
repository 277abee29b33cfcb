"""The pathologist's marks in a folder: a map for each kind, described in the summary."""

from pathlib import Path
from typing import Any

import numpy as np

from ..io.ome_writer import read_map, write_map
from ..review.edits import MAPS, Edits
from ..scan.survey import Grid

PREFIX = "pathologist"
FILES = (*(f"{PREFIX}-{name}.ome.tif" for name in MAPS), f"{PREFIX}-disputed[0-9]*.ome.tif")


def write_edits(folder: Path, edits: Edits, grid: Grid, prefix: str = PREFIX) -> dict[str, Any]:
    """Returns their description."""
    for name, marks in edits.maps.items():
        stored = marks.astype(np.uint8) if marks.dtype == bool else marks
        write_map(folder / f"{prefix}-{name}.ome.tif", stored, grid.pixel_um, name=f"pathologist: {name}")
    disputed = [
        write_edits(folder, each, grid, f"{prefix}-disputed{number}")
        for number, each in enumerate(edits.disputed, 1)
    ]
    return {
        "maps": list(edits.maps),
        "exclusion_reasons": list(edits.reasons),
        "core_excluded": edits.core_excluded,
        "disputed": disputed,
    }


def read_edits(folder: Path, description: dict[str, Any], prefix: str = PREFIX) -> Edits:
    maps: dict[str, Any] = {}
    for name in MAPS:
        if name in description["maps"]:
            marks = read_map(folder / f"{prefix}-{name}.ome.tif")
            maps[name] = marks > 0 if name == "tissue" else marks
    disputed = tuple(
        read_edits(folder, each, f"{prefix}-disputed{number}")
        for number, each in enumerate(description["disputed"], 1)
    )
    reasons = tuple(description["exclusion_reasons"])
    return Edits(**maps, reasons=reasons, core_excluded=description["core_excluded"], disputed=disputed)
