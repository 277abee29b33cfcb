"""The plan as GeoJSON, for QuPath."""

import json
from pathlib import Path

import numpy as np

from ..analysis.maps import Analysis
from ..planning.plan_legend import mode_colours
from ..rescan.rounds import Round
from ..rescan.usable import usable_modes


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
