"""Policies: what each tile is worth in each mode, and which tiles the thresholds allow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..analysis.current import CurrentState
from ..core.arrays import Array
from ..uncertainty.thresholds import Category
from .settings import Policy
from .tiles import TileGrid

_LEAST_GAIN = 0.01  # of a tile's pixels: below this, more scanning does not help
_LEAST_GAIN_FOR_HI_COST = 0.02
_SMALL_TILE = 4  # LI pixels
INSISTED = 1e3  # a pixel painted "always re-scan" outranks any gain


def may_scan(policy: Policy, tissue: Array, uncertain: Array, resolvable: Array, unfamiliar: Array) -> Array:
    """The tiles that the thresholds allow, for the plan and for its preview.

    From those that have tissue, an uncertain pixel, or a UAR pixel, and those that are mostly unfamiliar.
    """
    if policy == "random":
        return tissue
    if policy == "max-au":
        return uncertain
    return resolvable if policy == "uar" else resolvable & ~unfamiliar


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
        unfamiliar = 2 * self.grid.sum(self._where(Category.UE)) > self.area
        return may_scan(policy, self.area > 0, uncertain, self.uar > 0, unfamiliar)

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

    def gain_worth(self, expected: Array, share_of_hi_cost: float) -> Array:
        if max(self.grid.side) <= _SMALL_TILE:
            # Half from the neighbours: it is steadier, and tiles in one mode are context for each other.
            expected = (expected + self.area * ndimage.uniform_filter(expected, 3) / self._area_around) / 2
        return np.asarray(expected - self.area * (_LEAST_GAIN + _LEAST_GAIN_FOR_HI_COST * share_of_hi_cost))
