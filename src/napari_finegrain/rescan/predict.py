"""The answers in a window: a re-scan network's where tissue was re-scanned, and the survey's elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..analysis.current import LiAnswer
from ..analysis.maps import Analysis, to_float32
from ..analysis.rescanned import segment_rescan, surveyed_scales
from ..core.arrays import Array, pooled
from ..core.windows import Window, bounds_of
from ..model.rescan_networks.interface import NetworkRun
from ..model.trained import MixedCard, ModeCard
from ..networks.inference import pooled_features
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
            pooled(values, bordered)[..., 1:-1, 1:-1] for values in (probabilities, self.au, self.eu)
        )
        return LiAnswer(probabilities, au, eu, self.held, self.features)


def predict(
    analysis: Analysis, rescans: Rescans, window: Window, *, brief: bool = False
) -> Iterator[Prediction]:
    """Yield answers that together cover the window's tissue.

    A `brief` answer has all that the fused map needs, and spares the probabilities on the HI grid.
    """
    networks = analysis.model.rescan_networks
    unanswered = analysis.tissue[window.slices()].copy()
    for run in networks.runs(rescans.scans):
        for area in networks.run_windows(window, run.mode, analysis.runtime.tile):
            for prediction in _rescan_predictions(analysis, rescans, run, area, brief):
                unanswered[prediction.window.inside(window).slices()] &= ~prediction.taken
                yield prediction
    if unanswered.any():
        outer = window.grown(1, analysis.shape)
        wider = window.grown(2, analysis.shape)
        scale = analysis.survey.scale
        surveyed = networks.for_interpolation(to_float32(analysis.probabilities[:, *wider.slices(scale)]))
        surveyed = surveyed[:, *outer.inside(wider).slices(scale)]
        yield Prediction(window, unanswered, _bordered(surveyed, window, outer))


def _rescan_predictions(
    analysis: Analysis, rescans: Rescans, run: NetworkRun, area: Window, brief: bool
) -> list[Prediction]:
    """Return one network's answers within the area. There are several only if memory ran short."""
    model = analysis.model
    survey = analysis.survey
    redraws_survey = model.rescan_networks.refines_survey and survey.start > 0
    wanted = analysis.tissue[area.slices()]
    if not redraws_survey:
        wanted = wanted & run.covers(rescans.modes[area.slices()])
    predictions = []

    def answer(window: Window) -> None:
        outer = window.grown(1, analysis.shape)
        inner = window.inside(outer)
        segmented, held = segment_rescan(
            model, survey, run.mode, rescans.pieces, outer, analysis.runtime, brief=brief
        )
        held = held[:, *inner.slices()]
        wanted_here = wanted[window.inside(area).slices()]
        rescanned = wanted_here & (held > surveyed_scales(model, survey)).any(axis=0)
        probabilities = _bordered(segmented.probabilities.cpu().numpy(), window, outer)
        au = _bordered(segmented.au.cpu().numpy(), window, outer)
        eu = _bordered(segmented.eu(model.rescan_segmenter(run.mode).eu_distance), window, outer)
        features = None
        if model.rescan_networks.forecasts_gain:
            features = pooled_features(segmented.raw_features, outer.shape)[inner.slices()]
        winners = None
        if segmented.winners is not None:
            winners = segmented.winners[inner.slices(model.hi.scale)].cpu().numpy()
        part = RescanPart(rescanned, model.rescan_card(run.mode), au, eu, held, features)
        taken = wanted_here if redraws_survey else rescanned
        predictions.append(Prediction(window, taken, probabilities, part, winners))

    if box := bounds_of(wanted, area):
        within_memory(answer, box)
    return predictions


def _bordered(maps: Array, window: Window, outer: Window) -> Array:
    """Return the maps of `outer` with a whole border, which repeats the edge where the image ends."""
    scale = maps.shape[-1] // outer.shape[1]
    top, left, bottom, right = (
        scale if edge == grown else 0 for edge, grown in zip(window, outer, strict=True)
    )
    if not (top or left or bottom or right):
        return maps
    return np.pad(maps, [(0, 0)] * (maps.ndim - 2) + [(top, bottom), (left, right)], mode="edge")
