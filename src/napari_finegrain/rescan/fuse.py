"""The fused map (Oh, Eq. 5): the re-scan's prediction where there is one, and the survey's elsewhere."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ..analysis.current import RescanAnswers
from ..analysis.maps import Analysis
from ..core.arrays import Array, block_mean, enlarge, winner
from ..core.progress import Progress, part, silent
from ..core.scratch import release, scratch
from ..core.windows import Window
from ..networks.inference import on_finer_grid
from ..networks.parallel import in_parallel
from .interpolate import as_blocks, to_hi_blocks
from .predict import Prediction, predict
from .sources import Rescans

_HI_SIDE = 1600  # HI pixels, at most, along one piece of work


@dataclass(frozen=True, eq=False)
class Fused:
    classes: Array  # HI grid, class values
    answers: RescanAnswers | None  # None for a saved map whose HI file has gone
    changed: Array  # LI grid: where a re-scan gave most of the pixel another class
    done: Array  # LI grid: where the rest is filled, so far
    rescans: Rescans | None = None


def work_windows(analysis: Analysis) -> list[Window]:
    most = max(8, _HI_SIDE // analysis.model.hi.scale)
    sides = (math.ceil(size / math.ceil(size / most)) for size in analysis.shape)  # with no sliver left over
    return list(Window.whole(analysis.shape).tiles(*sides))


def fuse(
    analysis: Analysis,
    rescans: Rescans,
    progress: Progress = silent,
    *,
    first: tuple[float, float] = (0, 0),
    on_start: Callable[[Fused], None] | None = None,
) -> Fused:
    """Works outwards from the LI pixel `first`. `on_start` gets the map while it is still being filled."""
    model = analysis.model
    shape = analysis.shape
    fine = analysis.model.hi.scale
    classes = scratch((shape[0] * fine, shape[1] * fine), model.class_values.dtype)
    answers = RescanAnswers(analysis, rescans.scans)
    fused = Fused(classes, answers, np.zeros(shape, bool), np.zeros(shape, bool), rescans)
    if on_start:
        on_start(fused)
    windows = sorted(work_windows(analysis), key=lambda w: np.hypot(*(np.add(w[:2], w[2:]) / 2 - first)))

    def fill(window: Window) -> None:
        if analysis.tissue[window.slices()].any():
            for found in predict(analysis, rescans, window, brief=True):
                box = found.window.slices()
                on_hi_grid = classes[found.window.slices(fine)]
                _place(analysis, found, on_hi_grid)
                if own := found.rescan:
                    answer = own.on_li_grid(found.probabilities)
                    answers.add(found.window, rescans.modes[box] * own.where, own.card, answer)
                    differs = block_mean(on_hi_grid != enlarge(analysis.classes[box], fine), fine)
                    np.copyto(fused.changed[box], differs > 0.5, where=own.where)
        fused.done[window.slices()] = True

    for count, _ in enumerate(in_parallel(fill, windows, analysis.runtime, part(progress, 0, 1, "Fusing"))):
        if count % 8 == 7:
            release(classes, analysis.probabilities)
            answers.release()
    return fused


def fine_doubt(analysis: Analysis, rescans: Rescans) -> Array:
    """HI grid: the chance, as the networks see it, that the fused class is wrong. For a core, not a slide."""
    fine = analysis.model.hi.scale
    doubt = np.zeros(np.multiply(analysis.shape, fine), np.float32)
    for window in work_windows(analysis):
        for found in predict(analysis, rescans, window):
            bordered = tuple((size + 2) * fine for size in found.window.shape)
            chances = on_finer_grid(torch.from_numpy(found.probabilities), bordered)[
                :, fine:-fine, fine:-fine
            ]
            np.copyto(
                doubt[found.window.slices(fine)], 1 - chances.max(axis=0), where=enlarge(found.taken, fine)
            )
    return doubt


def _place(analysis: Analysis, found: Prediction, classes: Array) -> None:
    """Into the HI grid of its window."""
    model = analysis.model
    scale = found.scale
    if found.winners is not None:
        values = model.class_values  # mostly 1, 2, 3…, and adding is far quicker than looking up
        won = found.winners + values[0] if (np.diff(values) == 1).all() else values.take(found.winners)
        np.copyto(classes, won, where=True if found.taken.all() else enlarge(found.taken, model.hi.scale))
        return
    best = winner(found.probabilities)
    blocks = as_blocks(classes, model.hi.scale)
    if scale == model.hi.scale:
        blocks[found.taken] = model.class_values[as_blocks(best, scale)[1:-1, 1:-1][found.taken]]
        return
    # Where a block and all that touches it agree, interpolation cannot change the winner.
    middle = slice(scale + scale // 2, -scale, scale)
    reach = scale + 2 + (scale + 1) % 2
    plain = (ndimage.maximum_filter(best, reach) == ndimage.minimum_filter(best, reach))[middle, middle]
    blocks[found.taken & plain] = model.class_values[best[middle, middle][found.taken & plain]][:, None, None]
    rows, cols = np.nonzero(found.taken & ~plain)
    if len(rows):
        fine = to_hi_blocks(found.probabilities, rows, cols, scale, model.hi.scale)
        blocks[rows, cols] = model.class_values[winner(fine)].reshape(-1, *blocks.shape[2:])
