"""The best way to cut a grid into rectangles by halving, by dynamic programming over all such rectangles.

A side of n cells, a power of two, has 2n - 1 halves, quarters and so on. They are numbered as in a heap:
1 is the whole side, and k is cut into 2k and 2k + 1. A rectangle is one of them down and one across.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ..core.arrays import Array
from ..core.windows import Window
from .tiles import TileGrid

_FAR = 2**30


def of_every_rectangle(cells: Array, combine: np.ufunc) -> Array:
    """(..., 2 x rows, 2 x cols), from each cell's value."""
    *lead, rows, cols = cells.shape
    values = np.zeros((*lead, 2 * rows, 2 * cols), cells.dtype)
    values[..., rows:, cols:] = cells
    for whole, first, second in _levels(cols // 2):
        values[..., whole] = combine(values[..., first], values[..., second])
    for whole, first, second in _levels(rows // 2):
        values[..., whole, :] = combine(values[..., first, :], values[..., second, :])
    return values


def tight_boxes(grid: TileGrid, wanted: Array) -> Array:
    """(2 x rows, 2 x cols, 4): each rectangle's box around its wanted pixels, or zeros."""
    row_starts, col_starts = (np.flatnonzero(np.diff(own, prepend=-1)) for own in (grid.row_of, grid.col_of))
    in_rows = np.logical_or.reduceat(wanted, col_starts, axis=1)
    in_cols = np.logical_or.reduceat(wanted, row_starts, axis=0)
    rows = np.arange(len(wanted))[:, None]
    cols = np.arange(wanted.shape[1])
    edges = [
        np.minimum.reduceat(np.where(in_rows, rows, _FAR), row_starts, axis=0),
        np.minimum.reduceat(np.where(in_cols, cols, _FAR), col_starts, axis=1),
        np.maximum.reduceat(in_rows * (rows + 1), row_starts, axis=0),
        np.maximum.reduceat(in_cols * (cols + 1), col_starts, axis=1),
    ]
    how = (np.minimum, np.minimum, np.maximum, np.maximum)
    boxes = np.stack([of_every_rectangle(*each) for each in zip(edges, how, strict=True)], axis=-1)
    return np.asarray(boxes * (boxes[..., 2:3] > 0))


def best_partitions(values: Array) -> list[Array]:
    """For each of some (2 x rows, 2 x cols) values, the (rectangle, 2) cover with the highest sum."""
    best = values.copy()
    rows = values.shape[1] // 2
    cols = values.shape[2] // 2
    for down, upper, lower in _levels(rows):
        if down.start < rows:
            np.maximum(best[:, down], best[:, upper] + best[:, lower], out=best[:, down])
        for across, left, right in _levels(cols // 2):
            halves = best[:, down, left] + best[:, down, right]
            np.maximum(best[:, down, across], halves, out=best[:, down, across])
    return [_leaves(*each) for each in zip(values, best, strict=True)]


@lru_cache(maxsize=2**14)
def cells_of(rectangle: tuple[int, int], shape: tuple[int, ...]) -> Window:
    """In a grid of this shape."""
    sides = [count >> (k.bit_length() - 1) for k, count in zip(rectangle, shape, strict=True)]
    top, left = (k * side - count for k, side, count in zip(rectangle, sides, shape, strict=True))
    return Window(top, left, top + sides[0], left + sides[1])


def _levels(count: int) -> Iterator[tuple[slice, slice, slice]]:
    """From the level with this many parts up to the whole: the parts, and their first and second halves."""
    while count:
        yield slice(count, 2 * count), slice(2 * count, 4 * count, 2), slice(2 * count + 1, 4 * count, 2)
        count //= 2


def _leaves(values: Array, best: Array) -> Array:
    leaves = []
    waiting = [(1, 1)]
    while waiting:
        row, col = waiting.pop()
        if best[row, col] == values[row, col]:
            leaves.append((row, col))
        elif 2 * row < len(best) and best[row, col] == best[2 * row, col] + best[2 * row + 1, col]:
            waiting += [(2 * row, col), (2 * row + 1, col)]
        else:
            waiting += [(row, 2 * col), (row, 2 * col + 1)]
    return np.array(leaves)
