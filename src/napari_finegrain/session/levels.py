"""Layer data that is computed only for what is in view."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array
from ..scan.stack import Stack

# Data within both limits is given to napari as one plain array.
_MAX_PLAIN_PIXELS = 1100**2
_MAX_PLAIN_VALUES = 2**23
# Levels are added until the longer side has at most this many pixels.
_SMALLEST_SIDE = 512


class Level:
    """A level holds every `step`-th row and column of an image, and reads them only when indexed.

    `read` takes slices for (row, col) or for (band, row, col). `axis` is the axis of the rows.
    """

    def __init__(
        self, read: Callable[..., Array], shape: tuple[int, ...], axis: int, step: int, dtype: DTypeLike
    ) -> None:
        self._read = read
        self._row_axis = axis
        self._step = step
        rows = math.ceil(shape[axis] / step)
        cols = math.ceil(shape[axis + 1] / step)
        self.shape = (*shape[:axis], rows, cols, *shape[axis + 2 :])
        self.dtype = np.dtype(dtype)
        self.ndim = len(shape)
        self.size = int(np.prod(self.shape))

    def __getitem__(self, key: Any) -> Array:
        keys = self._key_per_axis(key)
        spans = []
        for axis in range(self._row_axis + 2):
            wanted = range(self.shape[axis])[keys[axis]]
            if isinstance(wanted, range):
                keys[axis] = slice(None)
            else:
                # A single index is read as a span of one, whose axis is then dropped.
                wanted = range(wanted, wanted + 1)
                keys[axis] = 0
            step = self._step if axis >= self._row_axis else 1
            spans.append(slice(wanted.start * step, wanted.stop * step, wanted.step * step))
        return np.asarray(self._read(*spans)[tuple(keys)], self.dtype)

    def _key_per_axis(self, key: Any) -> list[Any]:
        """Return an index or a slice for each axis, with any ellipsis and missing axes filled in."""
        keys = list(key) if isinstance(key, tuple) else [key]
        for position, axis_key in enumerate(keys):
            if axis_key is Ellipsis:
                skipped_axes = self.ndim - len(keys) + 1
                keys[position : position + 1] = [slice(None)] * skipped_axes
                break
        return keys + [slice(None)] * (self.ndim - len(keys))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)


def layer_data(
    read: Callable[..., Array], shape: tuple[int, ...], dtype: DTypeLike, axis: int = 0
) -> Array | list[Level]:
    """Return a plain array for a core or a biopsy, and lazy levels for anything larger.

    `axis` is the axis of the rows. RGB is a last axis.
    """
    rows, cols = shape[axis : axis + 2]
    if rows * cols <= _MAX_PLAIN_PIXELS and np.prod(shape) <= _MAX_PLAIN_VALUES:
        return np.ascontiguousarray(Level(read, shape, axis, 1, dtype))
    steps = [1, 2]
    while max(rows, cols) / steps[-1] > _SMALLEST_SIDE:
        steps.append(2 * steps[-1])
    return [Level(read, shape, axis, step, dtype) for step in steps]


def stack_data(stack: Stack) -> Array | list[Level]:
    return layer_data(lambda *spans: stack.data[spans], stack.shape, stack.data.dtype, axis=1)
