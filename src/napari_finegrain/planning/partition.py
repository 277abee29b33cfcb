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

_FAR = 2**30  # beyond any row or column


def of_every_rectangle(cells: Array, combine: np.ufunc) -> Array:
    """Return every rectangle's value as (..., 2 x rows, 2 x cols), by combining those of its cells."""
    *leading, rows, cols = cells.shape
    values = np.zeros((*leading, 2 * rows, 2 * cols), cells.dtype)
    values[..., rows:, cols:] = cells
    for whole, first, second in _levels(cols // 2):
        values[..., whole] = combine(values[..., first], values[..., second])
    for whole, first, second in _levels(rows // 2):
        values[..., whole, :] = combine(values[..., first, :], values[..., second, :])
    return values


def tight_boxes(grid: TileGrid, wanted: Array) -> Array:
    """Return each rectangle's box around its wanted pixels, or zeros, as (2 x rows, 2 x cols, 4)."""
    row_starts = np.flatnonzero(np.diff(grid.row_of, prepend=-1))
    col_starts = np.flatnonzero(np.diff(grid.col_of, prepend=-1))
    row_is_wanted = np.logical_or.reduceat(wanted, col_starts, axis=1)  # (pixel row, cell col)
    col_is_wanted = np.logical_or.reduceat(wanted, row_starts, axis=0)  # (cell row, pixel col)
    rows = np.arange(wanted.shape[0])[:, None]
    cols = np.arange(wanted.shape[1])
    tops = np.minimum.reduceat(np.where(row_is_wanted, rows, _FAR), row_starts, axis=0)
    lefts = np.minimum.reduceat(np.where(col_is_wanted, cols, _FAR), col_starts, axis=1)
    bottoms = np.maximum.reduceat(row_is_wanted * (rows + 1), row_starts, axis=0)
    rights = np.maximum.reduceat(col_is_wanted * (cols + 1), col_starts, axis=1)
    tops = of_every_rectangle(tops, np.minimum)
    lefts = of_every_rectangle(lefts, np.minimum)
    bottoms = of_every_rectangle(bottoms, np.maximum)
    rights = of_every_rectangle(rights, np.maximum)
    has_wanted = bottoms > 0
    return np.asarray(np.stack([tops, lefts, bottoms, rights], axis=-1) * has_wanted[..., None])


def best_partitions(values: Array) -> list[Array]:
    """Return the partition with the highest sum, for each of some (2 x rows, 2 x cols) values.

    A partition is (rectangle, 2): each rectangle's number down and its number across.
    """
    best = values.copy()
    rows = values.shape[1] // 2
    cols = values.shape[2] // 2
    for down, upper, lower in _levels(rows):
        is_taller_than_a_cell = down.start < rows
        if is_taller_than_a_cell:
            np.maximum(best[:, down], best[:, upper] + best[:, lower], out=best[:, down])
        for across, left, right in _levels(cols // 2):
            halves = best[:, down, left] + best[:, down, right]
            np.maximum(best[:, down, across], halves, out=best[:, down, across])
    return list(map(_retraced, values, best, strict=True))


@lru_cache(maxsize=2**14)
def cells_of(rectangle: tuple[int, int], shape: tuple[int, ...]) -> Window:
    """Return the cells of the rectangle with these numbers, in a grid of this shape."""
    down, across = rectangle
    rows, cols = shape
    top, bottom = _span(down, rows)
    left, right = _span(across, cols)
    return Window(top, left, bottom, right)


def _span(number: int, cells: int) -> tuple[int, int]:
    """Return the first cell and the end of the part with this number, in a side of so many cells."""
    halvings = number.bit_length() - 1
    parts = 2**halvings
    length = cells // parts
    start = (number - parts) * length
    return start, start + length


def _levels(count: int) -> Iterator[tuple[slice, slice, slice]]:
    """Yield each level's parts with their first and second halves, from `count` parts up to the whole."""
    while count:
        parts = slice(count, 2 * count)
        first_halves = slice(2 * count, 4 * count, 2)
        second_halves = slice(2 * count + 1, 4 * count, 2)
        yield parts, first_halves, second_halves
        count //= 2


def _retraced(values: Array, best: Array) -> Array:
    """Return the partition that reaches the best sum, by following its cuts down from the whole grid."""
    partition = []
    waiting = [(1, 1)]
    while waiting:
        down, across = waiting.pop()
        best_sum = best[down, across]
        upper = 2 * down
        left = 2 * across
        if best_sum == values[down, across]:
            partition.append((down, across))
        elif upper < len(best) and best_sum == best[upper, across] + best[upper + 1, across]:
            waiting += [(upper, across), (upper + 1, across)]
        else:
            waiting += [(down, left), (down, left + 1)]
    return np.array(partition)
