"""Applying what a file states about its pixels: which way up, which values are missing, and what they are."""

import math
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

_SAMPLED_SIDE = 48  # pixels
_MOST_SAMPLED_BANDS = 4
# These are the highest values that pass for each kind of signal.
_MOST_FRACTION = 2
_MOST_PERCENT = 200
_MOST_ABSORBANCE = 10


def oriented(stack: Stack, name: str) -> Stack:
    if name not in ORIENTATIONS:
        raise FinegrainError(f"{name!r} is no orientation. Choose from {', '.join(ORIENTATIONS)}.")
    orientation = ORIENTATIONS[name]
    if not (orientation.transposed or orientation.flipped_rows or orientation.flipped_cols):
        return stack
    size = stack.pixel_size_um
    if size and orientation.transposed:
        size = (size[1], size[0])
    cube = _Oriented(stack.path or Path(stack.name), stack.data, orientation)
    return replace(stack, data=cube, pixel_size_um=size)


def without_no_data(path: Path, data: Sliceable, missing: Sequence[float]) -> Sliceable:
    missing = [value for value in missing if not np.isnan(value)]
    return _MissingAsNan(path, data, missing) if missing else data


def calibration_of(
    gains: Array | float, offsets: Array | float, count: int
) -> tuple[tuple[float, float], ...] | None:
    """Return each band's gain and offset, or None if they change nothing."""
    band_gains = np.broadcast_to(gains, count).astype(float).tolist()
    band_offsets = np.broadcast_to(offsets, count).astype(float).tolist()
    pairs = tuple(zip(band_gains, band_offsets, strict=True))
    return None if set(pairs) == {(1, 0)} else pairs


def check_is_bands(path: Path, what: str, count: int, hints: Hints) -> None:
    """Refuse several time points or focal planes, unless the user has said that they are bands.

    Spectra are often stored along such an axis.
    """
    if count > 1 and hints.band_count != count:
        raise MissingDetailError(
            f"{path} holds {count} {what}, and not bands. Export one of them or, if they really are bands, "
            "name them (--bands).",
            ("bands",),
        )


def with_signal_checked(stack: Stack) -> Stack:
    """Return the stack, with its stated signal checked against the numbers in the image's middle.

    Many programs call 0 to 100 plain transmittance, and that is corrected. Any other misfit is noted.
    """
    if stack.signal in ("other", "single beam"):
        return stack
    count, height, width = stack.shape
    sampled_bands = range(0, count, math.ceil(count / _MOST_SAMPLED_BANDS))
    values = stack.calibrated(sampled_bands, _middle(height), _middle(width))
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        return stack
    typical, high = np.quantile(values, [0.5, 0.95]).tolist()
    if stack.signal == "transmittance" and typical > _MOST_FRACTION and high < _MOST_PERCENT:
        return replace(stack, signal="percent transmittance")
    fits = {
        "absorbance": typical < _MOST_ABSORBANCE,
        "transmittance": 0 < typical <= _MOST_FRACTION,
        "percent transmittance": typical > 0 and _MOST_FRACTION < high < _MOST_PERCENT,
    }
    if fits[stack.signal]:
        return stack
    return replace(stack, signal_doubt=f"its values are around {typical:.3g}")


def _middle(side: int) -> slice:
    return slice(max(0, (side - _SAMPLED_SIDE) // 2), (side + _SAMPLED_SIDE) // 2)


class _Oriented(LazyCube):
    def __init__(self, path: Path, stored: Sliceable, orientation: Orientation) -> None:
        count, rows, cols = stored.shape
        shape = (count, cols, rows) if orientation.transposed else (count, rows, cols)
        super().__init__(path, shape, stored.dtype)
        self._stored = stored
        self._orientation = orientation

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        _, height, width = self.shape
        if self._orientation.flipped_rows:
            rows = slice(height - rows.stop, height - rows.start)
        if self._orientation.flipped_cols:
            cols = slice(width - cols.stop, width - cols.start)
        if self._orientation.transposed:
            rows, cols = cols, rows
        return self._orientation.applied(np.asarray(self._stored[bands, rows, cols]))


class _MissingAsNan(LazyCube):
    def __init__(self, path: Path, stored: Sliceable, missing: Sequence[float]) -> None:
        super().__init__(path, stored.shape, np.result_type(stored.dtype, np.float32))
        self._stored = stored
        with np.errstate(over="ignore"):
            self._missing = np.array(missing).astype(self.dtype)

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        window = np.array(self._stored[bands, rows, cols], self.dtype)
        window[np.isin(window, self._missing)] = np.nan
        return window
