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
    """These are pixel corners, ring after ring. Each polygon's outer ring comes before its holes."""

    x: Array
    y: Array
    value: Array  # the label of the corner's polygon
    starts_ring: Array
    starts_polygon: Array


def trace(labels: Array) -> Outlines:
    """Return a polygon for each set of equal non-zero pixels that are joined by their sides."""
    padded = np.pad(labels, 1)
    regions = label(padded, connectivity=1)
    region, value, y, x, east, south, leaves_across = _corners(padded, regions)
    height, width = padded.shape
    if not len(x):
        no_flags = np.zeros(0, bool)
        return Outlines(x, y, value, no_flags, no_flags)
    # Sorted along rows, a region's corners pair up as the ends of its horizontal sides.
    by_row = np.argsort(((region * height + y) * width + x) * 2 + east)
    region = region[by_row]
    value = value[by_row]
    y = y[by_row]
    x = x[by_row]
    south = south[by_row]
    leaves_across = leaves_across[by_row]
    row_partner = np.arange(len(x)) ^ 1  # pairs 0 with 1, 2 with 3, and so on
    # Sorted along columns, they pair up as the ends of its vertical sides.
    by_column = np.argsort(((region * width + x) * height + y) * 2 + south)
    column_partner = np.empty_like(row_partner)
    column_partner[by_column] = by_column[row_partner]
    following = np.where(leaves_across, row_partner, column_partner)
    walk, starts_ring = _walk(following)
    # A region's first corner is its top left, which lies on its outer ring.
    starts_polygon = np.diff(region[walk], prepend=0) != 0
    return Outlines(x[walk], y[walk], value[walk], starts_ring, starts_polygon)


def _corners(padded: Array, regions: Array) -> list[Array]:
    """Return seven arrays, each with an entry for every corner at which an outline turns.

    They are its region, its label, its y and x, whether its horizontal side runs east, whether its
    vertical side runs south, and whether the outline leaves it by the horizontal side.
    """
    top_left = padded[:-1, :-1]
    top_right = padded[:-1, 1:]
    bottom_left = padded[1:, :-1]
    bottom_right = padded[1:, 1:]
    # An outline can turn only where the four pixels around a point differ both across and down.
    y, x = np.nonzero(
        ((top_left != top_right) | (bottom_left != bottom_right))
        & ((top_left != bottom_left) | (top_right != bottom_right))
    )
    around = [[regions[y + down, x + right].astype(np.int64) for right in (0, 1)] for down in (0, 1)]
    batches = []
    for south, east in ((0, 0), (0, 1), (1, 0), (1, 1)):
        pixel = around[south][east]
        beside = around[south][1 - east]
        over = around[1 - south][east]
        opposite = around[1 - south][1 - east]
        # Where a region meets itself at a point, its rings turn around the two other pixels. That gives a
        # hole that touches the outline, which is a valid polygon; a ring that touches itself is not.
        convex = (pixel > 0) & (pixel != beside) & (pixel != over) & (pixel != opposite)
        concave = (beside > 0) & (beside == over) & (pixel != beside)
        # A convex corner belongs to the pixel's region, and a concave one to the region beside it.
        kinds = ((convex, east, south == east), (concave, 1 - east, south != east))
        for turns, owner_east, leaves_across in kinds:
            row = y[turns]
            col = x[turns]
            region = around[south][owner_east][turns]
            value = padded[row + south, col + owner_east]
            flags = [np.full(len(row), bool(flag)) for flag in (east, south, leaves_across)]
            batches.append((region, value, row, col, *flags))
    return [np.concatenate(column) for column in zip(*batches, strict=True)]


def _walk(following: Array) -> tuple[Array, Array]:
    """Return the corners of each ring in turn, from its first, and which steps of that walk start a ring."""
    count = len(following)

    def graph(links: Array) -> csr_array:
        return csr_array((np.ones(count), links.astype(np.int32), np.arange(count + 1, dtype=np.int32)))

    ring_count, ring = connected_components(graph(following), connection="strong")
    firsts = np.empty(ring_count, np.int64)
    # The last write wins, so writing backwards leaves each ring's lowest corner.
    firsts[ring[::-1]] = np.arange(count)[::-1]
    firsts.sort()
    # Leading each ring into the next makes one path, which a single search follows.
    redirected = np.arange(count)
    redirected[firsts] = np.roll(firsts, -1)
    walk = breadth_first_order(graph(redirected[following]), 0, return_predecessors=False)
    is_first = np.zeros(count, bool)
    is_first[firsts] = True
    return walk, is_first[walk]
