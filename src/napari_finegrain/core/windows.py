"""Rectangles of LI pixels, by which large images are worked through."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .arrays import Array


class Window(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Window:
        return cls(0, 0, shape[-2], shape[-1])

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def slices(self, scale: int = 1) -> tuple[slice, slice]:
        """Return the window's rows and columns on a grid `scale` times as fine."""
        return slice(self.top * scale, self.bottom * scale), slice(self.left * scale, self.right * scale)

    def inside(self, outer: Window) -> Window:
        """Return this window, counted from the corner of `outer`."""
        top = outer.top
        left = outer.left
        return Window(self.top - top, self.left - left, self.bottom - top, self.right - left)

    def overlap(self, other: Window) -> Window:
        top = max(self.top, other.top)
        left = max(self.left, other.left)
        bottom = min(self.bottom, other.bottom)
        right = min(self.right, other.right)
        return Window(top, left, max(top, bottom), max(left, right))

    def grown(self, margin: int, shape: tuple[int, int], align: int = 1) -> Window:
        """Return the window with a margin, widened to multiples of `align`, within an image of `shape`."""
        top = (self.top - margin) // align * align
        left = (self.left - margin) // align * align
        bottom = math.ceil((self.bottom + margin) / align) * align
        right = math.ceil((self.right + margin) / align) * align
        return Window(top, left, bottom, right).overlap(Window.whole(shape))

    def tiles(self, height: int, width: int | None = None) -> Iterator[Window]:
        width = width or height
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Window(top, left, min(top + height, self.bottom), min(left + width, self.right))

    def even_tiles(self, side: int) -> Iterator[Window]:
        """Yield tiles of about this side, with no sliver left over."""
        height, width = self.shape
        tiles_down = max(1, round(height / side))
        tiles_across = max(1, round(width / side))
        return self.tiles(math.ceil(height / tiles_down), math.ceil(width / tiles_across))

    def strips(self, pixels: int) -> Iterator[Window]:
        """Yield strips of whole rows, each of about `pixels` pixels."""
        width = self.shape[1]
        return self.tiles(max(1, pixels // width), width)


def bounds_of(mask: Array, window: Window) -> Window | None:
    """Return the least window around the true pixels of a mask that covers `window`, or None if none is."""
    rows = np.flatnonzero(mask.any(axis=1)).tolist()
    cols = np.flatnonzero(mask.any(axis=0)).tolist()
    if not rows:
        return None
    top = window.top
    left = window.left
    return Window(top + rows[0], left + cols[0], top + rows[-1] + 1, left + cols[-1] + 1)
