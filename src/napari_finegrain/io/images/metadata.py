"""Applying what a file states about its pixels: which way up, which values are missing, and what they are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Sliceable
from ...core.errors import FinegrainError, MissingDetailError
from ...core.orientation import ORIENTATIONS, Orientation
from ...scan.stack import Stack
from .choice import Hints
from .lazy import LazyCube

_SAMPLED_SIDE = 48
_MOST_FRACTION = 2
_MOST_PERCENT = 200
_MOST_ABSORBANCE = 10


def oriented(stack: Stack, name: str) -> Stack:
    if name not in ORIENTATIONS:
        raise FinegrainError(f"{name!r} is no orientation. Choose from {', '.join(ORIENTATIONS)}.")
    way = ORIENTATIONS[name]
    size = stack.pixel_size_um
    if not any(way[1:]):
        return stack
    size = (size[1], size[0]) if size and way.transposed else size
    return replace(stack, data=_Oriented(stack.path or Path(stack.name), stack.data, way), pixel_size_um=size)


def without_no_data(path: Path, data: Sliceable, missing: Sequence[float]) -> Sliceable:
    missing = [value for value in missing if not np.isnan(value)]
    return _MissingAsNan(path, data, missing) if missing else data


def calibration_of(
    gains: Array | float, offsets: Array | float, count: int
) -> tuple[tuple[float, float], ...] | None:
    pairs = tuple(
        zip(*(np.broadcast_to(each, count).astype(float).tolist() for each in (gains, offsets)), strict=True)
    )
    return None if set(pairs) == {(1, 0)} else pairs


def check_is_bands(path: Path, what: str, count: int, hints: Hints) -> None:
    """Spectra are often stored along a time or focus axis, so the user may say that they are bands."""
    if count > 1 and hints.band_count != count:
        raise MissingDetailError(
            f"{path} holds {count} {what}, and not bands. Export one of them or, if they really are bands, "
            "name them (--bands).",
            ("bands",),
        )


def with_signal_checked(stack: Stack) -> Stack:
    """Against the numbers in the image's middle. Many programs call 0 to 100 plain transmittance."""
    if stack.signal in ("other", "single beam"):
        return stack
    count, *sides = stack.shape
    rows, cols = (slice(max(0, (n - _SAMPLED_SIDE) // 2), (n + _SAMPLED_SIDE) // 2) for n in sides)
    values = stack.calibrated(range(0, count, -(-count // 4)), rows, cols)
    if not (values := values[np.isfinite(values) & (values != 0)]).size:
        return stack
    typical, high = np.quantile(values, [0.5, 0.95]).tolist()
    if stack.signal == "transmittance" and typical > _MOST_FRACTION and high < _MOST_PERCENT:
        return replace(stack, signal="percent transmittance")
    fits = {
        "absorbance": typical < _MOST_ABSORBANCE,
        "transmittance": 0 < typical <= _MOST_FRACTION,
        "percent transmittance": typical > 0 and _MOST_FRACTION < high < _MOST_PERCENT,
    }
    return (
        stack if fits[stack.signal] else replace(stack, signal_doubt=f"its values are around {typical:.3g}")
    )


class _Oriented(LazyCube):
    def __init__(self, path: Path, stored: Sliceable, way: Orientation) -> None:
        count, rows, cols = stored.shape
        super().__init__(path, (count, cols, rows) if way.transposed else (count, rows, cols), stored.dtype)
        self._stored = stored
        self._way = way

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        spans = [
            slice(size - span.stop, size - span.start) if flipped else span
            for span, size, flipped in zip((rows, cols), self.shape[1:], self._way[2:], strict=True)
        ]
        return self._way.applied(
            np.asarray(self._stored[bands, *spans[:: -1 if self._way.transposed else 1]])
        )


class _MissingAsNan(LazyCube):
    def __init__(self, path: Path, stored: Sliceable, missing: Sequence[float]) -> None:
        super().__init__(path, stored.shape, np.result_type(stored.dtype, np.float32))
        with np.errstate(over="ignore"):
            self._stored, self._missing = stored, np.array(missing).astype(self.dtype)

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        window = np.array(self._stored[bands, rows, cols], self.dtype)
        window[np.isin(window, self._missing)] = np.nan
        return window
