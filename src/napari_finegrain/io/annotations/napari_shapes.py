"""napari's Shapes layers, as arrays and as the CSV that napari saves."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ..files import read_text
from .drawing import Region, draw
from .legend import Classes, class_values, name_key

ELLIPSE_VERTICES = 360
CLASS_COLUMNS = ("class", "classification", "label", "name")


def rasterise_shapes(
    data: Sequence[ArrayLike],
    shape_types: Sequence[str],
    names: Sequence[str],
    shape: tuple[int, int],
    classes: Classes | None = None,
    *,
    scale: float = 1.0,
    source: str = "The Shapes layer",
) -> Array:
    """Return a label map from a Shapes layer's `data` and `shape_type`, and the class name of each shape.

    Vertices are (row, col) with whole numbers at pixel centres, as in napari. Lines and paths are skipped.
    """
    return draw(Path(source), _regions(data, shape_types, names), shape, classes, scale)


def read_regions(path: Path, classes: Classes | None) -> list[Region]:
    """Return the regions of a Shapes layer that was saved as CSV.

    napari saves no features, so the class is a column that the user adds, or else the file's name.
    """
    reader = csv.DictReader(io.StringIO(read_text(path), newline=None))
    header = reader.fieldnames or []
    axes = [name for name in header if name.startswith("axis-")][-2:]
    if "shape-type" not in header or len(axes) < 2:
        raise FinegrainError(
            f"{path} is not a Shapes layer. In napari, select that layer and save it as CSV."
        )
    column = next((name for name in header if name.lower() in CLASS_COLUMNS), None)
    shapes: dict[str, list[dict[str, str]]] = {}
    for row in reader:
        shapes.setdefault(row["index"], []).append(row)
    default = class_in_file_name(path, classes) or path.stem
    return _regions(
        [[[float(row[axis]) for axis in axes] for row in rows] for rows in shapes.values()],
        [rows[0]["shape-type"] for rows in shapes.values()],
        [rows[0][column] if column else default for rows in shapes.values()],
    )


def class_in_file_name(path: Path, classes: Classes | None) -> str | None:
    """Return the longest class name among the words of a file's name, or None if that settles nothing.

    `core1_dense_stroma` is `dense stroma`, and not `stroma`.
    """

    def words(text: str) -> str:
        return f" {name_key(text.replace('-', ' ').replace('.', ' '))} "

    matches = [name for name in class_values(classes or ()) if words(name) in words(path.stem)]
    if not matches:
        return None
    longest = max(matches, key=len)
    includes_the_rest = all(words(name) in words(longest) for name in matches)
    return longest if includes_the_rest else None


def _regions(data: Sequence[ArrayLike], shape_types: Sequence[str], names: Sequence[str]) -> list[Region]:
    regions = []
    for vertices, kind, name in zip(data, shape_types, names, strict=True):
        if kind not in ("polygon", "rectangle", "ellipse", "line", "path"):
            raise ValueError(f"{kind!r} is no kind of shape")
        rows_and_cols = np.asarray(vertices, float)[:, -2:]
        # A region's points are (x, y), from the corner of the first pixel and not from its centre.
        points = np.fliplr(rows_and_cols) + 0.5
        if kind in ("rectangle", "ellipse") and len(points) == 2:
            # The two points are opposite corners.
            (left, top), (right, bottom) = points
            points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        if kind == "ellipse":
            angle = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)[:, None]
            across = (points[1] - points[0]) / 2
            down = (points[3] - points[0]) / 2
            points = points.mean(axis=0) + np.cos(angle) * across + np.sin(angle) * down
        if kind not in ("line", "path") and len(points) > 2 and name.strip():
            regions.append(Region(name.strip(), [points]))
    return regions
