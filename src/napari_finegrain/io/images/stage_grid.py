"""An image made of spectra that each have a stage position."""

import math
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Sliceable
from ...core.bands import Band
from ...core.errors import FinegrainError
from ...scan.stack import Signal, Stack
from .lazy import LazyCube

SAME_LINE_UM = 0.02  # single precision holds a stage position to about 0.004 µm
OFF_GRID_STEPS = 0.25
MOST_PIXELS_A_SPECTRUM = 20


def gridded(
    path: Path, spectra: Sliceable, x_um: Array, y_um: Array, bands: tuple[Band, ...] | None, signal: Signal
) -> Stack:
    """Return an image from spectra of shape (band, 1, position).

    The largest y is on top, and the origin is the top-left pixel.
    """
    cols, width = _grid_lines(path, x_um)
    rows, height = _grid_lines(path, -y_um)
    count = len(rows)
    row_count = rows.max() + 1
    col_count = cols.max() + 1
    if count != spectra.shape[2] or row_count * col_count > MOST_PIXELS_A_SPECTRUM * count:
        raise _no_grid(path)
    positions = np.full((row_count, col_count), -1)
    positions[rows, cols] = np.arange(count)
    if np.count_nonzero(positions >= 0) < count:
        # Two spectra fell on one pixel.
        raise _no_grid(path)
    origin = float(y_um.max()), float(x_um.min())
    size = (height, width) if height and width else None
    cube = _GridCube(path, spectra, positions)
    return Stack(cube, bands, size, signal, origin_um=origin, origin_pixel=(0.5, 0.5), stage_y_up=True)


def mapped(path: Path, spectra: Array, x: Array, y: Array, bands: tuple[Band, ...] | None) -> Stack:
    """Return an image from (band, position) spectra whose positions have no unit.

    The positions are taken to be in µm, unless they only count the pixels.
    """
    stack = gridded(path, spectra[:, None], x.astype(float), y.astype(float), bands, "other")
    counts_pixels = stack.pixel_size_um == (1, 1) and not np.any(x % 1)
    return Stack(stack.data, bands) if counts_pixels else stack


class _GridCube(LazyCube):
    def __init__(self, path: Path, spectra: Sliceable, positions: Array) -> None:
        dtype = np.result_type(spectra.dtype, np.float32)
        super().__init__(path, (spectra.shape[0], *positions.shape), dtype)
        self._spectra = spectra
        self._positions = positions

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        positions = self._positions[rows, cols]
        measured = positions >= 0
        window = np.full((len(bands), *positions.shape), np.nan, self.dtype)
        if measured.any():
            wanted = positions[measured]
            span = self._spectra[bands, :, wanted.min() : wanted.max() + 1]
            window[:, measured] = span[:, 0, wanted - wanted.min()]
        return window


def _grid_lines(path: Path, positions: Array) -> tuple[Array, float | None]:
    """Return each position's line of the grid, and the distance between lines."""
    positions = positions.astype(float) - positions.min()
    extent = float(positions.max())
    if not math.isfinite(extent):
        raise _no_grid(path)
    gaps = np.diff(np.sort(positions))
    if extent <= SAME_LINE_UM:
        return np.zeros(len(positions), np.intp), None
    # Gaps far below the largest are the stage's jitter within a line.
    typical_gap = float(np.median(gaps[gaps >= gaps.max() / 8]))
    step = extent / round(extent / typical_gap)
    lines = np.rint(positions / step)
    if np.abs(positions / step - lines).max() > OFF_GRID_STEPS:
        raise _no_grid(path)
    return lines.astype(np.intp), float(f"{step:.5g}")


def _no_grid(path: Path) -> FinegrainError:
    return FinegrainError(f"{path} holds spectra that lie on no regular grid. Use an area map.")
