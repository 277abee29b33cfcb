"""Arrays that move to the temporary folder when they are large."""

import math
import mmap
import os
import tempfile
from contextlib import suppress
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array
from .errors import FinegrainError

IN_MEMORY_BYTES = 110 * 2**20  # a 1 cm² biopsy's features
_ZEROS = 2**24  # bytes that are written at once


def scratch(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros, which are backed by a nameless temporary file when they are large."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= IN_MEMORY_BYTES:
        return np.zeros(shape, dtype)
    try:
        with tempfile.TemporaryFile() as file:
            _reserve(file, size)
            values = np.memmap(file, dtype=dtype, mode="r+", shape=shape)
            # Large pages spare most page faults, but a system may lack them.
            with suppress(OSError):
                _advise(values.base, "MADV_HUGEPAGE")
            return values
    except OSError as error:
        raise FinegrainError(
            f"The temporary folder {tempfile.gettempdir()} cannot take another {size / 1e9:.2g} GB "
            f"({error.strerror}). Free some space there, or set TMPDIR to a larger disk."
        ) from error


def _reserve(file: IO[bytes], size: int) -> None:
    """Take the disk space now, because a mapped page that finds the disk full ends the process."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
        return
    for start in range(0, size, _ZEROS):
        file.write(bytes(min(_ZEROS, size - start)))
    file.flush()


def release(*arrays: object) -> None:
    """Let the system drop the touched pages of disk-backed arrays. Their values stay on disk."""
    for array in arrays:
        # A copy-on-write map has its changes in memory alone, so it must keep its pages.
        if isinstance(array, np.memmap) and array.mode != "c":
            _advise(array.base, "MADV_DONTNEED")


def _advise(mapping: object, advice: str) -> None:
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, advice):
        mapping.madvise(getattr(mmap, advice))
