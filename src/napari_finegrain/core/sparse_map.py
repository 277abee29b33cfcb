"""A fine map that is mostly zero, such as a person's marks on a whole slide.

It is never changed: a new one shares its untouched tiles with the old, so that undoing costs nothing.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, block_mean, enlarge
from .windows import Window

SIDE = 24  # LI pixels along a tile
DTYPE = np.dtype(np.uint16)


@dataclass(frozen=True, eq=False)
class Stroke:
    """A stroke is a mask whose corner lies at a fine pixel, and whose pixels are `step` fine ones wide."""

    mask: Array
    top: int = 0
    left: int = 0
    step: int = 1

    @property
    def window(self) -> Window:
        """Return the window that the mask covers, in fine pixels."""
        rows, cols = self.mask.shape
        return Window(self.top, self.left, self.top + rows * self.step, self.left + cols * self.step)

    def trimmed(self) -> Stroke:
        rows = np.flatnonzero(self.mask.any(axis=1))
        cols = np.flatnonzero(self.mask.any(axis=0))
        if not len(rows):
            return Stroke(np.zeros((0, 0), bool))
        mask = self.mask[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
        top = self.top + int(rows[0]) * self.step
        left = self.left + int(cols[0]) * self.step
        return Stroke(mask, top, left, self.step)

    def at(self, rows: Array, cols: Array) -> Array:
        """Return a (row, col) mask of where the stroke covers these fine rows and columns."""
        down = (rows - self.top) // self.step
        across = (cols - self.left) // self.step
        rows_inside = (down >= 0) & (down < self.mask.shape[0])
        cols_inside = (across >= 0) & (across < self.mask.shape[1])
        inside = rows_inside[:, None] & cols_inside
        if not inside.any():
            return np.asarray(inside)
        return np.asarray(inside & self.mask.take(down, 0, mode="clip").take(across, 1, mode="clip"))


@dataclass(frozen=True, eq=False)
class SparseMap:
    grid: tuple[int, int]  # in LI pixels
    scale: int  # of its own pixels along one of those
    tiles: Mapping[tuple[int, int], Array] = field(default_factory=dict)  # none is all zero
    dtype = DTYPE

    @classmethod
    def of(cls, values: Array, scale: int = 1) -> SparseMap:
        """Return the sparse form of a whole map at this scale."""
        empty = cls((values.shape[0] // scale, values.shape[1] // scale), scale)
        tiles = {}
        for key in empty.keys_in(Window.whole(empty.grid)):
            tile = values[empty.window_of(key).slices(scale)]
            if tile.any():
                tiles[key] = tile.astype(DTYPE)
        return cls(empty.grid, scale, tiles)

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid[0] * self.scale, self.grid[1] * self.scale

    def window_of(self, key: tuple[int, int]) -> Window:
        """Return a tile's window, in LI pixels."""
        top = key[0] * SIDE
        left = key[1] * SIDE
        return Window(top, left, top + SIDE, left + SIDE).overlap(Window.whole(self.grid))

    def keys_in(self, window: Window) -> Iterator[tuple[int, int]]:
        top, left, bottom, right = window.overlap(Window.whole(self.grid))
        for row in range(top // SIDE, math.ceil(bottom / SIDE)):
            for col in range(left // SIDE, math.ceil(right / SIDE)):
                yield row, col

    def __getitem__(self, key: Any) -> Array:
        """Return the values under a slice of rows and, if given, one of columns. Both may have steps."""
        spans = key if isinstance(key, tuple) else (key,)
        row_span = spans[0]
        col_span = spans[1] if len(spans) > 1 else slice(None)
        height, width = self.shape
        rows = np.arange(*row_span.indices(height))
        cols = np.arange(*col_span.indices(width))
        values = np.zeros((len(rows), len(cols)), DTYPE)
        side = SIDE * self.scale
        # These say where each row and each column of tiles starts in `values`.
        row_edges = np.searchsorted(rows, np.arange(0, height + 2 * side, side))
        col_edges = np.searchsorted(cols, np.arange(0, width + 2 * side, side))
        for (row, col), tile in self.tiles.items():
            down = slice(*row_edges[row : row + 2])
            across = slice(*col_edges[col : col + 2])
            if down.start < down.stop and across.start < across.stop:
                values[down, across] = tile[rows[down] - row * side][:, cols[across] - col * side]
        return values

    def source(self, rows: slice, cols: slice) -> Array:
        return self[rows, cols]

    def painted(self, stroke: Stroke, value: int | Callable[[slice, slice], Array]) -> SparseMap:
        """Return the map with `value` under the stroke. It may be another map on this grid, to copy from."""
        top, left, bottom, right = stroke.window
        scale = self.scale
        li_window = Window(top // scale, left // scale, math.ceil(bottom / scale), math.ceil(right / scale))
        tiles = dict(self.tiles)
        for key in self.keys_in(li_window):
            rows, cols = self.window_of(key).slices(scale)
            covered = stroke.at(np.arange(rows.start, rows.stop), np.arange(cols.start, cols.stop))
            if not covered.any():
                continue
            paint = value(rows, cols) if callable(value) else value
            tile = np.where(covered, paint, tiles.pop(key, 0))
            if tile.any():
                tiles[key] = tile.astype(DTYPE)
        return SparseMap(self.grid, self.scale, tiles)

    def rescaled(self, scale: int) -> SparseMap:
        if scale == self.scale:
            return self
        middles = (np.arange(SIDE * scale) + 0.5) * self.scale // scale
        tiles = {}
        for key, tile in self.tiles.items():
            rows, cols = (middles[: size * scale].astype(int) for size in self.window_of(key).shape)
            tiles[key] = tile[rows][:, cols]
        return SparseMap(self.grid, scale, {key: tile for key, tile in tiles.items() if tile.any()})

    @cached_property
    def values(self) -> frozenset[int]:
        """Return the values that the map holds, other than 0."""
        return frozenset(int(value) for tile in self.tiles.values() for value in _values_in(tile))

    @cached_property
    def coarse(self) -> Array:
        """Return each LI pixel's commonest value other than 0, where half the pixel or more has a value."""
        values = np.zeros(self.grid, DTYPE)
        for key, tile in self.tiles.items():
            window = self.window_of(key)
            present = _values_in(tile)
            blocks = tile.reshape(window.shape[0], self.scale, -1, self.scale)
            counts = np.stack([(blocks == value).sum(axis=(1, 3)) for value in present])
            is_half_filled = 2 * counts.sum(axis=0) >= self.scale**2
            values[window.slices()] = present[counts.argmax(axis=0)] * is_half_filled
        return values

    @cached_property
    def touched(self) -> Array:
        """Return a mask of the LI pixels that hold any value other than 0."""
        touched = np.zeros(self.grid, bool)
        for key, tile in self.tiles.items():
            touched[self.window_of(key).slices()] = block_mean(tile > 0, self.scale) > 0
        return touched

    def area(self, within: Array | None = None) -> float:
        """Return the area of all values other than 0, in LI pixels. `within` is a mask on the LI grid."""
        count = 0
        for key, tile in self.tiles.items():
            if within is not None:
                tile = tile * enlarge(within[self.window_of(key).slices()], self.scale)
            count += int(np.count_nonzero(tile))
        return count / self.scale**2

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for key, tile in sorted(self.tiles.items()):
            digest.update(repr(key).encode() + tile.tobytes())
        return digest.digest()


def _values_in(tile: Array) -> Array:
    """Return the distinct values of a tile, other than 0."""
    present = np.flatnonzero(np.bincount(tile.ravel()))
    return present[present > 0]


def combined(operation: Callable[..., Any], *maps: SparseMap | None) -> SparseMap | None:
    """Return `operation` of the maps, pixel by pixel, wherever any of them has a value.

    None stands for all zeros, both going in and coming out.
    """
    present = [sparse_map for sparse_map in maps if sparse_map is not None]
    if not present:
        return None
    first = present[0]
    keys = {key for sparse_map in present for key in sparse_map.tiles}
    tiles = {}
    for key in keys:
        blank = np.zeros(np.multiply(first.window_of(key).shape, first.scale), DTYPE)
        operands = [blank if sparse_map is None else sparse_map.tiles.get(key, blank) for sparse_map in maps]
        tile = operation(*operands)
        if tile.any():
            tiles[key] = np.asarray(tile, DTYPE)
    return SparseMap(first.grid, first.scale, tiles) if tiles else None
