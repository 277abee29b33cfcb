"""The fused map (Oh, Eq. 5): the re-scan's prediction where there is one, and the survey's elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..analysis.current import RescanAnswers
from ..analysis.maps import Analysis, eu_of, segment_rescan, to_float32
from ..core.arrays import Array, block_mean, enlarge, has_data, winner
from ..core.progress import Progress, silent
from ..core.scratch import release, scratch
from ..core.windows import Window
from ..networks.runtime import within_memory
from .interpolate import as_blocks, to_hi_blocks
from .sources import Rescans, mode_bands

_HI_SIDE = 1280  # HI pixels along one piece of work


@dataclass(frozen=True, eq=False)
class Fused:
    classes: Array  # HI grid, class values
    answers: RescanAnswers | None  # None for a saved map whose HI file has gone
    changed: Array  # LI grid: where a re-scan gave most of the pixel another class
    done: Array  # LI grid: where the rest is filled, so far


@dataclass(frozen=True, eq=False)
class Prediction:
    """One mode's answer in a window, on its own grid, with a border of one LI pixel."""

    mode: int
    taken: Array  # the window's LI pixels that show this answer
    probabilities: Array
    au: Array
    eu: Array

    def on_li_grid(self, scale: int) -> tuple[Array, Array, Array]:
        """The probabilities, AU and EU, without the border."""
        probabilities, au, eu = (
            block_mean(each, scale)[..., 1:-1, 1:-1] for each in (self.probabilities, self.au, self.eu)
        )
        return probabilities, au, eu


def predict(analysis: Analysis, rescans: Rescans, window: Window) -> Iterator[Prediction]:
    """Each re-scan mode's answer in the window, then the survey's for the rest of the tissue."""
    planned = rescans.modes[window.slices()]
    left = analysis.tissue[window.slices()].copy()
    outer = window.grown(1, analysis.shape)
    for mode in range(1, len(analysis.model.modes)):
        if (wanted := left & (planned == mode)).any():
            maps, acquired = _rescanned(analysis, rescans, mode, outer)
            taken = wanted & acquired[window.inside(outer).slices()]
            left &= ~taken
            maps = _bordered(maps, window, outer, analysis.model.modes[mode].scale)
            yield Prediction(mode, taken, maps[2:], maps[0], maps[1])
    if left.any():
        scale = analysis.survey.scale
        scores = (enlarge(score[outer.slices()], scale)[None] for score in (analysis.au, analysis.eu))
        own = np.concatenate([*scores, to_float32(analysis.probabilities[:, *outer.slices(scale)])])
        maps = _bordered(own, window, outer, scale)
        yield Prediction(analysis.survey.start, left, maps[2:], maps[0], maps[1])


def _rescanned(analysis: Analysis, rescans: Rescans, mode: int, area: Window) -> tuple[Array, Array]:
    model, scale = analysis.model, analysis.model.modes[mode].scale
    maps = np.zeros((2 + len(model.classes), area.shape[0] * scale, area.shape[1] * scale), np.float32)
    acquired = np.zeros(area.shape, bool)
    near = ndimage.maximum_filter(rescans.modes[area.slices()] == mode, 3)  # interpolation looks this far

    def read(window: Window) -> Array:
        values, shared = mode_bands(analysis, rescans, mode, window), window.overlap(area)
        held = block_mean(has_data(values), scale) >= 0.5
        acquired[shared.inside(area).slices()] = held[shared.inside(window).slices()]
        return values

    def run(window: Window) -> None:
        found = segment_rescan(model, analysis.survey, mode, read, window, analysis.runtime)
        target = maps[:, *window.inside(area).slices(scale)]
        target[0], target[2:] = found.au.cpu().numpy(), found.probabilities.cpu().numpy()
        target[1] = eu_of(model, mode, found)

    for tile in area.even_tiles(max(1, analysis.runtime.tile // scale)):
        rows, cols = np.nonzero(near[tile.inside(area).slices()])
        if len(rows):
            box = np.array([rows.min(), cols.min(), rows.max() + 1, cols.max() + 1]) + np.tile(tile[:2], 2)
            within_memory(run, Window(*box.tolist()))
    return maps, acquired


def _bordered(maps: Array, window: Window, outer: Window, scale: int) -> Array:
    """At the image's edge, the border repeats the edge."""
    top, left, bottom, right = (scale * (own == grown) for own, grown in zip(window, outer, strict=True))
    return np.pad(maps, ((0, 0), (top, bottom), (left, right)), mode="edge")


def pieces(analysis: Analysis) -> list[Window]:
    return list(Window.whole(analysis.shape).tiles(max(8, _HI_SIDE // analysis.model.hi.scale)))


def fuse(
    analysis: Analysis,
    rescans: Rescans,
    progress: Progress = silent,
    *,
    first: tuple[float, float] = (0, 0),
    on_start: Callable[[Fused], None] | None = None,
) -> Fused:
    """Works outwards from the LI pixel `first`. `on_start` gets the map while it is still being filled."""
    model, shape, fine = analysis.model, analysis.shape, analysis.model.hi.scale
    classes = scratch((shape[0] * fine, shape[1] * fine), model.class_values.dtype)
    answers = RescanAnswers(analysis)
    fused = Fused(classes, answers, np.zeros(shape, bool), np.zeros(shape, bool))
    if on_start:
        on_start(fused)
    windows = sorted(pieces(analysis), key=lambda w: np.hypot(*(np.add(w[:2], w[2:]) / 2 - first)))
    for count, window in enumerate(windows):
        progress(count / len(windows), "Fusing")
        if analysis.tissue[window.slices()].any():
            blocks = np.zeros((*window.shape, fine * fine), classes.dtype)
            for found in predict(analysis, rescans, window):
                _place(analysis, found, blocks)
                if found.mode != analysis.survey.start:
                    answers.add(
                        window, found.taken, found.mode, *found.on_li_grid(model.modes[found.mode].scale)
                    )
                    before = analysis.classes[window.slices()][found.taken, None]
                    fused.changed[window.slices()][found.taken] = (blocks[found.taken] != before).mean(
                        1
                    ) > 0.5
            as_blocks(classes, fine)[window.slices()] = blocks.reshape(*window.shape, fine, fine)
        fused.done[window.slices()] = True
        if count % 32 == 31:
            release(classes, analysis.probabilities, answers.probabilities)
    return fused


def _place(analysis: Analysis, found: Prediction, blocks: Array) -> None:
    model, scale = analysis.model, analysis.model.modes[found.mode].scale
    # Where a block and all that touches it agree, interpolation cannot change the winner.
    best = winner(found.probabilities)
    middle = slice(scale + scale // 2, -scale, scale)
    reach = scale + 2 + (scale + 1) % 2
    plain = (ndimage.maximum_filter(best, reach) == ndimage.minimum_filter(best, reach))[middle, middle]
    blocks[found.taken & plain] = model.class_values[best[middle, middle][found.taken & plain]][:, None]
    rows, cols = np.nonzero(found.taken & ~plain)
    if len(rows):
        fine = to_hi_blocks(found.probabilities, rows, cols, scale, model.hi.scale)
        blocks[rows, cols] = model.class_values[winner(fine)]
