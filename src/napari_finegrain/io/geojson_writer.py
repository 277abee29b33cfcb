"""A label map as annotations for QuPath."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.classes import TissueClass
from .outlines import Outlines, trace

BATCH_VERTICES = 2**20
# Before a vertex: the next of a ring, one that starts a ring, one that starts a polygon too, and the first.
_SEPARATORS = np.array([b",", b"],[", b"]],[[", b""])
_NEXT_VERTEX, _FIRST = 0, 3


def write_label_geojson(
    path: str | Path, labels: Array, classes: Sequence[TissueClass], *, scale: tuple[float, float] = (1, 1)
) -> None:
    """Write one annotation for each class that the map has. Its outlines follow the edges of pixels.

    `scale` (y, x) is the size of a map pixel in the pixels of the image that QuPath shows.
    """
    outlines = trace(np.asarray(labels))
    rows, cols = labels.shape
    x_texts = np.array([f"[{col * scale[1]:.10g}," for col in range(cols + 1)], "S")
    y_texts = np.array([f"{row * scale[0]:.10g}]" for row in range(rows + 1)], "S")
    with Path(path).open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        separator = ""
        for item in classes:
            corners = np.flatnonzero(outlines.value == item.value)
            if not len(corners):
                continue
            colour = list(bytes.fromhex(item.colour[1:7]))
            properties = {"objectType": "annotation", "classification": {"name": item.name, "color": colour}}
            opening = f'{separator}\n{{"type":"Feature","properties":{json.dumps(properties)},'
            file.write(opening.encode() + b'"geometry":{"type":"MultiPolygon","coordinates":[[[')
            file.writelines(_coordinates(outlines, corners, x_texts, y_texts))
            file.write(b"]]]}}")
            separator = ","
        file.write(b"\n]}\n")


def _coordinates(outlines: Outlines, corners: Array, x_texts: Array, y_texts: Array) -> Iterator[bytes]:
    """The text between a MultiPolygon's opening and closing brackets, from tables of every number's text."""
    starts = np.flatnonzero(outlines.starts_ring[corners])
    ends = np.append(starts[1:], len(corners))
    before = outlines.starts_ring[corners].astype(np.uint8) + outlines.starts_polygon[corners]
    before[0] = _FIRST
    # GeoJSON repeats a ring's first vertex at its end.
    corners = np.insert(corners, ends, corners[starts])
    before = np.insert(before, ends, _NEXT_VERTEX)
    for start in range(0, len(corners), BATCH_VERTICES):
        batch = slice(start, start + BATCH_VERTICES)
        x, y = outlines.x[corners[batch]], outlines.y[corners[batch]]
        padded = np.rec.fromarrays([_SEPARATORS[before[batch]], x_texts[x], y_texts[y]])
        yield padded.tobytes().translate(None, b"\0")
