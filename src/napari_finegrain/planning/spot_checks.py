"""Small scans of sure tissue. Doubt never sends the instrument where the survey is sure and wrong."""

from collections.abc import Sequence

import numpy as np

from ..analysis.maps import Analysis
from ..analysis.overturned import is_sure
from ..core.arrays import Array
from .costs import CostModel, Layout
from .forecast import UniformScan
from .tiles import TileGrid

_SIDE = 5  # LI pixels, unless an instrument has its frames
_TELLING = 0.8  # of the most accuracy that any mode would gain
_LEAST_SHARE = 0.05  # of the tissue, for a class to be worth a check


def spot_checks(
    analysis: Analysis,
    cost_model: CostModel,
    uniform_scans: Sequence[UniformScan],
    scannable: Array,
    avoided: Array | None,
    count: int,
) -> Layout:
    """Return a check for each of the commonest sure classes, in the cheapest mode that shows mistakes."""
    if not count or not uniform_scans:
        return Layout.of({})
    option = _cheapest_telling_option(uniform_scans)
    if cost_model.timed:
        grid = cost_model.scan_options[option].grid
    else:
        grid = TileGrid(analysis.shape, (_SIDE, _SIDE))
    may_check = scannable & is_sure(analysis, slice(None), slice(None)) & ~analysis.flagged
    sure_classes = analysis.classes * may_check
    is_free = np.ones(grid.shape, bool) if avoided is None else grid.sum(avoided) == 0
    class_values = analysis.model.class_values.tolist()
    sizes = {value: np.count_nonzero(sure_classes == value) for value in class_values}
    commonest = sorted(class_values, key=lambda value: -sizes[value])[:count]
    least_size = _LEAST_SHARE * np.count_nonzero(scannable)
    height, width = grid.side
    boxes = []
    for value in commonest:
        pixels = grid.sum(sure_classes == value) * is_free
        if sizes[value] >= least_size and pixels.any():
            row, col = np.unravel_index(pixels.argmax(), grid.shape)
            is_free[row, col] = False
            boxes.append([row * height, col * width, (row + 1) * height, (col + 1) * width])
    if not boxes:
        return Layout.of({})
    # A frame may overhang the survey, but a tile is cut off at its edge.
    limits = np.inf if cost_model.timed else np.tile(analysis.shape, 2)
    return Layout.of({option: np.minimum(boxes, limits)})


def _cheapest_telling_option(uniform_scans: Sequence[UniformScan]) -> int:
    best_accuracy = max(scan.accuracy for scan in uniform_scans)
    # If even the best gain is negative, a share of it would be above it.
    least_accuracy = min(best_accuracy, _TELLING * best_accuracy)
    telling = [option for option, scan in enumerate(uniform_scans) if scan.accuracy >= least_accuracy]
    return min(telling, key=lambda option: uniform_scans[option].spent)


def with_spot_checks(layout: Layout, spots: Layout) -> Layout:
    """Return the layout with the spot checks added, less those that it touches anyway."""
    planned_starts = layout.boxes[:, None, :2]
    planned_ends = layout.boxes[:, None, 2:]
    spot_starts = spots.boxes[:, :2]
    spot_ends = spots.boxes[:, 2:]
    touches = ((planned_starts < spot_ends) & (spot_starts < planned_ends)).all(axis=2)  # (planned, spot)
    kept = ~touches.any(axis=0)
    boxes = np.vstack([layout.boxes, spots.boxes[kept]])
    options = np.append(layout.options, spots.options[kept])
    return Layout(boxes, options)
