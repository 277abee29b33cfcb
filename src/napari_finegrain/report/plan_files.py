"""The plan as GeoJSON, for QuPath."""

import json
from pathlib import Path

import numpy as np

from ..analysis.maps import Analysis
from ..planning.plan_legend import mode_colours
from ..rescan.rounds import Round
from ..rescan.usable import usable_modes


def write_plan_geojson(path: Path, round_: Round, analysis: Analysis) -> None:
    """Write a round's regions, in the pixels of the survey's own file."""
    boxes = round_.boxes_um + np.tile(analysis.survey.stack.corner_um, 2)
    boxes /= np.tile(analysis.survey.file_pixel_um, 2)
    colours = mode_colours(analysis, usable_modes(round_, analysis))
    classifications = {}
    for key, scan in round_.scans.items():
        colour = colours.get(key, "#999999")
        rgb = list(bytes.fromhex(colour.removeprefix("#")))
        classifications[key] = json.dumps({"name": f"Re-scan: {scan.label}", "color": rgb})
    # The features are formatted as text, since a slide has hundreds of thousands of regions.
    features = (
        '{"type":"Feature","geometry":{"type":"Polygon","coordinates":'
        f"[[[{x0},{y0}],[{x1},{y0}],[{x1},{y1}],[{x0},{y1}],[{x0},{y0}]]]}},"
        f'"properties":{{"objectType":"annotation","name":"{name}","classification":{classifications[mode]}}}}}'
        for name, mode, (y0, x0, y1, x1) in zip(
            round_.identifiers(),
            round_.regions.modes.tolist(),
            (map(repr, box.tolist()) for box in boxes.round(4)),
            strict=True,
        )
    )
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for feature in features:
            file.write(separator + feature)
            separator = ",\n"
        file.write("\n]}\n")
