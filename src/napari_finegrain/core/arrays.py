"""Array types, and a few quick operations on maps."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Sliceable(Protocol):
    """This is an array that may be read only when it is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, key: Any, /) -> Any: ...


def has_data(bands: Array) -> Array:
    """Return where no band of a (band, ...) array is NaN."""
    return np.asarray(~np.isnan(bands).any(axis=0))


def winner(scores: Array) -> Array:
    """Return the `argmax` over a short first axis, several times faster than NumPy does."""
    best = scores[0].copy()
    index = np.zeros(scores.shape[1:], np.uint8)
    for candidate in range(1, len(scores)):
        np.maximum(index, (scores[candidate] > best) * np.uint8(candidate), out=index)
        np.maximum(best, scores[candidate], out=best)
    return index


def enlarge(array: Array, factor: int) -> Array:
    """Repeat each pixel of the last two axes."""
    return array if factor == 1 else array.repeat(factor, axis=-1).repeat(factor, axis=-2)


def block_mean(array: Array, down: int, across: int | None = None) -> Array:
    """Average blocks of the last two axes, which must hold whole blocks."""
    across = across or down
    if down == across == 1:
        return array.astype(np.float32, copy=False)
    *lead, rows, cols = array.shape
    # Small blocks of bytes add up faster as integers.
    is_narrow = array.dtype in (np.uint8, bool) and down * across <= 256
    sum_type = np.uint16 if is_narrow else np.float32
    strips = array.reshape(*lead, rows // down, down, cols).sum(axis=-2, dtype=sum_type)
    total: Array = sum((strips[..., offset::across] for offset in range(1, across)), strips[..., ::across])
    return total / np.float32(down * across)


def pooled(values: Array, shape: tuple[int, ...]) -> Array:
    """Return a map on any finer grid, averaged onto the LI grid of this shape."""
    return block_mean(values, values.shape[-1] // shape[-1])
