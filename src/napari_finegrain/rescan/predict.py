"""The answers in a window: a re-scan network's where tissue was re-scanned, and the survey's elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage
from torch import Tensor

from ..analysis.current import LiAnswer
from ..analysis.maps import Analysis, rescan_tile, to_float32
from ..analysis.rescanned import segment_rescan, surveyed_scales
from ..core.arrays import Array, pooled
from ..core.modes import Mode
from ..core.windows import Window, bounds_of
from ..model.trained import MixedCard, ModeCard
from ..networks.inference import pooled_features, sharpened
from ..networks.runtime import within_memory
from .sources import Rescans


@dataclass(frozen=True, eq=False)
class Prediction:
    """One network's answer. Its maps are on its own grids, with a border of one LI pixel."""

    window: Window
    taken: Array  # the window's LI pixels that show this answer
    probabilities: Array
    rescan: RescanPart | None = None
    winners: Array | None = None  # on the HI grid and without the border, if the other maps are only brief

    @property
    def scale(self) -> int:
        return int(self.probabilities.shape[-1] // (self.window.shape[1] + 2))


@dataclass(frozen=True, eq=False)
class RescanPart:
    where: Array  # the window's LI pixels that are taken, and were re-scanned
    card: ModeCard | MixedCard
    au: Array
    eu: Array
    held: Array  # on the LI grid, like the features, and without the border
    features: Tensor | None  # on the device

    def on_li_grid(self, probabilities: Array) -> LiAnswer:
        bordered = (self.where.shape[0] + 2, self.where.shape[1] + 2)
        probabilities, au, eu = (
            pooled(each, bordered)[..., 1:-1, 1:-1] for each in (probabilities, self.au, self.eu)
        )
        return LiAnswer(probabilities, au, eu, self.held, self.features)


def predict(
    analysis: Analysis, rescans: Rescans, window: Window, *, brief: bool = False
) -> Iterator[Prediction]:
    """A `brief` answer has all that the fused map needs, and spares the probabilities on the HI grid."""
    left = analysis.tissue[window.slices()].copy()
    found = partial(_any_mix, brief=brief) if analysis.model.card.mixed else _each_mode
    for prediction in found(analysis, rescans, window):
        left[prediction.window.inside(window).slices()] &= ~prediction.taken
        yield prediction
    if left.any():
        outer = window.grown(1, analysis.shape)
        wider = window.grown(2, analysis.shape)
        scale = analysis.survey.scale
        own = to_float32(analysis.probabilities[:, *wider.slices(scale)])
        own = (sharpened(own) if analysis.model.card.mixed else own)[:, *outer.inside(wider).slices(scale)]
        yield Prediction(window, left, _bordered(own, window, outer))


def _any_mix(analysis: Analysis, rescans: Rescans, area: Window, brief: bool) -> list[Prediction]:
    """A survey that is richer than LI is this network's too, and gets its answer on the HI grid."""
    model = analysis.model
    survey = analysis.survey
    predictions = []
    wanted = analysis.tissue[area.slices()] & ((rescans.modes[area.slices()] > 0) | bool(survey.start))

    def run(window: Window) -> None:
        outer = window.grown(1, analysis.shape)
        found, held = segment_rescan(
            model, survey, model.hi, rescans.pieces, outer, analysis.runtime, brief=brief
        )
        inner = window.inside(outer).slices()
        own = wanted[window.inside(area).slices()]
        rescanned = own & (held[:, *inner] > surveyed_scales(model, survey)).any(axis=0)
        maps = (
            found.probabilities.cpu().numpy(),
            found.au.cpu().numpy(),
            found.eu(model.segmenters[1].eu_distance),
        )
        probabilities, au, eu = (_bordered(each, window, outer) for each in maps)
        features = pooled_features(found.raw_features, outer.shape)[inner]
        part = RescanPart(rescanned, model.rescan_card(model.hi), au, eu, held[:, *inner], features)
        on_hi_grid = window.inside(outer).slices(model.hi.scale)
        winners = None if found.winners is None else found.winners[on_hi_grid].cpu().numpy()
        taken = own if survey.start else rescanned
        predictions.append(Prediction(window, taken, probabilities, part, winners))

    if box := bounds_of(wanted, area):
        within_memory(run, box)
    return predictions


def _each_mode(analysis: Analysis, rescans: Rescans, window: Window) -> Iterator[Prediction]:
    outer = window.grown(1, analysis.shape)
    for key, mode in rescans.scans.items():
        if (wanted := analysis.tissue[window.slices()] & (rescans.modes[window.slices()] == key)).any():
            maps, held = _in_one_mode(analysis, rescans, key, mode, outer)
            maps = _bordered(maps, window, outer)
            held = held[:, *window.inside(outer).slices()]
            taken = wanted & held.any(axis=0)
            part = RescanPart(taken, analysis.model.rescan_card(mode), maps[0], maps[1], held, None)
            yield Prediction(window, taken, maps[2:], part)


def _in_one_mode(
    analysis: Analysis, rescans: Rescans, key: int, mode: Mode, area: Window
) -> tuple[Array, Array]:
    """AU, EU and the probabilities on the mode's grid, and the scales that are held."""
    model = analysis.model
    scale = mode.scale
    maps = np.zeros((2 + len(model.classes), area.shape[0] * scale, area.shape[1] * scale), np.float32)
    held = np.zeros((len(model.hi.bands), *area.shape), np.uint8)
    near = ndimage.maximum_filter(rescans.modes[area.slices()] == key, 3)  # interpolation looks this far

    def run(window: Window) -> None:
        inner = window.inside(area)
        found, held[:, *inner.slices()] = segment_rescan(
            model, analysis.survey, mode, rescans.pieces, window, analysis.runtime
        )
        target = maps[:, *inner.slices(scale)]
        target[0] = found.au.cpu().numpy()
        target[2:] = found.probabilities.cpu().numpy()
        target[1] = found.eu(model.rescan_segmenter(mode).eu_distance)

    for tile in area.even_tiles(rescan_tile(model, model.modes.index(mode), analysis.runtime.tile)):
        if box := bounds_of(near[tile.inside(area).slices()], tile):
            within_memory(run, box)
    return maps, held


def _bordered(maps: Array, window: Window, outer: Window) -> Array:
    """At the image's edge, the border repeats the edge."""
    scale = maps.shape[-1] // outer.shape[1]
    top, left, bottom, right = (scale * (own == grown) for own, grown in zip(window, outer, strict=True))
    if not top + left + bottom + right:
        return maps
    return np.pad(maps, [(0, 0)] * (maps.ndim - 2) + [(top, bottom), (left, right)], mode="edge")
