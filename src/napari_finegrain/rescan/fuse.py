"""The fused map (Oh, Eq. 5): the re-scan's prediction where there is one, and the survey's elsewhere."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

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
    # The classes' areas in LI pixels, with flagged tissue or without, once they have been counted.
    areas: dict[str, list[float]] = field(default_factory=dict)


def work_windows(analysis: Analysis) -> list[Window]:
    longest_side = max(8, _HI_SIDE // analysis.model.hi.scale)
    # Each axis is cut into equal parts, so that no sliver is left over.
    sides = (math.ceil(size / math.ceil(size / longest_side)) for size in analysis.shape)
    return list(Window.whole(analysis.shape).tiles(*sides))


def fuse(
    analysis: Analysis,
    rescans: Rescans,
    progress: Progress = silent,
    *,
    first: tuple[float, float] = (0, 0),
    on_start: Callable[[Fused], None] | None = None,
) -> Fused:
    """Return the fused map, which is filled outwards from the LI pixel `first`.

    `on_start` gets the map while it is still being filled.
    """
    model = analysis.model
    shape = analysis.shape
    hi_scale = analysis.model.hi.scale
    classes = scratch((shape[0] * hi_scale, shape[1] * hi_scale), model.class_values.dtype)
    answers = RescanAnswers(analysis, rescans.scans)
    fused = Fused(classes, answers, np.zeros(shape, bool), np.zeros(shape, bool), rescans)
    if on_start:
        on_start(fused)

    def distance_from_first(window: Window) -> float:
        centre = np.array([window.top + window.bottom, window.left + window.right]) / 2
        return float(np.hypot(*(centre - first)))

    windows = sorted(work_windows(analysis), key=distance_from_first)

    def fill(window: Window) -> None:
        if analysis.tissue[window.slices()].any():
            for prediction in predict(analysis, rescans, window, brief=True):
                box = prediction.window.slices()
                on_hi_grid = classes[prediction.window.slices(hi_scale)]
                _place(analysis, prediction, on_hi_grid)
                if rescan := prediction.rescan:
                    answer = rescan.on_li_grid(prediction.probabilities)
                    answers.add(prediction.window, rescans.modes[box] * rescan.where, rescan.card, answer)
                    differs = block_mean(on_hi_grid != enlarge(analysis.classes[box], hi_scale), hi_scale)
                    np.copyto(fused.changed[box], differs > 0.5, where=rescan.where)
        fused.done[window.slices()] = True

    filled = in_parallel(fill, windows, analysis.runtime, part(progress, 0, 1, "Fusing"))
    for count, _ in enumerate(filled):
        if count % 8 == 7:
            release(classes, analysis.probabilities)
            answers.release()
    return fused


def fine_doubt(analysis: Analysis, rescans: Rescans) -> Array:
    """Return the chance, as the networks see it, that each HI pixel's fused class is wrong.

    The map is held in memory, so this is for a core and not a slide.
    """
    hi_scale = analysis.model.hi.scale
    doubt = np.zeros(np.multiply(analysis.shape, hi_scale), np.float32)
    for window in work_windows(analysis):
        for prediction in predict(analysis, rescans, window):
            bordered_shape = tuple((size + 2) * hi_scale for size in prediction.window.shape)
            chances = on_finer_grid(torch.from_numpy(prediction.probabilities), bordered_shape)
            best_chance = chances[:, hi_scale:-hi_scale, hi_scale:-hi_scale].max(axis=0)
            np.copyto(
                doubt[prediction.window.slices(hi_scale)],
                1 - best_chance,
                where=enlarge(prediction.taken, hi_scale),
            )
    return doubt


def _place(analysis: Analysis, prediction: Prediction, classes: Array) -> None:
    """Write the prediction's class values into `classes`, the HI grid of its window."""
    model = analysis.model
    scale = prediction.scale
    if prediction.winners is not None:
        values = model.class_values
        # Class values are mostly 1, 2, 3 and so on, and adding is far quicker than looking up.
        is_consecutive = (np.diff(values) == 1).all()
        winning_values = prediction.winners + values[0] if is_consecutive else values.take(prediction.winners)
        where = True if prediction.taken.all() else enlarge(prediction.taken, model.hi.scale)
        np.copyto(classes, winning_values, where=where)
        return
    best = winner(prediction.probabilities)
    blocks = as_blocks(classes, model.hi.scale)
    if scale == model.hi.scale:
        blocks[prediction.taken] = model.class_values[as_blocks(best, scale)[1:-1, 1:-1][prediction.taken]]
        return
    # Where a block and all that touches it agree, interpolation cannot change the winner.
    middle = slice(scale + scale // 2, -scale, scale)
    filter_side = scale + 2 + (scale + 1) % 2
    agrees = (ndimage.maximum_filter(best, filter_side) == ndimage.minimum_filter(best, filter_side))[
        middle, middle
    ]
    taken_whole = prediction.taken & agrees
    blocks[taken_whole] = model.class_values[best[middle, middle][taken_whole]][:, None, None]
    rows, cols = np.nonzero(prediction.taken & ~agrees)
    if len(rows):
        fine = to_hi_blocks(prediction.probabilities, rows, cols, scale, model.hi.scale)
        blocks[rows, cols] = model.class_values[winner(fine)].reshape(-1, *blocks.shape[2:])
