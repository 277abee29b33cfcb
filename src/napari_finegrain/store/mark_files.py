"""The pathologist's marks in a folder: a map for each kind on the LI grid, and the HI grid's marked tiles."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from ..core.classes import TissueClass
from ..core.sparse_map import DTYPE, SparseMap
from ..io.ome_writer import read_map, write_map
from ..review.marks import MAPS, MARKS, Action, Marks, or_none
from ..scan.survey import Grid

PREFIX = "pathologist"
FILES = (
    *(f"{PREFIX}-{name}.ome.tif" for name in MAPS),
    f"{PREFIX}-marks.safetensors",
    f"{PREFIX}-disputed[0-9]*.ome.tif",
    f"{PREFIX}-disputed[0-9]*.safetensors",
)


def write_marks(folder: Path, marks: Marks, grid: Grid, prefix: str = PREFIX) -> dict[str, Any]:
    """Returns their description."""
    for name, marked_pixels in marks.maps.items():
        stored = marked_pixels.astype(np.uint8) if name in ("rescan", "tissue") else marked_pixels
        write_map(folder / f"{prefix}-{name}.ome.tif", stored, grid.pixel_um, name=f"pathologist: {name}")
    fine = {name: own for name, own in marks.by_kind.items() if own.scale > 1}
    if fine:
        tiles = {
            f"{name} {row} {col}": np.ascontiguousarray(tile)
            for name, own in fine.items()
            for (row, col), tile in own.tiles.items()
        }
        save_file(tiles, folder / f"{prefix}-marks.safetensors")
    disputed = [
        write_marks(folder, each, grid, f"{prefix}-disputed{number}")
        for number, each in enumerate(marks.disputed, 1)
    ]
    return {
        "maps": list(marks.maps),
        "scales": {name: own.scale for name, own in fine.items()},
        "exclusion_reasons": list(marks.reasons),
        "core_excluded": marks.core_excluded,
        "added_classes": [vars(entry) for entry in marks.added_classes],
        "record": [action._asdict() for action in marks.record],
        "disputed": disputed,
    }


def read_marks(folder: Path, description: dict[str, Any], prefix: str = PREFIX) -> Marks:
    coarse = {
        name: read_map(folder / f"{prefix}-{name}.ome.tif") for name in MAPS if name in description["maps"]
    }
    marked_pixels: dict[str, Any] = {
        name: or_none(SparseMap.of(coarse[name])) for name in MARKS if name in coarse
    }
    scales = description["scales"]
    stored = load_file(folder / f"{prefix}-marks.safetensors") if scales else {}
    for name, scale in scales.items():
        keys = (key.split() for key in stored if key.startswith(f"{name} "))
        tiles = {(int(row), int(col)): stored[f"{name} {row} {col}"].astype(DTYPE) for _, row, col in keys}
        marked_pixels[name] = own = SparseMap(coarse[name].shape, scale, tiles)
        if any(
            tile.shape != tuple(np.multiply(own.window_of(key).shape, scale)) for key, tile in tiles.items()
        ):
            raise ValueError("its marks do not fit its survey")
    return Marks(
        **marked_pixels,
        tissue=coarse["tissue"] > 0 if "tissue" in coarse else None,
        reasons=tuple(description["exclusion_reasons"]),
        core_excluded=description["core_excluded"],
        disputed=tuple(
            read_marks(folder, each, f"{prefix}-disputed{number}")
            for number, each in enumerate(description["disputed"], 1)
        ),
        added_classes=tuple(TissueClass(**entry) for entry in description["added_classes"]),
        record=tuple(Action(**each | {"box_um": tuple(each["box_um"])}) for each in description["record"]),
    )
