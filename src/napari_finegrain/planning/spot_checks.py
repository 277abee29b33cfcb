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
    """One for each of the commonest sure classes, in the cheapest mode that would show a mistake."""
    if not count or not uniform_scans:
        return Layout.of({})
    best = max(scan.accuracy for scan in uniform_scans)
    telling = [k for k, scan in enumerate(uniform_scans) if scan.accuracy >= min(best, _TELLING * best)]
    option = min(telling, key=lambda k: uniform_scans[k].spent)
    grid = (
        cost_model.scan_options[option].grid if cost_model.timed else TileGrid(analysis.shape, (_SIDE,) * 2)
    )
    sure = analysis.classes * (scannable & is_sure(analysis, slice(None), slice(None)) & ~analysis.flagged)
    is_free = np.ones(grid.shape, bool) if avoided is None else grid.sum(avoided) == 0
    sizes = {value: np.count_nonzero(sure == value) for value in analysis.model.class_values.tolist()}
    boxes = []
    for value in sorted(sizes, key=lambda value: -sizes[value])[:count]:
        pixels = grid.sum(sure == value) * is_free
        if sizes[value] >= _LEAST_SHARE * np.count_nonzero(scannable) and pixels.any():
            row, col = np.unravel_index(pixels.argmax(), grid.shape)
            is_free[row, col] = False
            boxes.append(np.multiply([row, col, row + 1, col + 1], np.tile(grid.side, 2)))
    if not boxes:
        return Layout.of({})
    limit = np.inf if cost_model.timed else np.tile(analysis.shape, 2)  # a frame may overhang
    return Layout.of({option: np.minimum(boxes, limit)})


def with_spot_checks(layout: Layout, spots: Layout) -> Layout:
    """Less those that it covers anyway."""
    planned = layout.boxes[:, None]
    own = spots.boxes[None]
    touching = ((planned[..., :2] < own[..., 2:]) & (own[..., :2] < planned[..., 2:])).all(axis=2)
    kept = ~touching.any(axis=0)
    return Layout(
        np.vstack([layout.boxes, spots.boxes[kept]]), np.append(layout.options, spots.options[kept])
    )
