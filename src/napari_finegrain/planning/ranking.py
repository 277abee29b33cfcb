"""The best mix of modes on one grid of tiles: every worthwhile step, from the best buy to the worst.

A step moves one tile to a dearer mode. Any budget buys the first steps, so one price on cost picks the
mode of every tile, and moving the budget needs no new search.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .costs import Layout, ScanOption, with_rounding_margin
from .regions import rectangles

Choice = tuple[Array, ...]  # for each scan option, which of its tiles are taken

_MOST_CURVE_POINTS = 4000
_MOST_QUICK_TILES = 2**18  # tiles x useful modes
_MOST_QUICK_PIXELS = 2**22  # LI pixels x useful modes


class _Steps(NamedTuple):
    """Moves of a tile to a dearer mode. Level 0 is no scan, and level n + 1 is scan option n."""

    tiles: Array
    old_levels: Array
    new_levels: Array
    prices: Array  # the worth gained for each unit of cost


class Ranking:
    def __init__(self, worth: Sequence[Array], pixel_costs: Sequence[float], area: Array, allowed: Array):
        self._shape = area.shape
        self._option_count = len(worth)
        tiles = np.flatnonzero(allowed & (area > 0))
        sizes = area.ravel()[tiles].astype(float)
        pixel_worth = np.zeros((1 + len(worth), len(tiles)), np.result_type(*worth, np.float32))
        for level, tile_worth in enumerate(worth, start=1):
            pixel_worth[level] = tile_worth.ravel()[tiles] / sizes
        costs = np.array([0.0, *pixel_costs])
        steps = _hull_steps(pixel_worth, costs)
        order = np.argsort(-steps.prices, kind="stable")
        positions = steps.tiles[order]
        self._tiles = tiles[positions]
        self._old_levels = steps.old_levels[order]
        self._new_levels = steps.new_levels[order]
        self._prices = steps.prices[order]
        extra_pixel_costs = costs[self._new_levels] - costs[self._old_levels]
        self._spent = np.cumsum(extra_pixel_costs * sizes[positions])

    def choose(self, allowance: float) -> Choice:
        bought = np.searchsorted(self._spent, with_rounding_margin(allowance), side="right")
        levels = np.zeros(self._shape, np.uint8)
        # Where a tile takes several steps, the last one stands.
        levels.ravel()[self._tiles[:bought]] = self._new_levels[:bought]
        return tuple(levels == option + 1 for option in range(self._option_count))

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        added = np.zeros((3, len(self._tiles) + 1))
        for level, option_gains in enumerate(gains, start=1):
            tile_gains = option_gains.reshape(3, -1)
            entering = np.flatnonzero(self._new_levels == level)
            leaving = np.flatnonzero(self._old_levels == level)
            added[:, entering + 1] += tile_gains[:, self._tiles[entering]]
            added[:, leaving + 1] -= tile_gains[:, self._tiles[leaving]]
        spent = np.concatenate([[0], self._spent])
        points = np.concatenate([[0], self._sampled_steps() + 1])
        return spent[points], added.cumsum(axis=1)[:, points]

    def demand(self) -> tuple[Array, Array]:
        steps = self._sampled_steps()
        return self._prices[steps], self._spent[steps]

    def _sampled_steps(self) -> Array:
        """Return the positions of all steps, or of a sample that is densest among the first."""
        count = len(self._tiles)
        if count <= _MOST_CURVE_POINTS:
            return np.arange(count)
        return np.unique(np.geomspace(1, count, _MOST_CURVE_POINTS).round().astype(np.intp) - 1)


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
        pixel_costs = [option.price for option in scan_options]
        is_worthwhile = reduce(np.maximum, worth) > 0
        self._ranking = Ranking(worth, pixel_costs, area, is_worthwhile)

    def choose(self, allowance: float) -> Layout:
        choice = self._ranking.choose(allowance)
        return Layout.of({option: self._boxes(taken) for option, taken in enumerate(choice) if taken.any()})

    def everywhere(self, option: int) -> Layout:
        return Layout.of({option: self._boxes(self._open[option])})

    def spent_everywhere(self, option: int) -> float:
        open_area = float(self._area[self._open[option]].sum(dtype=float))
        return self._options[option].price * open_area

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        return self._ranking.curve(gains)

    def demand(self) -> tuple[Array, Array]:
        return self._ranking.demand()

    @property
    def has_quick_form(self) -> bool:
        modes = max(1, self._useful_modes)
        has_few_tiles = modes * self._area.size <= _MOST_QUICK_TILES
        has_few_pixels = modes * self._scannable.size <= _MOST_QUICK_PIXELS
        return has_few_tiles and has_few_pixels

    def quick_form(self, worth: Sequence[Array]) -> TilePicker:
        """Return an exact picker for another worth. Coarser tiles would look like another plan."""
        return TilePicker(self._options, worth, self._scannable, self._area, self._open)

    def _boxes(self, taken: Array) -> Array:
        return rectangles(self._options[0].grid.spread(taken) & self._scannable)


def _hull_steps(worth: Array, costs: Array) -> _Steps:
    """Return the steps up each tile's concave hull of worth against cost. `worth` is (level, tile)."""
    tiles = np.arange(worth.shape[1])
    levels = np.zeros(len(tiles), np.uint8)
    last_prices = np.full(len(tiles), np.inf)
    # Empty steps come first, so that there is something to concatenate even with no tiles.
    steps = [_Steps(tiles[:0], levels[:0], levels[:0], last_prices[:0])]
    while len(tiles):
        held_worth = worth[levels, np.arange(len(tiles))]
        paid = costs[levels]
        next_levels = levels.copy()
        prices = np.zeros(len(tiles))
        for level in np.argsort(costs, kind="stable")[1:]:
            extra_cost = costs[level] - paid
            extra_worth = worth[level] - held_worth
            rates = np.divide(extra_worth, extra_cost, out=np.zeros(len(tiles)), where=extra_cost > 0)
            next_levels[rates > prices] = level
            prices = np.maximum(prices, rates)
        moves_on = prices > 0
        tiles = tiles[moves_on]
        worth = worth[:, moves_on]
        # Rounding must not rank a tile's later step above its earlier one.
        last_prices = np.minimum(prices, last_prices)[moves_on]
        steps.append(_Steps(tiles, levels[moves_on], next_levels[moves_on], last_prices))
        levels = next_levels[moves_on]
    return _Steps(*(np.concatenate(column) for column in zip(*steps, strict=True)))
