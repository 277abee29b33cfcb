"""A label map as annotations for QuPath."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..core.affine import mapped
from ..core.arrays import Array
from ..core.classes import TissueClass
from .outlines import Outlines, trace

BATCH_VERTICES = 2**20
# Before a vertex: the next of a ring, one that starts a ring, one that starts a polygon too, and the first.
_SEPARATORS = np.array([b",", b"],[", b"]],[[", b""])
_NEXT_VERTEX = 0
_FIRST = 3
_Texts = Callable[[Array, Array], tuple[Array, Array]]


def write_label_geojson(
    path: str | Path, labels: Array, classes: Sequence[TissueClass], *, to_image: Array | None = None
) -> None:
    """Write one annotation for each class that the map has. Its outlines follow the edges of pixels.

    `to_image` is the affine from the map's (x, y) to the pixels of the image that QuPath shows.
    """
    outlines = trace(np.asarray(labels))
    texts = _texts(np.eye(3) if to_image is None else to_image, labels.shape)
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
            file.writelines(_coordinates(outlines, corners, texts))
            file.write(b"]]]}}")
            separator = ","
        file.write(b"\n]}\n")


def _texts(affine: Array, shape: tuple[int, ...]) -> _Texts:
    """Unless the image is turned, each number's text comes from a table, which is ten times as quick."""

    def worded(xs: Array, ys: Array) -> tuple[Array, Array]:
        return np.array([f"[{x:.10g}," for x in xs.tolist()], "S"), np.array(
            [f"{y:.10g}]" for y in ys.tolist()], "S"
        )

    if affine[0, 1] or affine[1, 0]:
        return lambda x, y: worded(*mapped(affine, np.column_stack([x, y])).round(3).T)
    across, down = worded(*(np.arange(shape[1 - k] + 1) * affine[k, k] + affine[k, 2] for k in (0, 1)))
    return lambda x, y: (across[x], down[y])


def _coordinates(outlines: Outlines, corners: Array, texts: _Texts) -> Iterator[bytes]:
    """The text between a MultiPolygon's opening and closing brackets."""
    starts = np.flatnonzero(outlines.starts_ring[corners])
    ends = np.append(starts[1:], len(corners))
    before = outlines.starts_ring[corners].astype(np.uint8) + outlines.starts_polygon[corners]
    before[0] = _FIRST
    # GeoJSON repeats a ring's first vertex at its end.
    corners = np.insert(corners, ends, corners[starts])
    before = np.insert(before, ends, _NEXT_VERTEX)
    for start in range(0, len(corners), BATCH_VERTICES):
        batch = slice(start, start + BATCH_VERTICES)
        x = outlines.x[corners[batch]]
        y = outlines.y[corners[batch]]
        padded = np.rec.fromarrays([_SEPARATORS[before[batch]], *texts(x, y)])
        yield padded.tobytes().translate(None, b"\0")
