"""The pieces that the alarm judges: each connected piece of tissue whole, unless it is large."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, block_mean, enlarge
from ..core.windows import Window

LARGEST_SIDE = 80  # LI pixels
LEAST_PIXELS = 150  # LI pixels; a scrap says too little of the scan
_CELL = 4  # LI pixels; tissue within a cell of other tissue belongs with it
_OVERLAP = 2  # LI pixels, so that a seam on a cut is still seen


@dataclass(frozen=True, eq=False)
class Piece:
    window: Window
    tissue: Array  # over the window


def pieces_of(tissue: Array) -> list[Piece]:
    cells = block_mean(np.pad(tissue, [(0, -size % _CELL) for size in tissue.shape]), _CELL) > 0
    labels, _ = ndimage.label(cells)
    pieces = []
    for label, (rows, cols) in enumerate(ndimage.find_objects(labels), 1):
        cuts = [_cuts(span.start * _CELL, span.stop * _CELL) for span in (rows, cols)]
        for (top, bottom), (left, right) in product(*cuts):
            window = Window(top, left, bottom, right).grown(_OVERLAP, tissue.shape, _CELL)
            height, width = window.shape
            from_corner = labels[window.top // _CELL :, window.left // _CELL :]
            window_labels = from_corner[: math.ceil(height / _CELL), : math.ceil(width / _CELL)]
            connected = enlarge(window_labels == label, _CELL)[:height, :width]
            piece_tissue = connected & tissue[window.slices()]
            if np.count_nonzero(piece_tissue) >= LEAST_PIXELS:
                pieces.append(_trimmed(window, piece_tissue))
    return pieces


def _cuts(start: int, stop: int) -> list[tuple[int, int]]:
    count = math.ceil((stop - start) / (LARGEST_SIDE - 2 * _CELL))
    return list(pairwise(np.linspace(start, stop, count + 1).round().astype(int).tolist()))


def _trimmed(window: Window, tissue: Array) -> Piece:
    rows, cols = ndimage.find_objects(tissue.view(np.uint8))[0]
    top = window.top + rows.start
    left = window.left + cols.start
    return Piece(Window(top, left, window.top + rows.stop, window.left + cols.stop), tissue[rows, cols])
