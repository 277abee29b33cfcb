"""Outlines to pixels. A pixel belongs to an outline if its centre lies inside."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import FinegrainError
from ..limits import MAX_VERTICES, check_count, check_loadable, check_shape
from .legend import Classes, label_dtype, values_for

MAX_COORDINATE = 1e9
BLOCK_PIXELS = 2**24
BLOCK_CROSSINGS = 2**22


@dataclass(frozen=True)
class Region:
    name: str
    rings: Sequence[Array]  # the outline, then its holes; each (n, 2) of x, y from the top-left corner


@dataclass(frozen=True)
class _Edges:
    """The sides of all regions' rings, each from (x0, y0) to (x1, y1)."""

    region: Array
    x0: Array
    y0: Array
    x1: Array
    y1: Array


def draw(
    source: Path, regions: Sequence[Region], shape: tuple[int, int], classes: Classes | None, scale: float
) -> Array:
    """Smaller regions are drawn over larger ones, so one drawn inside another is kept."""
    values = values_for(source, (region.name for region in regions), classes)
    dtype = label_dtype(source, max(values.values(), default=0))
    check_shape(source, 1, *shape)
    check_loadable(source, shape, dtype.itemsize)
    labels = np.zeros(shape, dtype)
    if not regions:
        return labels
    edges, outlines = _edges(source, regions, scale)
    areas = _check_overlap(source, edges, outlines, shape)
    # Equal areas keep the file's order, the later one on top.
    order = np.argsort(-areas, kind="stable")
    rank = np.empty(len(regions), np.int64)
    rank[order] = np.arange(len(regions))
    ranked_values = np.array([values[regions[i].name] for i in order], dtype)
    _fill(labels, edges, rank, ranked_values)
    return labels


def _edges(source: Path, regions: Sequence[Region], scale: float) -> tuple[_Edges, Array]:
    """Every side, and a mask of those that belong to an outline and not to a hole."""
    rings = [ring for region in regions for ring in region.rings]
    lengths = np.array([len(ring) for ring in rings])
    check_count(source, int(lengths.sum()), MAX_VERTICES, "vertices")
    points = np.concatenate(rings) * scale
    if not (np.abs(points) < MAX_COORDINATE).all():
        raise FinegrainError(f"{source} has coordinates that are not pixel positions. Export it again.")
    following = np.arange(1, len(points) + 1)
    following[lengths.cumsum() - 1] -= lengths
    ring_counts = np.array([len(region.rings) for region in regions])
    is_outline = np.zeros(len(rings), bool)
    is_outline[ring_counts.cumsum() - ring_counts] = True
    region = np.arange(len(regions)).repeat(ring_counts).repeat(lengths)
    x, y = points.T
    return _Edges(region, x, y, x[following], y[following]), is_outline.repeat(lengths)


def _check_overlap(source: Path, edges: _Edges, outlines: Array, shape: tuple[int, int]) -> Array:
    """Refuse a drawing that lies mostly outside the image. Returns the area within each outline."""
    import shapely

    region = edges.region[outlines]
    x0, y0, x1, y1 = (values[outlines] for values in (edges.x0, edges.y0, edges.x1, edges.y1))
    areas: Array = np.abs(np.bincount(region, x0 * y1 - x1 * y0)) / 2
    rows, cols = shape
    outside = 0.0
    for index in np.unique(region[(x0 < 0) | (y0 < 0) | (x0 > cols) | (y0 > rows)]):
        span = slice(*np.searchsorted(region, [index, index + 1]))
        outline = shapely.make_valid(shapely.Polygon(np.column_stack([x0[span], y0[span]])))
        areas[index] = outline.area
        outside += outline.area - outline.intersection(shapely.box(0, 0, cols, rows)).area
    if outside > areas.sum() / 2:
        raise FinegrainError(
            f"{source} lies mostly outside the image: it spans x {x0.min():.0f} to {x0.max():.0f} and "
            f"y {y0.min():.0f} to {y0.max():.0f}, and the image is {cols} wide and {rows} high. "
            "If it was drawn on the same field at another size, give its scale (labels_scale)."
        )
    return areas


def _fill(labels: Array, edges: _Edges, rank: Array, ranked_values: Array) -> None:
    """An even-odd scanline fill of all regions at once: time goes with perimeters, not with vertices × area."""
    rows, cols = labels.shape
    first, stop = (
        np.ceil(y - 0.5).clip(0, rows).astype(np.int64)
        for y in (np.minimum(edges.y0, edges.y1), np.maximum(edges.y0, edges.y1))
    )
    per_row = (np.bincount(first, minlength=rows + 1) - np.bincount(stop, minlength=rows + 1)).cumsum()
    height = max(1, min(BLOCK_PIXELS // cols, BLOCK_CROSSINGS // max(1, int(per_row.max()))))
    for top in range(0, rows, height):
        counts = (np.minimum(stop, top + height) - np.maximum(first, top)).clip(0)
        edge = np.arange(len(counts)).repeat(counts)
        row = np.maximum(first[edge], top) + _count_up(counts)
        along = (row + 0.5 - edges.y0[edge]) / (edges.y1[edge] - edges.y0[edge])
        x = edges.x0[edge] + along * (edges.x1[edge] - edges.x0[edge])
        position = row * cols + np.ceil(x - 0.5).clip(0, cols).astype(np.int64)
        # In this order the crossings of each region pair up as the two ends of its runs.
        layer = rank[edges.region[edge]]
        order = np.lexsort((position, layer))
        position, layer = position[order], layer[order]
        flat = labels.reshape(-1)
        runs = (position[::2].tolist(), position[1::2].tolist(), ranked_values[layer[::2]].tolist())
        for start, end, value in zip(*runs, strict=True):
            flat[start:end] = value


def _count_up(counts: Array) -> Array:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    steps: Array = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return steps
