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
# The text before a vertex that continues a ring, starts a ring, starts a polygon too, or is the very first.
_SEPARATORS = np.array([b",", b"],[", b"]],[[", b""])
_NEXT_VERTEX = 0
_FIRST_VERTEX = 3
_VertexFormatter = Callable[[Array, Array], tuple[Array, Array]]


def write_label_geojson(
    path: str | Path, labels: Array, classes: Sequence[TissueClass], *, to_image: Array | None = None
) -> None:
    """Write one annotation for each class that the map has. Its outlines follow the edges of pixels.

    `to_image` is the affine from the map's (x, y) to the pixels of the image that QuPath shows.
    """
    outlines = trace(np.asarray(labels))
    format_vertices = _vertex_formatter(np.eye(3) if to_image is None else to_image, labels.shape)
    with Path(path).open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        separator = ""
        for tissue_class in classes:
            corners = np.flatnonzero(outlines.value == tissue_class.value)
            if not len(corners):
                continue
            colour = list(bytes.fromhex(tissue_class.colour[1:7]))
            properties = {
                "objectType": "annotation",
                "classification": {"name": tissue_class.name, "color": colour},
            }
            opening = f'{separator}\n{{"type":"Feature","properties":{json.dumps(properties)},'
            file.write(opening.encode() + b'"geometry":{"type":"MultiPolygon","coordinates":[[[')
            file.writelines(_coordinates(outlines, corners, format_vertices))
            file.write(b"]]]}}")
            separator = ","
        file.write(b"\n]}\n")


def _vertex_formatter(affine: Array, shape: tuple[int, ...]) -> _VertexFormatter:
    """Return a function that turns the x and y of corners into the texts "[x," and "y]"."""
    is_turned = affine[0, 1] or affine[1, 0]
    if is_turned:

        def format_turned(x: Array, y: Array) -> tuple[Array, Array]:
            image_x, image_y = mapped(affine, np.column_stack([x, y])).round(3).T
            return _x_texts(image_x), _y_texts(image_y)

        return format_turned
    # Looking each number's text up in a table is ten times as quick as formatting it.
    x_table = _x_texts(np.arange(shape[1] + 1) * affine[0, 0] + affine[0, 2])
    y_table = _y_texts(np.arange(shape[0] + 1) * affine[1, 1] + affine[1, 2])
    return lambda x, y: (x_table[x], y_table[y])


def _x_texts(xs: Array) -> Array:
    return np.array([f"[{x:.10g}," for x in xs.tolist()], "S")


def _y_texts(ys: Array) -> Array:
    return np.array([f"{y:.10g}]" for y in ys.tolist()], "S")


def _coordinates(outlines: Outlines, corners: Array, format_vertices: _VertexFormatter) -> Iterator[bytes]:
    """Yield the text between a MultiPolygon's opening and closing brackets."""
    starts = np.flatnonzero(outlines.starts_ring[corners])
    ends = np.append(starts[1:], len(corners))
    separator_kinds = outlines.starts_ring[corners].astype(np.uint8) + outlines.starts_polygon[corners]
    separator_kinds[0] = _FIRST_VERTEX
    # GeoJSON repeats a ring's first vertex at its end.
    corners = np.insert(corners, ends, corners[starts])
    separator_kinds = np.insert(separator_kinds, ends, _NEXT_VERTEX)
    for start in range(0, len(corners), BATCH_VERTICES):
        batch = slice(start, start + BATCH_VERTICES)
        x = outlines.x[corners[batch]]
        y = outlines.y[corners[batch]]
        padded = np.rec.fromarrays([_SEPARATORS[separator_kinds[batch]], *format_vertices(x, y)])
        yield padded.tobytes().translate(None, b"\0")
