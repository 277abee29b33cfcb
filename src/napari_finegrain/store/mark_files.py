"""The pathologist's marks in a folder: a map for each kind on the LI grid, and the HI grid's marked tiles."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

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
    """Write the marks' files, and return the description that `read_marks` needs."""
    for name, li_map in marks.maps.items():
        stored = li_map.astype(np.uint8) if name in ("rescan", "tissue") else li_map
        write_map(folder / f"{prefix}-{name}.ome.tif", stored, grid.pixel_um, name=f"pathologist: {name}")
    hi_maps = {name: sparse_map for name, sparse_map in marks.by_kind.items() if sparse_map.scale > 1}
    if hi_maps:
        tiles = {
            f"{name} {row} {col}": np.ascontiguousarray(tile)
            for name, sparse_map in hi_maps.items()
            for (row, col), tile in sparse_map.tiles.items()
        }
        # `save_file` would make a file that only its owner may read.
        (folder / f"{prefix}-marks.safetensors").write_bytes(save(tiles))
    disputed = [
        write_marks(folder, dispute, grid, f"{prefix}-disputed{number}")
        for number, dispute in enumerate(marks.disputed, 1)
    ]
    return {
        "maps": list(marks.maps),
        "scales": {name: sparse_map.scale for name, sparse_map in hi_maps.items()},
        "exclusion_reasons": list(marks.reasons),
        "core_excluded": marks.core_excluded,
        "added_classes": [vars(entry) for entry in marks.added_classes],
        "record": [action._asdict() for action in marks.record],
        "disputed": disputed,
    }


def read_marks(folder: Path, description: dict[str, Any], prefix: str = PREFIX) -> Marks:
    li_maps = {
        name: read_map(folder / f"{prefix}-{name}.ome.tif") for name in MAPS if name in description["maps"]
    }
    sparse_maps: dict[str, Any] = {
        name: or_none(SparseMap.of(li_maps[name])) for name in MARKS if name in li_maps
    }
    scales = description["scales"]
    stored = load_file(folder / f"{prefix}-marks.safetensors") if scales else {}
    for name, scale in scales.items():
        keys = (key.split() for key in stored if key.startswith(f"{name} "))
        tiles = {(int(row), int(col)): stored[f"{name} {row} {col}"].astype(DTYPE) for _, row, col in keys}
        sparse_map = SparseMap(li_maps[name].shape, scale, tiles)
        for key, tile in tiles.items():
            height, width = sparse_map.window_of(key).shape
            if tile.shape != (height * scale, width * scale):
                raise ValueError("its marks do not fit its survey")
        sparse_maps[name] = sparse_map
    return Marks(
        **sparse_maps,
        tissue=li_maps["tissue"] > 0 if "tissue" in li_maps else None,
        reasons=tuple(description["exclusion_reasons"]),
        core_excluded=description["core_excluded"],
        disputed=tuple(
            read_marks(folder, dispute, f"{prefix}-disputed{number}")
            for number, dispute in enumerate(description["disputed"], 1)
        ),
        added_classes=tuple(TissueClass(**entry) for entry in description["added_classes"]),
        record=tuple(_action(entry) for entry in description["record"]),
    )


def _action(entry: dict[str, Any]) -> Action:
    fields: dict[str, Any] = entry | {"box_um": tuple(entry["box_um"])}
    return Action(**fields)
