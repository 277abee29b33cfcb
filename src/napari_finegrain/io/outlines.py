"""The exact outlines of the regions of a label map, found without a Python loop over them.

shapely takes about a hundred times as long (benchmarks/libraries.py), and scikit-image cuts corners.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from skimage.measure import label

from ..core.arrays import Array


@dataclass(frozen=True)
class Outlines:
    """Pixel corners, ring after ring. Each polygon's outer ring comes first, and then its holes."""

    x: Array
    y: Array
    value: Array  # the label of the corner's polygon
    starts_ring: Array
    starts_polygon: Array


def trace(labels: Array) -> Outlines:
    """A polygon for each set of equal non-zero pixels that are joined by their sides."""
    padded = np.pad(labels, 1)
    regions = label(padded, connectivity=1)
    region, value, y, x, east, south, leaves_across = _corners(padded, regions)
    height, width = padded.shape
    if not len(x):
        return Outlines(x, y, value, east, east)
    # Sorted along rows, a region's corners pair up as the ends of its horizontal sides. Columns likewise.
    order = np.argsort(((region * height + y) * width + x) * 2 + east)
    region, value, y, x, south, leaves_across = (
        a[order] for a in (region, value, y, x, south, leaves_across)
    )
    by_column = np.argsort(((region * width + x) * height + y) * 2 + south)
    partner = np.arange(len(x)) ^ 1
    below_or_above = np.empty_like(partner)
    below_or_above[by_column] = by_column[partner]
    walk, starts_ring = _walk(np.where(leaves_across, partner, below_or_above))
    # A region's first corner is its top left, which lies on its outer ring.
    starts_polygon = np.diff(region[walk], prepend=0) != 0
    return Outlines(x[walk], y[walk], value[walk], starts_ring, starts_polygon)


def _corners(padded: Array, regions: Array) -> list[Array]:
    """Where outlines turn: whose it is, its place, the directions of its two sides, and which one leaves."""
    a = padded[:-1, :-1]
    b = padded[:-1, 1:]
    c = padded[1:, :-1]
    d = padded[1:, 1:]
    y, x = np.nonzero(((a != b) | (c != d)) & ((a != c) | (b != d)))
    around = [[regions[y + down, x + right].astype(np.int64) for right in (0, 1)] for down in (0, 1)]
    found = []
    for south, east in ((0, 0), (0, 1), (1, 0), (1, 1)):
        own = around[south][east]
        beside = around[south][1 - east]
        over = around[1 - south][east]
        opposite = around[1 - south][1 - east]
        # Where a region meets itself at a point, its rings turn around the two other pixels. That gives a
        # hole that touches the outline, which is a valid polygon; a ring that touches itself is not.
        convex = (own > 0) & (own != beside) & (own != over) & (own != opposite)
        concave = (beside > 0) & (beside == over) & (own != beside)
        for turns, right, across in ((convex, east, south == east), (concave, 1 - east, south != east)):
            row = y[turns]
            col = x[turns]
            owner = row + south, col + right
            flags = (np.full(len(row), bool(flag)) for flag in (east, south, across))
            found.append((around[south][right][turns], padded[owner], row, col, *flags))
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def _walk(following: Array) -> tuple[Array, Array]:
    """The corners of each ring in turn, from its first, and which steps of that walk start a ring."""
    count = len(following)

    def graph(links: Array) -> csr_array:
        return csr_array((np.ones(count), links.astype(np.int32), np.arange(count + 1, dtype=np.int32)))

    ring_count, ring = connected_components(graph(following), connection="strong")
    firsts = np.empty(ring_count, np.int64)
    firsts[ring[::-1]] = np.arange(count)[::-1]
    firsts.sort()
    # Leading each ring into the next makes one path, which a single search follows.
    redirected = np.arange(count)
    redirected[firsts] = np.roll(firsts, -1)
    walk = breadth_first_order(graph(redirected[following]), 0, return_predecessors=False)
    is_first = np.zeros(count, bool)
    is_first[firsts] = True
    return walk, is_first[walk]
