"""Uncompressed numbers in a file, in any axis order."""

import mmap
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ...core.arrays import Array
from ..limits import check_holds
from .lazy import LazyCube

MAPPED_BYTES = 64 * 2**20


class RawCube(LazyCube):
    """This cube is read in place from the bytes of a file.

    `axes` names the stored axes, slowest first: "byx" is band-sequential and "yxb" is by pixel.
    `gap` is the number of bytes between one run along the fastest axis and the next.
    """

    def __init__(
        self,
        path: Path,
        offset: int,
        dtype: DTypeLike,
        stored_shape: Sequence[int],
        axes: str,
        *,
        bottom_up: bool = False,
        gap: int = 0,
    ) -> None:
        order = [axes.index(axis) for axis in "byx"]
        super().__init__(path, tuple(stored_shape[index] for index in order), dtype)
        self._file = path.absolute()
        self._stored_dtype = np.dtype(dtype)
        slow, middle, fast = map(int, stored_shape)
        run_bytes = fast * self.dtype.itemsize + gap
        stored_strides = (middle * run_bytes, run_bytes, self.dtype.itemsize)
        self._strides = [stored_strides[index] for index in order]
        self._offset = offset
        self._end = offset + slow * middle * run_bytes - gap
        self._bottom_up = bottom_up
        check_holds(path, self._end)

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        check_holds(self._file, self._end)
        window = self.empty_window(bands, rows, cols)
        band_stride, row_stride, col_stride = self._strides
        line_bytes = max(row_stride, col_stride)
        if band_stride > line_bytes:
            line_bytes *= len(bands)
        step = max(1, MAPPED_BYTES // line_bytes)
        by_row = row_stride >= col_stride
        line_count = window.shape[1] if by_row else window.shape[2]
        # Reading ahead would fetch every band of a line-interleaved file for the sake of a few.
        scattered = min(self._strides) < band_stride < line_bytes and len(bands) < self.shape[0] / 8
        # Mapped pages count as resident until they are unmapped, so each few lines get a map of their own.
        with self._file.open("rb") as file:
            for start in range(0, line_count, step):
                lines = slice(start, start + step)
                part = (lines, slice(None)) if by_row else (slice(None), lines)
                mapped = mmap.mmap(file.fileno(), self._end, access=mmap.ACCESS_READ)
                if scattered and sys.platform != "win32":
                    mapped.madvise(mmap.MADV_RANDOM)
                cube: Array = np.ndarray(self.shape, self._stored_dtype, mapped, self._offset, self._strides)
                upright = cube[:, ::-1] if self._bottom_up else cube
                window[:, *part] = upright[:, rows, cols][bands, *part]
        return window
