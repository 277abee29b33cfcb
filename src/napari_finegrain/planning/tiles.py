"""The tiles, or an instrument's frames, laid over the LI grid from its top-left corner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array

_LONGEST_STRIDED_RUN = 8  # pixels


@dataclass(frozen=True)
class TileGrid:
    """A pixel belongs to the tile that holds its centre. A tile is at least one pixel."""

    pixels: tuple[int, int]
    side: tuple[float, float]  # in LI pixels
    step: int = 1  # its maps hold only every so many rows and columns, no more than a tile's side

    @property
    def kept(self) -> tuple[slice, slice]:
        """The rows and columns that its maps hold."""
        height, width = self.pixels
        first_row = min(self.step, height) // 2
        first_col = min(self.step, width) // 2
        return slice(first_row, height, self.step), slice(first_col, width, self.step)

    @cached_property
    def row_of(self) -> Array:
        """The row of tiles in which each kept row of pixels lies."""
        return self._tile_of(axis=0)

    @cached_property
    def col_of(self) -> Array:
        """The column of tiles in which each kept column of pixels lies."""
        return self._tile_of(axis=1)

    def _tile_of(self, axis: int) -> Array:
        centres = np.arange(self.pixels[axis])[self.kept[axis]] + 0.5
        return np.asarray(centres / self.side[axis], np.intp)

    @property
    def shape(self) -> tuple[int, int]:
        last_row = int((self.pixels[0] - 0.5) / self.side[0])
        last_col = int((self.pixels[1] - 0.5) / self.side[1])
        return last_row + 1, last_col + 1

    @cached_property
    def _col_starts(self) -> Array:
        return _starts(self.col_of)

    def add(self, totals: Array, values: Array, top: int = 0) -> None:
        """Add whole rows of (..., row, col) pixel values, the first being row `top`, to their tiles."""
        rows = self.row_of[top : top + values.shape[-2]]
        by_tile_row = _combine(np.add, values.mT, _starts(rows), totals.dtype).mT
        by_tile = _combine(np.add, by_tile_row, self._col_starts, totals.dtype)
        totals[..., rows[0] : rows[-1] + 1, : len(self._col_starts)] += by_tile

    def sum(self, values: Array) -> Array:
        totals = np.zeros(self.shape, np.float32)
        self.add(totals, values)
        return totals

    def min(self, values: Array) -> Array:
        by_tile_row = _combine(np.minimum, values.T, _starts(self.row_of), values.dtype).T
        return _combine(np.minimum, by_tile_row, self._col_starts, values.dtype)

    def spread(self, tiles: Array) -> Array:
        """Return, for each pixel, the value of its tile."""
        return np.asarray(tiles.take(self.row_of, axis=-2).take(self.col_of, axis=-1))


def _starts(tile_of: Array) -> Array:
    """Return the position of each tile's first pixel."""
    return np.flatnonzero(np.diff(tile_of, prepend=-1))


def _combine(operation: np.ufunc, values: Array, starts: Array, dtype: np.dtype) -> Array:
    """Return `reduceat` on the last axis. For short, even runs, strided slices are many times faster."""
    length = values.shape[-1]
    run = int(starts[1]) if len(starts) > 1 else length
    last_run = length - starts[-1]
    if run > _LONGEST_STRIDED_RUN or last_run > run or (np.diff(starts) != run).any():
        return np.asarray(operation.reduceat(values, starts, axis=-1, dtype=dtype))
    combined = values[..., ::run].astype(dtype, order="K")
    for offset in range(1, run):
        next_values = values[..., offset::run]
        # The last run may be too short to have a value at this offset.
        reached = combined[..., : next_values.shape[-1]]
        operation(reached, next_values, out=reached)
    return combined
