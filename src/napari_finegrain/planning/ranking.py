"""The best mix of modes on one grid of tiles: every worthwhile step, from the best buy to the worst.

A step moves one tile to a dearer mode. Any budget buys the first steps, so one price on cost picks the
mode of every tile, and moving the budget needs no new search.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..core.arrays import Array
from .costs import Layout, ScanOption, with_rounding_margin
from .regions import rectangles

Choice = tuple[Array, ...]  # for each offer, which of its tiles are taken

_DEMAND_POINTS = 4000
_MOST_QUICK_TILES = 2**18  # tiles x useful modes
_MOST_QUICK_PIXELS = 2**22  # LI pixels x useful modes


class Ranking:
    def __init__(self, worth: Sequence[Array], pixel_costs: Sequence[float], area: Array, allowed: Array):
        self._shape = area.shape
        self._offers = len(worth)
        tiles = np.flatnonzero(allowed & (area > 0))
        sizes = area.ravel()[tiles].astype(float)
        per_pixel = np.zeros((1 + len(worth), len(tiles)), np.result_type(*worth, np.float32))
        for row, each in zip(per_pixel[1:], worth, strict=True):
            row[:] = each.ravel()[tiles] / sizes
        costs = np.array([0.0, *pixel_costs])
        position, self._old, self._new, prices = _hull_steps(per_pixel, costs)
        order = np.argsort(-prices, kind="stable")
        position = position[order]
        self._old = self._old[order]
        self._new = self._new[order]
        self._tile = tiles[position]
        self._price = prices[order]
        self._spent = np.cumsum((costs[self._new] - costs[self._old]) * sizes[position])

    def _steps_within(self, allowance: float) -> int:
        return int(np.searchsorted(self._spent, with_rounding_margin(allowance), side="right"))

    def choose(self, allowance: float) -> Choice:
        count = self._steps_within(allowance)
        chosen = np.zeros(self._shape, np.uint8)
        chosen.ravel()[self._tile[:count]] = self._new[:count]  # a tile's last step stands
        return tuple(chosen == k + 1 for k in range(self._offers))

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        steps = np.zeros((3, len(self._tile) + 1))
        for k, each in enumerate(gains, start=1):
            for sign, mode in ((1, self._new), (-1, self._old)):
                taken = np.flatnonzero(mode == k)
                steps[:, taken + 1] += sign * each.reshape(3, -1)[:, self._tile[taken]]
        points = np.concatenate([[0], self._sample() + 1])
        return np.concatenate([[0], self._spent])[points], steps.cumsum(axis=1)[:, points]

    def demand(self) -> tuple[Array, Array]:
        points = self._sample()
        return self._price[points], self._spent[points]

    def _sample(self) -> Array:
        count = len(self._tile)
        if count <= _DEMAND_POINTS:
            return np.arange(count)
        return np.unique(np.geomspace(1, count, _DEMAND_POINTS).round().astype(np.intp) - 1)


class TilePicker:
    """The ranking's tiles as rectangles, which leave out what may not be scanned."""

    def __init__(
        self,
        scan_options: Sequence[ScanOption],
        worth: Sequence[Array],
        scannable: Array,
        area: Array,
        is_open: Sequence[Array],
    ) -> None:
        self._options = scan_options
        self._scannable = scannable
        self._area = area
        self._open = is_open
        self._useful_modes = sum(bool((tiles > 0).any()) for tiles in worth)
        self._ranking = Ranking(
            worth, [option.price for option in scan_options], area, reduce(np.maximum, worth) > 0
        )

    def choose(self, allowance: float) -> Layout:
        choice = self._ranking.choose(allowance)
        return Layout.of({k: self._boxes(taken) for k, taken in enumerate(choice) if taken.any()})

    def everywhere(self, option: int) -> Layout:
        return Layout.of({option: self._boxes(self._open[option])})

    def spent_everywhere(self, option: int) -> float:
        return self._options[option].price * float(self._area[self._open[option]].sum(dtype=float))

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        return self._ranking.curve(gains)

    def demand(self) -> tuple[Array, Array]:
        return self._ranking.demand()

    @property
    def has_quick_form(self) -> bool:
        modes = max(1, self._useful_modes)
        return (
            modes * self._area.size <= _MOST_QUICK_TILES
            and modes * self._scannable.size <= _MOST_QUICK_PIXELS
        )

    def quick_form(self, worth: Sequence[Array]) -> TilePicker:
        """Return an exact picker for another worth. Coarser tiles would look like another plan."""
        return TilePicker(self._options, worth, self._scannable, self._area, self._open)

    def _boxes(self, taken: Array) -> Array:
        return rectangles(self._options[0].grid.spread(taken) & self._scannable)


def _hull_steps(worth: Array, costs: Array) -> tuple[Array, Array, Array, Array]:
    """Walk up each tile's concave hull of worth against cost. `worth` is (option, tile); option 0 is none."""
    tiles = np.arange(worth.shape[1])
    now = np.zeros(len(tiles), np.uint8)
    last_price = np.full(len(tiles), np.inf)
    steps = [(tiles[:0], now[:0], now[:0], last_price[:0])]
    while len(tiles):
        held = worth[now, np.arange(len(tiles))]
        paid = costs[now]
        best = now.copy()
        price = np.zeros(len(tiles))
        for option in np.argsort(costs, kind="stable")[1:]:
            extra = costs[option] - paid
            ratio = np.divide(worth[option] - held, extra, out=np.zeros(len(tiles)), where=extra > 0)
            better = ratio > price
            best[better] = option
            price = np.maximum(price, ratio)
        moving = price > 0
        tiles = tiles[moving]
        worth = worth[:, moving]
        last_price = np.minimum(price, last_price)[moving]
        steps.append((tiles, now[moving], best[moving], last_price))
        now = best[moving]
    position, old, new, prices = (np.concatenate(column) for column in zip(*steps, strict=True))
    return position, old, new, prices
