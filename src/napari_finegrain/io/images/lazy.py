"""A (band, row, col) array that is read from its file only when it is indexed."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...core.arrays import Array, Sliceable
from ...core.errors import FinegrainError
from ..files import reading
from ..limits import check_shape

STRIDED_READ_BYTES = 64 * 2**20


class LazyCube(ABC):
    """This gives NumPy indexing on top of `read_window`.

    No file stays open between reads, so threads share nothing.
    """

    ndim = 3

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.path = path
        self.shape = tuple(map(int, shape))
        self.dtype: np.dtype[Any] = np.dtype(dtype).newbyteorder("=")
        self.token = uuid.uuid4().hex
        check_shape(path, *self.shape)
        if self.dtype.kind not in "biuf":
            raise FinegrainError(f"{path} holds {self.dtype.name} values. Export it as real numbers.")

    @abstractmethod
    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        """Return a (band, row, col) window.

        The bands are distinct and ascending. The slices are in range, are not empty, and have no step.
        """

    def empty_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        return np.empty((len(bands), rows.stop - rows.start, cols.stop - cols.start), self.dtype)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    def __len__(self) -> int:
        return self.shape[0]

    def __dask_tokenize__(self) -> str:
        return self.token

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Any:
        keys = _three_keys(key)
        bands = _positions(keys[0], self.shape[0])
        rows = _positions(keys[1], self.shape[1])
        cols = _positions(keys[2], self.shape[2])
        if isinstance(rows, range) and isinstance(cols, range) and np.ndim(bands) <= 1:
            return self._read_grid(np.asarray(bands, np.intp), rows, cols)
        # Read the box around the positions, and leave NumPy's rules for mixed indices to NumPy.
        distinct, inverse = np.unique(np.asarray(bands, np.intp), return_inverse=True)
        band_key: Any = inverse.reshape(np.shape(bands))
        if isinstance(bands, range):
            band_key = slice(None, None, 1 if bands.step > 0 else -1)
        row_span, row_key = _around(rows)
        col_span, col_key = _around(cols)
        return self._read_grid(distinct, row_span, col_span)[band_key, row_key, col_key]

    def _read_grid(self, bands: Array, rows: range, cols: range) -> Array:
        if not (bands.size and rows and cols):
            return np.empty((*bands.shape, len(rows), len(cols)), self.dtype)
        wanted = bands.ravel().tolist()
        distinct = sorted(set(wanted))
        # A thumbnail is read a few rows at a time, so that it never needs the full-size image in memory.
        line_bytes = len(distinct) * abs(rows.step) * abs(cols.step) * len(cols) * self.dtype.itemsize
        dense = rows.step == cols.step == 1
        step = len(rows) if dense else max(1, STRIDED_READ_BYTES // line_bytes)
        parts = []
        for start in range(0, len(rows), step):
            with reading(self.path):
                part = self.read_window(distinct, _bounds(rows[start : start + step]), _bounds(cols))
            parts.append(np.ascontiguousarray(part[:, :: rows.step, :: cols.step], self.dtype))
        window = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        if wanted != distinct:
            window = window[np.searchsorted(distinct, wanted)]
        return window if bands.ndim else window[0]


class JoinedBands(LazyCube):
    """This joins cubes one after another. They have the same size and the same number of bands."""

    def __init__(self, path: Path, parts: Sequence[Sliceable]) -> None:
        self._parts = parts
        self._bands_per_part, rows, cols = parts[0].shape
        dtype = np.result_type(*{part.dtype for part in parts})
        super().__init__(path, (self._bands_per_part * len(parts), rows, cols), dtype)

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        window = self.empty_window(bands, rows, cols)
        for plane, band in zip(window, bands, strict=True):
            part, band_in_part = divmod(band, self._bands_per_part)
            plane[:] = self._parts[part][band_in_part, rows, cols]
        return window


def overlaps(span: slice, step: int, size: int) -> Iterator[tuple[int, slice, slice, bool]]:
    """Yield each segment that the span overlaps, along an axis of `size` pixels in segments of `step`.

    Each comes as its number, the part of it that is wanted, where that part goes in the span, and whether
    the part is the whole segment.
    """
    for number in range(span.start // step, (span.stop - 1) // step + 1):
        first = number * step
        start = max(first, span.start)
        stop = min(first + step, span.stop)
        in_segment = slice(start - first, stop - first)
        in_span = slice(start - span.start, stop - span.start)
        is_whole = start == first and stop == min(first + step, size)
        yield number, in_segment, in_span, is_whole


def _three_keys(key: Any) -> list[Any]:
    """Return an index for each axis. An ellipsis, or else the end, stands for those that were left out."""
    keys = list(key) if isinstance(key, tuple) else [key]
    gap = next((position for position, axis_key in enumerate(keys) if axis_key is Ellipsis), len(keys))
    keys = keys[:gap] + keys[gap + 1 :]
    if len(keys) > 3:
        raise IndexError("a stack has three axes")
    return keys[:gap] + [slice(None)] * (3 - len(keys)) + keys[gap:]


def _positions(key: Any, size: int) -> range | Array:
    return range(size)[key] if isinstance(key, slice) else np.asarray(np.arange(size)[key])


def _bounds(positions: range) -> slice:
    return slice(min(positions[0], positions[-1]), max(positions[0], positions[-1]) + 1)


def _around(positions: range | Array) -> tuple[range, Any]:
    """Return what to read along an axis, and how to index the result."""
    if isinstance(positions, range):
        return positions, slice(None)
    if not positions.size:
        return range(0), positions
    return range(positions.min(), positions.max() + 1), positions - positions.min()
