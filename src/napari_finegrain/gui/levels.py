"""Layer data that is computed only for what is in view."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import Array

Source = Callable[[slice, slice], Array]  # from rows and columns, with steps, to their values

_PLAIN_PIXELS = 1100**2
_SMALLEST_SIDE = 512


class Level:
    """Every `step`-th row and column of a source. `before` and `after` are its other axes: bands, or RGB."""

    def __init__(
        self, source: Source, size: tuple[int, int], step: int, dtype: DTypeLike, before: tuple[int, ...], after: tuple[int, ...]
    ) -> None:
        self._source, self._step, self._rows_axis = source, step, len(before)
        self.shape = (*before, -(-size[0] // step), -(-size[1] // step), *after)
        self.dtype, self.ndim, self.size = np.dtype(dtype), len(self.shape), int(np.prod(self.shape))

    def __getitem__(self, key: Any) -> Array:
        keys = [*(key if isinstance(key, tuple) else (key,))]
        if any(each is Ellipsis for each in keys):
            at = next(k for k, each in enumerate(keys) if each is Ellipsis)
            keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + 1)
        keys += [slice(None)] * (self.ndim - len(keys))
        spans = []
        for axis in (self._rows_axis, self._rows_axis + 1):
            wanted = range(self.shape[axis])[keys[axis]]
            keys[axis], wanted = (slice(None), wanted) if isinstance(wanted, range) else (0, range(wanted, wanted + 1))
            spans.append(slice(wanted.start * self._step, wanted.stop * self._step, wanted.step * self._step))
        return np.asarray(self._source(*spans), self.dtype)[tuple(keys)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)


def layer_data(
    source: Source, size: tuple[int, int], dtype: DTypeLike, before: tuple[int, ...] = (), after: tuple[int, ...] = ()
) -> Array | list[Level]:
    """A plain array for a core or a biopsy, and lazy levels for anything larger."""
    if size[0] * size[1] <= _PLAIN_PIXELS:
        return np.ascontiguousarray(source(slice(0, size[0], 1), slice(0, size[1], 1)), dtype)
    steps = [2**k for k in range(32) if max(size) / 2**k > _SMALLEST_SIDE / 2]
    return [Level(source, size, step, dtype, before, after) for step in steps]


def of(array: Any) -> Source:
    return lambda rows, cols: array[..., rows, cols]


def coarse(source: Source, size: tuple[int, int], factor: int) -> Source:
    """A source on the LI grid of `size`, seen on one `factor` times as fine."""

    def fine(rows: slice, cols: slice) -> Array:
        wanted = [np.arange(*span.indices(n * factor)) // factor for span, n in zip((rows, cols), size, strict=True)]
        if not all(map(len, wanted)):
            return np.zeros([len(each) for each in wanted], np.uint8)
        steps = (max(1, (span.step or 1) // factor) for span in (rows, cols))
        down, across = (slice(own[0], own[-1] + 1, step) for own, step in zip(wanted, steps, strict=True))
        values = source(down, across).take((wanted[1] - across.start) // across.step, axis=1)
        return values.take((wanted[0] - down.start) // down.step, axis=0)

    return fine
