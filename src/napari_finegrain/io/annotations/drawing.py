"""Outlines to pixels. A pixel belongs to an outline if its centre lies inside.

shapely and scikit-image take tens of times as long (benchmarks/libraries.py).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ..limits import MAX_OUTLINE_PIXELS, MAX_VERTICES, check_count, check_loadable, check_shape
from .legend import Classes, label_dtype, values_for

MAX_COORDINATE = 1e9
ERASED = ""
BLOCK_CROSSINGS = 2**22


@dataclass(frozen=True)
class Region:
    name: str  # `ERASED` for one that takes the class from what lies under it
    rings: Sequence[Array]  # the outline, then its holes; each (n, 2) of x, y from the top-left corner


@dataclass(frozen=True)
class _Edges:
    """These are the sides of all regions' rings. Each runs from (x0, y0) to (x1, y1)."""

    region: Array
    x0: Array
    y0: Array
    x1: Array
    y1: Array
    outline_areas: Array  # one for each region
    areas: Array  # the same, less the holes


def draw(
    source: Path,
    regions: Sequence[Region],
    shape: tuple[int, int],
    classes: Classes | None,
    scale: float,
    *,
    may_lie_outside: bool = False,
) -> Array:
    """Return a label map of the regions.

    Smaller regions are drawn over larger ones, so one that was drawn inside another is kept.
    """
    names = [region.name for region in regions if region.name]
    values = values_for(source, names, classes) | {ERASED: 0}
    dtype = label_dtype(source, max(values.values(), default=0))
    check_shape(source, 1, *shape)
    check_loadable(source, shape, dtype.itemsize)
    labels = np.zeros(shape, dtype)
    if not regions:
        return labels
    edges = _edges(source, regions, scale)
    # Equal areas keep the file's order, the later one on top.
    order = np.argsort(-edges.outline_areas, kind="stable")
    ranked_values = np.array([values[regions[index].name] for index in order], dtype)
    rank = np.argsort(order)
    painted = _fill(source, labels, edges, rank, ranked_values)[rank]
    if not may_lie_outside:
        _check_overlap(source, edges, painted, shape)
    return labels


def _edges(source: Path, regions: Sequence[Region], scale: float) -> _Edges:
    rings = [ring for region in regions for ring in region.rings]
    lengths = np.array([len(ring) for ring in rings])
    check_count(source, int(lengths.sum()), MAX_VERTICES, "vertices")
    points = np.concatenate(rings) * scale
    if not (np.abs(points) < MAX_COORDINATE).all():
        raise FinegrainError(f"{source} has coordinates that are not pixel positions. Export it again.")
    ring_ends = lengths.cumsum()
    ring_starts = ring_ends - lengths
    following = np.arange(1, len(points) + 1)
    following[ring_ends - 1] -= lengths  # A ring's last vertex leads back to its first.
    x0, y0 = points.T
    x1, y1 = points[following].T
    # This is the shoelace formula.
    ring_areas = np.abs(np.add.reduceat(x0 * y1 - x1 * y0, ring_starts)) / 2
    ring_counts = np.array([len(region.rings) for region in regions])
    outer_rings = ring_counts.cumsum() - ring_counts
    outline_areas = ring_areas[outer_rings]
    # The sum over a region's rings includes its outline, so twice the outline less that sum has no holes.
    areas = 2 * outline_areas - np.add.reduceat(ring_areas, outer_rings)
    edge_regions = np.arange(len(regions)).repeat(ring_counts).repeat(lengths)
    return _Edges(edge_regions, x0, y0, x1, y1, outline_areas, areas)


def _check_overlap(source: Path, edges: _Edges, painted: Array, shape: tuple[int, int]) -> None:
    rows, cols = shape
    x = edges.x0
    y = edges.y0
    sticking_out = np.unique(edges.region[(x < 0) | (y < 0) | (x > cols) | (y > rows)])
    area_outside = (edges.areas - painted)[sticking_out].clip(0).sum()
    if area_outside > edges.areas.clip(0).sum() / 2:
        raise FinegrainError(
            f"{source} lies mostly outside the image: it spans x {x.min():.0f} to {x.max():.0f} and "
            f"y {y.min():.0f} to {y.max():.0f}, and the image is {cols} wide and {rows} high. "
            "If it was drawn on the same field at another size, give its scale (labels_scale)."
        )


def _fill(source: Path, labels: Array, edges: _Edges, rank: Array, ranked_values: Array) -> Array:
    """Fill all regions at once, by even-odd scanlines. Return how many pixels each covers, by rank."""
    rows, cols = labels.shape
    # An edge crosses the centres of the rows from `first` up to `stop`.
    first = np.ceil(np.minimum(edges.y0, edges.y1) - 0.5).clip(0, rows).astype(np.int64)
    stop = np.ceil(np.maximum(edges.y0, edges.y1) - 0.5).clip(0, rows).astype(np.int64)
    per_row = (np.bincount(first, minlength=rows + 1) - np.bincount(stop, minlength=rows + 1)).cumsum()
    check_count(source, int(per_row.sum()), MAX_OUTLINE_PIXELS, "pixels of outline")
    height = max(1, BLOCK_CROSSINGS // max(1, int(per_row.max())))
    flat = labels.reshape(-1)
    painted = np.zeros(len(rank))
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
        starts = position[order[::2]]
        ends = position[order[1::2]]
        layer = layer[order[::2]]
        painted += np.bincount(layer, ends - starts, len(rank))
        run_values = ranked_values[layer]
        for start, end, value in zip(starts.tolist(), ends.tolist(), run_values.tolist(), strict=True):
            flat[start:end] = value
    return painted


def _count_up(counts: Array) -> Array:
    """Count from 0 up to each count in turn, so that [2, 3] gives [0, 1, 0, 1, 2]."""
    steps: Array = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return steps
