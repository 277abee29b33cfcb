"""A stack's bands on a coarser grid, read a window at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array, block_mean
from ..core.bands import Band, band_name, band_names, find_band
from ..core.errors import FinegrainError, MissingDetailError
from ..core.modes import Sampling
from ..core.windows import Window
from .stack import Stack

Pair = tuple[float, float]


def described(stack: Stack) -> tuple[tuple[Band, ...], Pair]:
    """Return the stack's bands and pixel size, or raise the reason that it cannot be used."""
    if stack.signal == "single beam":
        raise FinegrainError(
            f"{stack.name} holds single-beam data. Ratio it against a background scan and export absorbance."
        )
    stack.check_signal()
    if stack.bands is None or stack.pixel_size_um is None:
        lacking = {}
        if stack.bands is None:
            lacking["bands"] = "its bands (--bands)"
        if stack.pixel_size_um is None:
            lacking["pixel_um"] = "its pixel size (--pixel-um)"
        raise MissingDetailError(
            f"{stack.name} does not say how it was scanned. Give {' and '.join(lacking.values())}.",
            tuple(lacking),
        )
    if stack.calibration is None:
        return stack.bands, stack.pixel_size_um
    # A bad band gets a name under which no model finds it.
    bands = tuple(
        f"{band_name(band)} (marked bad)" if np.isnan(gain) else band
        for band, (gain, _) in zip(stack.bands, stack.calibration, strict=True)
    )
    return bands, stack.pixel_size_um


def band_indices(stack: Stack, wanted: Sequence[Band]) -> tuple[int, ...]:
    held, _ = described(stack)
    matches = [find_band(band, held) for band in wanted]
    missing = [band for band, index in zip(wanted, matches, strict=True) if index is None]
    if missing:
        listed = band_names(held) if len(held) <= 12 else f"{len(held)} others"
        if any(find_band(band, stack.bands or ()) is not None for band in missing):
            listed += ", since it marks some as bad"
        noun = "band" if len(missing) == 1 else "bands"
        raise FinegrainError(
            f"{stack.name} lacks the {noun} {band_names(missing)}; it has {listed}. "
            f"Use a scan with {band_names(wanted)}, or train a model on the bands that you have."
        )
    indices = tuple(index for index in matches if index is not None)
    for band, index in zip(wanted, indices, strict=True):
        if held.count(held[index]) > 1 or indices.count(index) > 1:
            raise FinegrainError(
                f"{stack.name} has no single band for {band_names([band])}: its band names repeat or lie "
                "too far apart. Name each band with --bands."
            )
    return indices


@dataclass(frozen=True, eq=False)
class Regridded:
    """This shows `stack` on a grid whose pixel is `step` of its own, starting at `offset`.

    Outside the stack, it reads NaN.
    """

    stack: Stack
    indices: tuple[int, ...]
    step: Pair
    sampling: Sampling = "average"
    offset: Pair = (0.0, 0.0)

    def read(self, window: Window, scale: int = 1) -> Array:
        """Return (band, row, col) float32, where the grid is `scale` times as fine as the window's."""
        if self.step == (1, 1) and self.offset == (0, 0):
            return self._padded(Window(*(edge * scale for edge in window)))
        # These are the edges of the grid's pixels, in the stack's.
        row_span, col_span = window.slices(scale)
        rows = self.offset[0] + np.arange(row_span.start, row_span.stop + 1) * self.step[0]
        cols = self.offset[1] + np.arange(col_span.start, col_span.stop + 1) * self.step[1]
        top = math.floor(rows[0] + 1e-6)
        left = math.floor(cols[0] + 1e-6)
        box = Window(top, left, math.ceil(rows[-1] - 1e-6), math.ceil(cols[-1] - 1e-6))
        rows = rows - top
        cols = cols - left
        is_inside = box.overlap(Window.whole(self.stack.shape)) == box
        if self.sampling == "average" and self.stack.is_read_as_stored and is_inside:
            # Averaging first spares a float32 copy of every fine pixel.
            in_file_order, order = np.unique(self.indices, return_inverse=True)
            stored = np.asarray(self.stack.data[in_file_order.tolist(), *box.slices()])
            with np.errstate(all="ignore"):
                means = _area_mean(stored, rows, cols)
            if np.isfinite(means).all():
                return np.asarray(means[order])
        values = self._padded(box)
        if self.sampling == "sparse":
            return values[:, _middle_pixels(rows)][:, :, _middle_pixels(cols)]
        missing = np.isnan(values)
        if not missing.any():
            return _area_mean(values, rows, cols)
        share = _area_mean(~missing, rows, cols)
        total = _area_mean(np.where(missing, 0, values), rows, cols)
        return np.asarray(total / np.where(share >= 0.499, share, np.nan))

    def _padded(self, wanted: Window) -> Array:
        held = wanted.overlap(Window.whole(self.stack.shape))
        if held == wanted:
            return self.stack.read(self.indices, *held.slices())
        values = np.full((len(self.indices), *wanted.shape), np.nan, np.float32)
        if min(held.shape):
            values[:, *held.inside(wanted).slices()] = self.stack.read(self.indices, *held.slices())
        return values


def _middle_pixels(edges: Array) -> Array:
    return np.asarray(((edges[:-1] + edges[1:]) / 2 + 1e-6).astype(int))


def _area_mean(values: Array, rows: Array, cols: Array) -> Array:
    """Return the mean of (band, row, col) values between these edges of rows and of columns."""
    if all(np.abs(edges - edges.round()).max() < 1e-6 for edges in (rows, cols)):
        return block_mean(values, round(rows[1] - rows[0]), round(cols[1] - cols[0]))
    down = _area_weights(rows, values.shape[1])
    across = _area_weights(cols, values.shape[2])
    return np.stack([(across @ (down @ band.astype(np.float32)).T).T for band in values])


def _area_weights(edges: Array, size: int) -> sparse.csr_array:
    """Return the share that each of `size` pixels has in each interval between the edges."""
    cuts = np.union1d(edges, np.arange(math.ceil(edges[0]), edges[-1]))
    middles = (cuts[:-1] + cuts[1:]) / 2
    intervals = np.searchsorted(edges, middles) - 1
    pixels = middles.astype(int).clip(0, size - 1)
    weights = (np.diff(cuts) / (edges[1] - edges[0])).astype(np.float32)
    return sparse.csr_array((weights, (intervals, pixels)), shape=(len(edges) - 1, size))
