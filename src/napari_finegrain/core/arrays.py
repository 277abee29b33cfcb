"""Array types, and scratch arrays that move to disk when they are large."""

import math
import mmap
import tempfile
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

IN_MEMORY_BYTES = 110 * 2**20  # a 1 cm² biopsy's features


class Sliceable(Protocol):
    """An array that may be read only when it is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, key: Any, /) -> Any: ...


def scratch(shape: tuple[int, ...], dtype: DTypeLike, *, on_disk: bool = False) -> Array:
    """Zeros, backed by a nameless temporary file when large."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size == 0 or (size <= IN_MEMORY_BYTES and not on_disk):
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype=dtype, mode="w+", shape=shape)


def release(*arrays: object) -> None:
    """Let the system drop the touched pages of disk-backed arrays. Their values stay on disk."""
    for array in arrays:
        if (
            isinstance(array, np.memmap)
            and isinstance(array.base, mmap.mmap)
            and hasattr(mmap, "MADV_DONTNEED")
        ):
            array.base.madvise(mmap.MADV_DONTNEED)


def has_data(bands: Array) -> Array:
    """Where no band of a (band, ...) array is NaN."""
    return np.asarray(~np.isnan(bands).any(axis=0))


def winner(scores: Array) -> Array:
    """`argmax` over a short first axis, several times faster than NumPy's."""
    best, index = scores[0].copy(), np.zeros(scores.shape[1:], np.uint8)
    for k in range(1, len(scores)):
        np.maximum(index, (scores[k] > best) * np.uint8(k), out=index)
        np.maximum(best, scores[k], out=best)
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
    strips = array.reshape(*lead, rows // down, down, cols).sum(axis=-2, dtype=np.float32)
    total: Array = sum((strips[..., k::across] for k in range(1, across)), strips[..., ::across])
    return total / np.float32(down * across)
