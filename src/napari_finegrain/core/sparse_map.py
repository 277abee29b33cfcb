"""A fine map that is mostly zero, such as a person's marks on a whole slide.

It is never changed: a new one shares its untouched tiles with the old, so that undoing costs nothing.
"""

import hashlib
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
    """A mask whose corner lies at this fine pixel, and whose own pixels are `step` fine ones wide."""

    mask: Array
    top: int = 0
    left: int = 0
    step: int = 1

    @property
    def window(self) -> Window:
        """In fine pixels."""
        rows, cols = self.mask.shape
        return Window(self.top, self.left, self.top + rows * self.step, self.left + cols * self.step)

    def trimmed(self) -> Stroke:
        rows = np.flatnonzero(self.mask.any(axis=1))
        cols = np.flatnonzero(self.mask.any(axis=0))
        if not len(rows):
            return Stroke(np.zeros((0, 0), bool))
        own = self.mask[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
        return Stroke(
            own, self.top + int(rows[0]) * self.step, self.left + int(cols[0]) * self.step, self.step
        )

    def at(self, rows: Array, cols: Array) -> Array:
        """Whether it covers these fine rows and columns."""
        down = (rows - self.top) // self.step
        across = (cols - self.left) // self.step
        inside = (
            ((down >= 0) & (down < self.mask.shape[0]))[:, None]
            & (across >= 0)
            & (across < self.mask.shape[1])
        )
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
        """From a whole map at this scale."""
        empty = cls((values.shape[0] // scale, values.shape[1] // scale), scale)
        parts = (
            (key, values[empty.window_of(key).slices(scale)])
            for key in empty.keys_in(Window.whole(empty.grid))
        )
        return cls(empty.grid, scale, {key: own.astype(DTYPE) for key, own in parts if own.any()})

    @property
    def shape(self) -> tuple[int, int]:
        return self.grid[0] * self.scale, self.grid[1] * self.scale

    def window_of(self, key: tuple[int, int]) -> Window:
        """In LI pixels."""
        top = key[0] * SIDE
        left = key[1] * SIDE
        return Window(top, left, top + SIDE, left + SIDE).overlap(Window.whole(self.grid))

    def keys_in(self, window: Window) -> Iterator[tuple[int, int]]:
        top, left, bottom, right = window.overlap(Window.whole(self.grid))
        for row in range(top // SIDE, -(-bottom // SIDE)):
            yield from ((row, col) for col in range(left // SIDE, -(-right // SIDE)))

    def __getitem__(self, key: Any) -> Array:
        """By two slices, which may have steps."""
        spans = (*key, slice(None))[:2] if isinstance(key, tuple) else (key, slice(None))
        rows, cols = (np.arange(*span.indices(size)) for span, size in zip(spans, self.shape, strict=True))
        values = np.zeros((len(rows), len(cols)), DTYPE)
        side = SIDE * self.scale
        row_edges, col_edges = (
            np.searchsorted(own, np.arange(0, size + 2 * side, side))
            for own, size in zip((rows, cols), self.shape, strict=True)
        )
        for (row, col), tile in self.tiles.items():
            down = slice(*row_edges[row : row + 2])
            across = slice(*col_edges[col : col + 2])
            if down.start < down.stop and across.start < across.stop:
                values[down, across] = tile[rows[down] - row * side][:, cols[across] - col * side]
        return values

    def source(self, rows: slice, cols: slice) -> Array:
        return self[rows, cols]

    def painted(self, stroke: Stroke, value: int | Callable[[slice, slice], Array]) -> SparseMap:
        """`value` may be another map on this grid, from which to copy."""
        top, left, bottom, right = stroke.window
        reach = Window(
            top // self.scale, left // self.scale, -(-bottom // self.scale), -(-right // self.scale)
        )
        tiles = dict(self.tiles)
        for key in self.keys_in(reach):
            rows, cols = self.window_of(key).slices(self.scale)
            if (where := stroke.at(np.arange(rows.start, rows.stop), np.arange(cols.start, cols.stop))).any():
                own = np.where(where, value(rows, cols) if callable(value) else value, tiles.pop(key, 0))
                tiles |= {key: own.astype(DTYPE)} if own.any() else {}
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
        """Those that it holds, but 0."""
        return frozenset(
            int(own) for tile in self.tiles.values() for own in np.flatnonzero(np.bincount(tile.ravel()))
        ) - {0}

    @cached_property
    def coarse(self) -> Array:
        """On the LI grid: the commonest value but 0, where half the pixel or more has one."""
        values = np.zeros(self.grid, DTYPE)
        for key, tile in self.tiles.items():
            window = self.window_of(key)
            present = np.flatnonzero(np.bincount(tile.ravel()))
            present = present[present > 0]
            blocks = tile.reshape(window.shape[0], self.scale, -1, self.scale)
            counts = np.stack([(blocks == own).sum(axis=(1, 3)) for own in present])
            values[window.slices()] = present[counts.argmax(axis=0)] * (
                2 * counts.sum(axis=0) >= self.scale**2
            )
        return values

    @cached_property
    def touched(self) -> Array:
        """On the LI grid: where it has any value but 0."""
        touched = np.zeros(self.grid, bool)
        for key, tile in self.tiles.items():
            touched[self.window_of(key).slices()] = block_mean(tile > 0, self.scale) > 0
        return touched

    def area(self, within: Array | None = None) -> float:
        """Of all but 0, in LI pixels. `within` is a mask on the LI grid."""
        count = 0
        for key, tile in self.tiles.items():
            own = tile if within is None else tile * enlarge(within[self.window_of(key).slices()], self.scale)
            count += int(np.count_nonzero(own))
        return count / self.scale**2

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256()
        for key, tile in sorted(self.tiles.items()):
            digest.update(repr(key).encode() + tile.tobytes())
        return digest.digest()


def combined(operation: Callable[..., Any], *maps: SparseMap | None) -> SparseMap | None:
    """Pixel by pixel, where any has a value. None stands for all zeros, both going in and coming out."""
    present = [each for each in maps if each is not None]
    tiles = {}
    for key in {key for each in present for key in each.tiles}:
        blank = np.zeros(np.multiply(present[0].window_of(key).shape, present[0].scale), DTYPE)
        own = operation(*(blank if each is None else each.tiles.get(key, blank) for each in maps))
        if own.any():
            tiles[key] = np.asarray(own, DTYPE)
    return SparseMap(present[0].grid, present[0].scale, tiles) if tiles else None
