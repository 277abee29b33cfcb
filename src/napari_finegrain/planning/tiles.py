"""The tiles, or an instrument's frames, laid over the LI grid from its top-left corner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array


@dataclass(frozen=True)
class TileGrid:
    """A pixel belongs to the tile that holds its centre. A tile is at least one pixel."""

    pixels: tuple[int, int]
    side: tuple[float, float]  # in LI pixels
    step: int = 1  # its maps hold only every so many rows and columns, no more than a tile's side

    @property
    def kept(self) -> tuple[slice, slice]:
        """The rows and columns that its maps hold."""
        rows, cols = (slice(min(self.step, size) // 2, size, self.step) for size in self.pixels)
        return rows, cols

    @cached_property
    def row_of(self) -> Array:
        return np.asarray(((np.arange(self.pixels[0])[self.kept[0]] + 0.5) / self.side[0]), np.intp)

    @cached_property
    def col_of(self) -> Array:
        return np.asarray((np.arange(self.pixels[1])[self.kept[1]] + 0.5) / self.side[1], np.intp)

    @property
    def shape(self) -> tuple[int, int]:
        return int((self.pixels[0] - 0.5) / self.side[0]) + 1, int((self.pixels[1] - 0.5) / self.side[1]) + 1

    @cached_property
    def _col_starts(self) -> Array:
        return _starts(self.col_of)

    def add(self, totals: Array, values: Array, top: int = 0) -> None:
        """Add whole rows of (..., row, col) pixel values, the first being row `top`, to their tiles."""
        rows = self.row_of[top : top + values.shape[-2]]
        down = _combine(np.add, values.swapaxes(-1, -2), _starts(rows), totals.dtype).swapaxes(-1, -2)
        totals[..., rows[0] : rows[-1] + 1, : len(self._col_starts)] += _combine(
            np.add, down, self._col_starts, totals.dtype
        )

    def sum(self, values: Array) -> Array:
        totals = np.zeros(self.shape, np.float32)
        self.add(totals, values)
        return totals

    def max(self, values: Array) -> Array:
        """Ignoring NaN."""
        down = _combine(np.fmax, values.T, _starts(self.row_of), values.dtype).T
        return _combine(np.fmax, down, self._col_starts, values.dtype)

    def spread(
        self, tiles: Array, rows: Array | slice = slice(None), cols: Array | slice = slice(None)
    ) -> Array:
        """Each pixel's tile's value."""
        return np.asarray(tiles.take(self.row_of[rows], axis=-2).take(self.col_of[cols], axis=-1))


def _starts(tile_of: Array) -> Array:
    return np.flatnonzero(np.diff(tile_of, prepend=-1))


def _combine(how: np.ufunc, values: Array, starts: Array, dtype: np.dtype) -> Array:
    """`reduceat` on the last axis. For short, even runs, strided slices are many times faster."""
    step = int(starts[1]) if len(starts) > 1 else values.shape[-1]
    if step > 8 or (np.diff(starts) != step).any() or values.shape[-1] - starts[-1] > step:
        return np.asarray(how.reduceat(values, starts, axis=-1, dtype=dtype))
    result = values[..., ::step].astype(dtype, order="K")
    for k in range(1, step):
        more = values[..., k::step]
        how(result[..., : more.shape[-1]], more, out=result[..., : more.shape[-1]])
    return result
