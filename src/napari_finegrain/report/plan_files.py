"""The plan for the operator, as a table and as GeoJSON for QuPath."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.maps import Analysis
from ..core.bands import band_names
from ..io.sheets import write_table
from ..planning.plan_legend import mode_colours
from ..rescan.rounds import Round
from ..rescan.usable import usable_modes
from ..scan.survey import Survey


def plan_columns(own: Round, survey: Survey) -> dict[str, list[Any]]:
    boxes = own.boxes_um
    corners = boxes[:, :2]
    sizes = boxes[:, 2:] - boxes[:, :2]
    stage = own.stage(survey)
    stage_corners = stage.to_stage(corners)
    stage_centres = stage.to_stage(corners + sizes / 2)
    modes = own.regions.modes.tolist()
    bands = {k: band_names(scan.bands, ";") for k, scan in own.scans.items()}

    def pair(name: str, points: np.ndarray) -> dict[str, list[float]]:
        return {name.format(axis): (points[:, k].round(6) + 0.0).tolist() for k, axis in ((1, "x"), (0, "y"))}

    return {
        "region": own.identifiers(),
        **pair("{}_um", corners + survey.stack.corner_um),
        "width_um": sizes[:, 1].round(6).tolist(),
        "height_um": sizes[:, 0].round(6).tolist(),
        "pixel_um": [own.scans[k].pixel_um for k in modes],
        "bands": [bands[k] for k in modes],
        "mode": [own.scans[k].mode_name for k in modes],
        "cost": own.regions.costs.tolist(),
        **({"minutes": own.regions.minutes.tolist()} if own.directions else {}),
        **pair("stage_{}_um", stage_corners),
        **pair("stage_centre_{}_um", stage_centres),
        "round": own.numbers,
    }


def write_plan_csv(path: Path, columns: dict[str, list[Any]]) -> None:
    write_table(path, list(columns), zip(*columns.values(), strict=True))


def write_plan_geojson(path: Path, own: Round, analysis: Analysis) -> None:
    """In the pixels of the survey's own file."""
    boxes = own.boxes_um + np.tile(analysis.survey.stack.corner_um, 2)
    boxes /= np.tile(analysis.survey.file_pixel_um, 2)
    colours = mode_colours(analysis, usable_modes(own, analysis))
    kinds = {}
    for k, scan in own.scans.items():
        colour = colours.get(k, "#999999")
        kinds[k] = json.dumps({"name": f"Re-scan: {scan.label}", "color": list(bytes.fromhex(colour[1:]))})
    # Formatted as text: a slide has hundreds of thousands of regions.
    features = (
        '{"type":"Feature","geometry":{"type":"Polygon","coordinates":'
        f"[[[{x0},{y0}],[{x1},{y0}],[{x1},{y1}],[{x0},{y1}],[{x0},{y0}]]]}},"
        f'"properties":{{"objectType":"annotation","name":"{name}","classification":{kinds[mode]}}}}}'
        for name, mode, (y0, x0, y1, x1) in zip(
            own.identifiers(),
            own.regions.modes.tolist(),
            (map(repr, box.tolist()) for box in boxes.round(4)),
            strict=True,
        )
    )
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        file.writelines(f"{',' if k else ''}\n{feature}" for k, feature in enumerate(features))
        file.write("\n]}\n")
