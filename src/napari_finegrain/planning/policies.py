"""Policies: what each tile is worth in each mode, and which tiles the thresholds allow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..analysis.current import CurrentState
from ..analysis.maps import Analysis
from ..core.arrays import Array
from ..uncertainty.thresholds import Category, Thresholds
from .settings import Policy
from .tiles import TileGrid

_SOUND_SHARE = 0.999  # of sound held-out tissue, which does not count as far beyond τ_EU
_SMALL_TILE = 4  # LI pixels
INSISTED = 1e3  # a pixel painted "always re-scan" outranks any gain


def certain_share(analysis: Analysis, tau_au: float) -> float:
    """Return how much of its gain counts for a pixel that is not marked 'Re-scan will help'.

    It is how often held-out pixels were certain and wrong, against how often any was wrong. It falls to
    nothing as τ_AU rises from its calibrated value to 1, where the user accepts any doubt.
    """
    calibration = analysis.model.calibration
    start = analysis.survey.start
    calibrated = analysis.model.card.modes[start].survey_tau_au
    wrong = ~calibration.correct[start]
    certain = calibration.au[start] < calibrated
    # One is added to each count, so that neither rate can be zero.
    error_rate_if_certain = (wrong[certain].sum() + 1) / (certain.sum() + 1)
    error_rate = (wrong.sum() + 1) / (len(wrong) + 1)
    fading = (1 - tau_au) / max(1e-6, 1 - calibrated)
    return float(min(1, error_rate_if_certain / error_rate) * min(1, fading))


def far_thresholds(analysis: Analysis, thresholds: Thresholds) -> Thresholds:
    """Return the thresholds with τ_EU moved out as far as sound held-out tissue reaches beyond it.

    A twentieth of sound tissue is UE by calibration, and re-scans mend it like any other. A fold lies beyond.
    """
    start = analysis.survey.start
    furthest = float(np.quantile(analysis.model.calibration.eu[start], _SOUND_SHARE))
    calibrated = analysis.model.card.modes[start].tau_eu
    return replace(thresholds, eu=thresholds.eu * max(1, furthest / calibrated))


def counted_shares(
    current: CurrentState, thresholds: Thresholds, share: float, rows: slice, cols: slice
) -> Array:
    """Return how much of each pixel's gain counts.

    All of it counts for UAR, none far beyond τ_EU or where flagged, and `share` for the rest.
    """
    far = far_thresholds(current.analysis, thresholds)
    is_far = current.categorised(far, rows, cols) == Category.UE.value
    is_uar = current.categorised(thresholds, rows, cols) == Category.UAR.value
    return np.asarray(np.where(is_uar, np.float32(1), np.float32(share)) * ~is_far)


@dataclass(frozen=True, eq=False)
class TileCounts:
    """Counts of the pixels that may be re-scanned, by tile."""

    grid: TileGrid
    current: CurrentState
    scannable: Array
    always: Array | None
    seed: tuple[int, ...]

    @cached_property
    def area(self) -> Array:
        return self.grid.sum(self.scannable)

    @cached_property
    def insisted(self) -> Array:
        """The tiles with a pixel that is painted 'always re-scan'."""
        if self.always is None:
            return np.zeros(self.grid.shape, bool)
        return self.grid.sum(self.always & self.scannable) > 0

    def paper_worth(self, policy: Policy, categories: Array) -> Array:
        """Return each tile's worth under one of Oh's policies: a worth for each pixel, times the tile's area.

        It is positive on the tiles that the policy may scan and on those painted 'always re-scan'.
        """
        area = self.area.astype(float)
        if policy == "random":
            return np.asarray((1 - np.random.default_rng(self.seed).random(area.shape)) * area)
        is_uar = (categories == Category.UAR.value) & self.scannable
        if policy == "max-au":
            is_uai = (categories == Category.UAI.value) & self.scannable
            is_uncertain = is_uar | is_uai
            total_au = self.grid.sum(np.where(is_uncertain, self.current.au, np.float32(0)))
            worth = total_au + 1e-6 * area
            may_scan = self.grid.sum(is_uncertain) > 0
        else:
            uar_pixels = self.grid.sum(is_uar)
            mean_distance = self.grid.sum(self.current.survey.to_uar * is_uar) / np.maximum(uar_pixels, 1)
            # Among tiles with as many UAR pixels, those nearest to the UAR examples come first.
            worth = uar_pixels + area * 1e-4 / (1 + mean_distance.astype(float))
            may_scan = uar_pixels > 0
        return np.asarray(worth * (may_scan | self.insisted))

    @cached_property
    def _area_around(self) -> Array:
        return np.asarray(np.maximum(ndimage.uniform_filter(self.area, 3), 1e-3))

    def steadied(self, expected: Array) -> Array:
        """Return the tiles' gains. Small tiles take half from their neighbours, which are their context."""
        if max(self.grid.side) > _SMALL_TILE:
            return expected
        from_neighbours = self.area * ndimage.uniform_filter(expected, 3) / self._area_around
        return np.asarray((expected + from_neighbours) / 2)
