"""Array types, and scratch arrays that move to disk when they are large."""

import math
import tempfile
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

IN_MEMORY_BYTES = 128 * 2**20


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
