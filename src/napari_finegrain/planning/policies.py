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

_SOUND_SHARE = 0.999
_SMALL_TILE = 4  # LI pixels
INSISTED = 1e3  # a pixel painted "always re-scan" outranks any gain


def may_scan(policy: Policy, tissue: Array, uncertain: Array, resolvable: Array) -> Array:
    """The tiles that the thresholds allow, for the plan and for its preview.

    From those that have tissue, an uncertain pixel, or a UAR pixel.
    """
    return {"max-au": uncertain, "uar": resolvable}.get(policy, tissue)


def certain_share(analysis: Analysis, tau_au: float) -> float:
    """How much of its gain counts for a pixel that is not marked 'Re-scan will help'.

    It is how often held-out pixels were certain and wrong, against how often any was wrong. It falls to
    nothing as τ_AU rises from its calibrated value to 1, where the user accepts any doubt.
    """
    calibration = analysis.model.calibration
    start = analysis.survey.start
    calibrated = analysis.model.card.modes[start].survey_tau_au
    wrong = ~calibration.correct[start]
    certain = calibration.au[start] < calibrated
    fitted = (wrong[certain].sum() + 1) / (certain.sum() + 1) / ((wrong.sum() + 1) / (len(wrong) + 1))
    return float(min(1, fitted) * min(1, (1 - tau_au) / max(1e-6, 1 - calibrated)))


def far_thresholds(analysis: Analysis, thresholds: Thresholds) -> Thresholds:
    """With τ_EU moved out as far as sound held-out tissue reaches beyond it.

    A twentieth of sound tissue is UE by calibration, and re-scans mend it like any other. A fold lies beyond.
    """
    start = analysis.survey.start
    furthest = float(np.quantile(analysis.model.calibration.eu[start], _SOUND_SHARE))
    return replace(thresholds, eu=thresholds.eu * max(1, furthest / analysis.model.card.modes[start].tau_eu))


def counted_shares(
    current: CurrentState, thresholds: Thresholds, share: float, rows: slice, cols: slice
) -> Array:
    """Of each pixel's gain: all for UAR, none far beyond τ_EU or where flagged, and `share` for the rest."""
    is_far = (
        current.categorised(far_thresholds(current.analysis, thresholds), rows, cols) == Category.UE.value
    )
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

    def _where(self, category: Category) -> Array:
        return np.asarray((self.current.categories == category.value) & self.scannable)

    @cached_property
    def area(self) -> Array:
        return self.grid.sum(self.scannable)

    @cached_property
    def uar(self) -> Array:
        return self.grid.sum(self._where(Category.UAR))

    @cached_property
    def insisted(self) -> Array:
        if self.always is None:
            return np.zeros(self.grid.shape, bool)
        return self.grid.sum(self.always & self.scannable) > 0

    def allowed(self, policy: Policy) -> Array:
        uncertain = self.uar + self.grid.sum(self._where(Category.UAI)) > 0
        return may_scan(policy, self.area > 0, uncertain, self.uar > 0)

    def paper_worth(self, policy: Policy) -> Array:
        """Oh's orders, as a worth for each pixel times the tile's area. It is positive on all tissue."""
        area = self.area.astype(float)
        if policy == "random":
            return np.asarray((1 - np.random.default_rng(self.seed).random(area.shape)) * area)
        if policy == "max-au":
            uncertain = self._where(Category.UAR) | self._where(Category.UAI)
            return np.asarray(
                self.grid.sum(np.where(uncertain, self.current.au, np.float32(0))) + 1e-6 * area
            )
        distance = self.grid.sum(self.current.survey.to_uar * self._where(Category.UAR)) / np.maximum(
            self.uar, 1
        )
        return np.asarray(self.uar + area * 1e-4 / (1 + distance.astype(float)))

    @cached_property
    def _area_around(self) -> Array:
        return np.asarray(np.maximum(ndimage.uniform_filter(self.area, 3), 1e-3))

    def steadied(self, expected: Array) -> Array:
        """Small tiles take half from their neighbours, which are context for each other."""
        if max(self.grid.side) > _SMALL_TILE:
            return expected
        return np.asarray(
            (expected + self.area * ndimage.uniform_filter(expected, 3) / self._area_around) / 2
        )
