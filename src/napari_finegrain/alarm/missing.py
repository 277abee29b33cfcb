"""Strips and tiles that the instrument never measured, where they cut into tissue."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import ndimage

from ..core.arrays import Array
from ..core.windows import Window

_LEAST_SIDE = 7  # LI pixels, of a tile
_LEAST_CONTACT = 12  # LI pixels of tissue along one edge
_ABRUPT = 0.5  # of an edge has data beside it; the blank parts of sparse counts fade out instead


def missing_windows(blank: Array, tissue: Array) -> list[Window]:
    """Return the missing strips and tiles. `blank` is where there are no values, or only exact zeros."""
    if not blank.any():
        return []
    height, width = blank.shape
    rows = [Window(run.start, 0, run.stop, width) for run in _runs(blank.all(axis=1))]
    cols = [Window(0, run.start, height, run.stop) for run in _runs(blank.all(axis=0))]
    # Blank rows and columns together are a frame around the tissue, unless it goes on beyond them.
    least_edges = 2 if rows and cols else 1
    strips = [strip for strip in rows + cols if _edges_in_tissue(strip, blank, tissue) >= least_edges]
    tiles = [tile for tile in _rectangles(blank) if tile not in rows + cols]
    return strips + [tile for tile in tiles if _edges_in_tissue(tile, blank, tissue) >= 2]


def _runs(line: ArrayLike) -> list[slice]:
    labels, _ = ndimage.label(line)
    return [run for (run,) in ndimage.find_objects(labels)]


def _rectangles(blank: Array) -> Iterator[Window]:
    """Yield the blank areas that are whole rectangles, once the thin parts are taken off."""
    eroded = _over_squares(np.logical_and, blank)
    solid = _over_squares(np.logical_or, eroded)
    if not solid.any():
        return
    labels, _ = ndimage.label(solid)
    for rows, cols in ndimage.find_objects(labels):
        if blank[rows, cols].all():
            yield Window(rows.start, cols.start, rows.stop, cols.stop)


def _over_squares(how: np.ufunc, mask: Array) -> Array:
    """Return an erosion or a dilation, many times as fast as SciPy's."""
    mask = np.pad(mask, _LEAST_SIDE // 2, "symmetric")
    for axis in (0, 1):
        mask = reduce(how, np.moveaxis(sliding_window_view(mask, _LEAST_SIDE, axis), -1, 0))
    return mask


def _edges_in_tissue(window: Window, blank: Array, tissue: Array) -> int:
    """Return how many of the window's edges cut abruptly through tissue."""
    rows, cols = window.slices()
    height, width = blank.shape
    edges: list[Any] = [np.s_[row, cols] for row in (window.top - 1, window.bottom) if 0 <= row < height]
    edges += [np.s_[rows, col] for col in (window.left - 1, window.right) if 0 <= col < width]
    count = 0
    for edge in edges:
        on_tissue = np.count_nonzero(tissue[edge])
        with_data = np.count_nonzero(tissue[edge] & ~blank[edge])
        count += bool(with_data >= max(_LEAST_CONTACT, _ABRUPT * int(on_tissue)))
    return count
