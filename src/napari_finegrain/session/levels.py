"""Layer data that is computed only for what is in view."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array
from ..scan.stack import Stack

_PLAIN_PIXELS = 1100**2
_PLAIN_VALUES = 2**23
_SMALLEST_SIDE = 512


class Level:
    """Every `step`-th row and column of something that is read by (row, col) or (band, row, col)."""

    def __init__(
        self, read: Callable[..., Array], shape: tuple[int, ...], axis: int, step: int, dtype: DTypeLike
    ) -> None:
        self._read, self._axis, self._step = read, axis, step  # `axis` is that of the rows
        self.shape = tuple(
            -(-size // step) if k in (axis, axis + 1) else size for k, size in enumerate(shape)
        )
        self.dtype = np.dtype(dtype)
        self.ndim = len(shape)
        self.size = int(np.prod(self.shape))

    def __getitem__(self, key: Any) -> Array:
        keys = [*(key if isinstance(key, tuple) else (key,))]
        if any(each is Ellipsis for each in keys):
            at = next(k for k, each in enumerate(keys) if each is Ellipsis)
            keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + 1)
        keys += [slice(None)] * (self.ndim - len(keys))
        spans = []
        for axis in range(self._axis + 2):
            wanted = range(self.shape[axis])[keys[axis]]
            step = self._step if axis >= self._axis else 1
            keys[axis], wanted = (
                (slice(None), wanted) if isinstance(wanted, range) else (0, range(wanted, wanted + 1))
            )
            spans.append(slice(wanted.start * step, wanted.stop * step, wanted.step * step))
        return np.asarray(self._read(*spans)[tuple(keys)], self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)


def layer_data(
    read: Callable[..., Array], shape: tuple[int, ...], dtype: DTypeLike, axis: int = 0
) -> Array | list[Level]:
    """A plain array for a core or a biopsy, and lazy levels for anything larger. RGB is a last axis."""
    rows, cols = shape[axis : axis + 2]
    if rows * cols <= _PLAIN_PIXELS and np.prod(shape) <= _PLAIN_VALUES:
        return np.ascontiguousarray(Level(read, shape, axis, 1, dtype))
    steps = [2**k for k in range(32) if k < 2 or max(rows, cols) / 2**k > _SMALLEST_SIDE / 2]
    return [Level(read, shape, axis, step, dtype) for step in steps]


def stack_data(stack: Stack) -> Array | list[Level]:
    return layer_data(lambda *spans: stack.data[spans], stack.shape, stack.data.dtype, axis=1)
