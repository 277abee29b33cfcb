"""The pathologist's marks in a folder: a map for each kind on the LI grid, and the HI grid's marked tiles."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from ..core.classes import TissueClass
from ..core.sparse_map import DTYPE, SparseMap
from ..io.ome_writer import read_map, write_map
from ..review.marks import MAPS, MARKS, Action, Edits, or_none
from ..scan.survey import Grid

PREFIX = "pathologist"
FILES = (
    *(f"{PREFIX}-{name}.ome.tif" for name in MAPS),
    f"{PREFIX}-marks.safetensors",
    f"{PREFIX}-disputed[0-9]*.ome.tif",
    f"{PREFIX}-disputed[0-9]*.safetensors",
)


def write_edits(folder: Path, edits: Edits, grid: Grid, prefix: str = PREFIX) -> dict[str, Any]:
    """Returns their description."""
    for name, marks in edits.maps.items():
        stored = marks.astype(np.uint8) if name in ("rescan", "tissue") else marks
        write_map(folder / f"{prefix}-{name}.ome.tif", stored, grid.pixel_um, name=f"pathologist: {name}")
    fine = {name: own for name, own in edits.marks.items() if own.scale > 1}
    if fine:
        tiles = {
            f"{name} {row} {col}": np.ascontiguousarray(tile)
            for name, own in fine.items()
            for (row, col), tile in own.tiles.items()
        }
        save_file(tiles, folder / f"{prefix}-marks.safetensors")
    disputed = [
        write_edits(folder, each, grid, f"{prefix}-disputed{number}")
        for number, each in enumerate(edits.disputed, 1)
    ]
    return {
        "maps": list(edits.maps),
        "scales": {name: own.scale for name, own in fine.items()},
        "exclusion_reasons": list(edits.reasons),
        "core_excluded": edits.core_excluded,
        "added_classes": [vars(entry) for entry in edits.added_classes],
        "record": [action._asdict() for action in edits.record],
        "disputed": disputed,
    }


def read_edits(folder: Path, description: dict[str, Any], prefix: str = PREFIX) -> Edits:
    coarse = {
        name: read_map(folder / f"{prefix}-{name}.ome.tif") for name in MAPS if name in description["maps"]
    }
    marks: dict[str, Any] = {name: or_none(SparseMap.of(coarse[name])) for name in MARKS if name in coarse}
    scales = description.get("scales", {})  # format 1 has its marks on the LI grid alone
    stored = load_file(folder / f"{prefix}-marks.safetensors") if scales else {}
    for name, scale in scales.items():
        keys = (key.split() for key in stored if key.startswith(f"{name} "))
        tiles = {(int(row), int(col)): stored[f"{name} {row} {col}"].astype(DTYPE) for _, row, col in keys}
        marks[name] = own = SparseMap(coarse[name].shape, scale, tiles)
        if any(
            tile.shape != tuple(np.multiply(own.window_of(key).shape, scale)) for key, tile in tiles.items()
        ):
            raise ValueError("its marks do not fit its survey")
    return Edits(
        **marks,
        tissue=coarse["tissue"] > 0 if "tissue" in coarse else None,
        reasons=tuple(description["exclusion_reasons"]),
        core_excluded=description["core_excluded"],
        disputed=tuple(
            read_edits(folder, each, f"{prefix}-disputed{number}")
            for number, each in enumerate(description["disputed"], 1)
        ),
        added_classes=tuple(TissueClass(**entry) for entry in description.get("added_classes", ())),
        record=tuple(
            Action(**each | {"box_um": tuple(each["box_um"])}) for each in description.get("record", ())
        ),
    )
