"""A plan that a person can carry out: a few large rectangles, in few modes.

At one price on cost, the best partition is exact. The price is lowered until the budget runs out, and what
is left over goes to whichever strip of a rectangle gains most by it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.windows import Window
from .choosing import demand_of_plans, frontier
from .costs import CostModel, Layout
from .partition import best_partitions, cells_of, of_every_rectangle, tight_boxes
from .price_search import best_within
from .regions import areas, rectangles

_NOT_SCANNED = -1
_PRICE_RANGE = 2e-4  # a sweep's lowest usual price, as a share of its highest
_CURVE_PRICES = 24  # in the sweep behind the forecast's curve
_SEARCH_PRICES = 8  # in each sweep of the search for one plan
_NARROWINGS = 2
_TOP_UPS = 4
_MOST_QUICK_CELLS = 256
_SPENT_ENOUGH = 0.99  # of the allowance; the rest is not worth a search
_COVER_SAVING = 0.25  # of the tissue's area, shared among the most regions that a uniform scan may have
_EMPTY = Window(0, 0, 0, 0)


class _Region(NamedTuple):
    cells: Window
    option: int  # or _NOT_SCANNED


@dataclass(frozen=True, eq=False)
class _Trial:
    regions: list[_Region]  # they cover the whole grid
    price: float
    spent: float
    worth: float  # less the set-up penalty


class RegionPicker:
    def __init__(
        self, cost_model: CostModel, worth: Array, wanted: Array, avoided: Array | None, boxes: Array
    ) -> None:
        """`worth` is (option, row, col), and `boxes` are the `tight_boxes` of as many cells.

        A rectangle may take in pixels that are not `wanted`, but none that are `avoided`.
        """
        _, rows, cols = worth.shape
        self._cost_model = cost_model
        self._penalty = cost_model.setup_penalty
        self._pixel_costs = np.array([option.price for option in cost_model.scan_options])
        self._wanted = wanted
        self._avoided = avoided
        self._shape = (rows, cols)
        self._cell_worth = worth
        self._cell_boxes = boxes[rows:, cols:]
        self._row_edges = _cell_edges(rows, wanted.shape[0])
        self._col_edges = _cell_edges(cols, wanted.shape[1])
        self._rectangle_boxes = boxes
        self._rectangle_worth = of_every_rectangle(worth.astype(np.float32), np.add)
        self._rectangle_areas = areas(boxes).astype(np.float32)
        # The same few rectangles come up at price after price.
        self._known_boxes: dict[Window, Window] = {}
        self._known_worth: dict[_Region, float] = {}
        self._known_strips: dict[Window, tuple[Array, Array]] = {}

    @classmethod
    def over(cls, cost_model: CostModel, worth: Array, wanted: Array, avoided: Array | None) -> RegionPicker:
        boxes = tight_boxes(cost_model.scan_options[0].grid, wanted)
        return cls(cost_model, worth, wanted, avoided, boxes)

    @property
    def has_quick_form(self) -> bool:
        return True

    def quick_form(self, worth: Sequence[Array]) -> RegionPicker:
        """Return a picker for another worth, on coarser cells if there are many."""
        coarse = np.stack(worth)
        while coarse[0].size > _MOST_QUICK_CELLS:
            _, rows, cols = coarse.shape
            if rows > cols:
                coarse = coarse[:, ::2] + coarse[:, 1::2]
            else:
                coarse = coarse[:, :, ::2] + coarse[:, :, 1::2]
        # The larger rectangles have the lower numbers, so those of the coarser cells come first.
        _, rows, cols = coarse.shape
        boxes = self._rectangle_boxes[: 2 * rows, : 2 * cols]
        return RegionPicker(self._cost_model, coarse, self._wanted, self._avoided, boxes)

    def choose(self, allowance: float) -> Layout:
        if allowance <= 0:
            return Layout.of({})
        best = best_within(
            allowance,
            self._search_sweep,
            self._trials,
            narrowings=_NARROWINGS,
            prices_at_once=_SEARCH_PRICES - 2,
        )
        regions = best.regions
        for _ in range(_TOP_UPS):
            spare = allowance - self._spent(regions)
            if spare <= (1 - _SPENT_ENOUGH) * allowance:
                break
            topped_up = self._topped_up(regions, spare)
            if topped_up is None:
                break
            regions = topped_up
        return self._layout(regions)

    def everywhere(self, option: int) -> Layout:
        return Layout.of({option: self._cover})

    def spent_everywhere(self, option: int) -> float:
        return float(self._pixel_costs[option] * areas(self._cover).sum())

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        spent = np.zeros(len(self._frontier) + 1)
        totals = np.zeros((3, len(self._frontier) + 1))
        for point, trial in enumerate(self._frontier, start=1):
            spent[point] = trial.spent
            for cells, option in _scanned(trial.regions):
                totals[:, point] += gains[option][:, *cells.slices()].sum(axis=(1, 2))
        return spent, totals

    def demand(self) -> tuple[Array, Array]:
        spent = [trial.spent for trial in self._frontier]
        worth = [trial.worth for trial in self._frontier]
        return demand_of_plans(spent, worth)

    @cached_property
    def _search_sweep(self) -> list[_Trial]:
        return self._trials(self._falling_prices(_SEARCH_PRICES))

    @cached_property
    def _frontier(self) -> list[_Trial]:
        return frontier(self._trials(self._falling_prices(_CURVE_PRICES)))

    @cached_property
    def _cover(self) -> Array:
        """The boxes, in pixels, of a few regions that hold all that is wanted and little else."""
        most_regions = self._penalty.most_regions
        # One more region must save this many pixels.
        least_saving = max(1.0, _COVER_SAVING * np.count_nonzero(self._wanted) / most_regions)
        while True:
            burdens = self._rectangle_areas + np.float32(least_saving) * (self._rectangle_areas > 0)
            (partition,) = best_partitions(-burdens[None])
            if np.count_nonzero(self._rectangle_areas[*partition.T]) <= most_regions:
                regions = [_Region(cells, 0) for cells in self._cells_of(partition)]
                return self._layout(regions).boxes
            least_saving *= 2

    @cached_property
    def _highest_price(self) -> float:
        """The most worth that any rectangle gives for a unit of cost."""
        pixel_worth = self._rectangle_worth / np.maximum(self._rectangle_areas, 1)
        by_option = pixel_worth.max(axis=(1, 2)) / self._pixel_costs
        return max(1e-9, float(by_option.max()))

    def _falling_prices(self, count: int) -> Array:
        """Return prices from one at which nothing is bought to one at which all that helps is."""
        # Painted tissue is worth far more than any gain, so the highest price may be far above the rest.
        highest_usual = min(self._highest_price, 1 / self._pixel_costs.min())
        usual = np.geomspace(highest_usual, highest_usual * _PRICE_RANGE, count - 2)
        return np.array([2 * self._highest_price, *usual, highest_usual * 1e-7])

    def _trials(self, prices: Array) -> list[_Trial]:
        """Return the best plan at each price.

        A first partition with every mode shows which modes earn their set-up. A second uses those alone.
        """
        region_penalties = np.full(len(prices), self._penalty.region)
        usable = np.ones((len(prices), len(self._pixel_costs)), bool)
        for index, partition in enumerate(self._partitions(prices, region_penalties, usable)):
            profits = self._profits(partition, prices[index], region_penalties[index])
            usable[index] = _earning_modes(profits, self._penalty.mode)
        trials: dict[int, _Trial] = {}
        waiting = list(range(len(prices)))
        while waiting:
            partitions = self._partitions(prices[waiting], region_penalties[waiting], usable[waiting])
            for index, partition in zip(waiting, partitions, strict=True):
                profits = self._profits(partition, prices[index], region_penalties[index])
                profits *= usable[index][:, None]
                options = np.where(profits.max(axis=0) > 0, profits.argmax(axis=0), _NOT_SCANNED)
                if np.count_nonzero(options != _NOT_SCANNED) <= self._penalty.most_regions:
                    regions = list(map(_Region, self._cells_of(partition), options.tolist(), strict=True))
                    trials[index] = self._trial(regions, prices[index])
                else:
                    # There are too many regions, so this price is tried again with dearer ones.
                    region_penalties[index] = 1.5 * region_penalties[index] + 1e-3
            waiting = [index for index in waiting if index not in trials]
        return [trials[index] for index in range(len(prices))]

    def _partitions(self, prices: Array, region_penalties: Array, usable: Array) -> list[Array]:
        """Return the best partition at each price. `usable` is a (price, option) mask."""
        profits = np.empty((len(prices), *self._rectangle_areas.shape), np.float32)
        for index, (price, options) in enumerate(zip(prices, usable, strict=True)):
            pixel_charges = (price * self._pixel_costs[options]).astype(np.float32)
            charges = pixel_charges[:, None, None] * self._rectangle_areas
            in_best_mode = (self._rectangle_worth[options] - charges).max(axis=0, initial=0)
            profits[index] = in_best_mode - np.float32(region_penalties[index])
        return best_partitions(profits.clip(min=0))

    def _profits(self, partition: Array, price: float, region_penalty: float) -> Array:
        """Return the (option, rectangle) worth of a partition, less its cost at this price and its set-up."""
        down, across = partition.T
        costs = self._pixel_costs[:, None] * self._rectangle_areas[down, across]
        return np.asarray(self._rectangle_worth[:, down, across] - price * costs - region_penalty)

    def _cells_of(self, partition: Array) -> list[Window]:
        return [cells_of((down, across), self._shape) for down, across in partition.tolist()]

    def _box(self, cells: Window) -> Window:
        """Return the box, in pixels, around what is wanted in these cells."""
        if cells not in self._known_boxes:
            boxes = self._cell_boxes[cells.slices()].reshape(-1, 4)
            self._known_boxes[cells] = _box_around(boxes)
        return self._known_boxes[cells]

    def _worth(self, region: _Region) -> float:
        if region not in self._known_worth:
            self._known_worth[region] = float(self._cell_worth[region.option][region.cells.slices()].sum())
        return self._known_worth[region]

    def _spent(self, regions: list[_Region]) -> float:
        spent = 0.0
        for cells, option in _scanned(regions):
            spent += self._pixel_costs[option] * math.prod(self._box(cells).shape)
        return spent

    def _trial(self, regions: list[_Region], price: float) -> _Trial:
        scanned = _scanned(regions)
        worth = sum(self._worth(region) for region in scanned)
        options = {region.option for region in scanned}
        penalty = self._penalty.region * len(scanned) + self._penalty.mode * len(options)
        return _Trial(regions, price, self._spent(regions), worth - penalty)

    def _topped_up(self, regions: list[_Region], spare: float) -> list[_Region] | None:
        """Return the regions after the best affordable change of mode, or None if no change gains.

        The change is to one rectangle, or to a strip along one of its edges.
        """
        scanned = _scanned(regions)
        mode_penalties = np.full(len(self._pixel_costs), self._penalty.mode)
        mode_penalties[[region.option for region in scanned]] = 0
        has_room = len(scanned) < self._penalty.most_regions
        region_penalty = self._penalty.region if has_room else np.inf
        best_gain = 0.0
        best_change = None
        for position, (cells, option) in enumerate(regions):
            worth, sizes = self._strips(cells)
            region_penalties = np.full(len(sizes), region_penalty)
            extra_pixel_costs = self._pixel_costs
            if option != _NOT_SCANNED:
                worth = worth - worth[option]
                extra_pixel_costs = self._pixel_costs - self._pixel_costs[option]
                region_penalties[0] = 0  # Changing the whole rectangle adds no region.
            extra_costs = extra_pixel_costs[:, None] * sizes
            is_affordable = (extra_costs >= 0) & (extra_costs <= spare)
            gains = np.where(is_affordable, worth - mode_penalties[:, None] - region_penalties, 0)
            if gains.max() > best_gain:
                best_gain = gains.max()
                new_option, cut = np.unravel_index(gains.argmax(), gains.shape)
                best_change = (position, int(new_option), int(cut))
        if best_change is None:
            return None
        return _with_new_option(regions, *best_change)

    def _strips(self, cells: Window) -> tuple[Array, Array]:
        """Return the (option, strip) worth of the strips in `_cuts(cells)`, and their most area in pixels."""
        if cells in self._known_strips:
            return self._known_strips[cells]
        cell_worth = self._cell_worth[:, *cells.slices()]
        whole_worth = cell_worth.sum(axis=(1, 2))[:, None]
        top_worth = cell_worth.sum(axis=2).cumsum(axis=1)[:, :-1]
        left_worth = cell_worth.sum(axis=1).cumsum(axis=1)[:, :-1]
        worth = [whole_worth, top_worth, whole_worth - top_worth, left_worth, whole_worth - left_worth]

        box = self._box(cells)
        height, width = box.shape
        area = height * width
        top_areas = (self._row_edges[cells.top + 1 : cells.bottom] - box.top).clip(0, height) * width
        left_areas = (self._col_edges[cells.left + 1 : cells.right] - box.left).clip(0, width) * height
        sizes = [np.array([area]), top_areas, area - top_areas, left_areas, area - left_areas]

        self._known_strips[cells] = np.hstack(worth), np.concatenate(sizes)
        return self._known_strips[cells]

    def _layout(self, regions: list[_Region]) -> Layout:
        boxes_by_option: dict[int, list[Window]] = {}
        for cells, option in _scanned(regions):
            box = self._box(cells)
            if not _is_empty(box):
                boxes_by_option.setdefault(option, []).append(box)
        planned = {}
        for option, boxes in boxes_by_option.items():
            planned[option] = np.vstack([self._around_avoided(box) for box in _joined(boxes)])
        return Layout.of(planned)

    def _around_avoided(self, box: Window) -> Array:
        """Return the (piece, 4) pieces of a box that hold something wanted and nothing avoided."""
        if self._avoided is None or not self._avoided[box.slices()].any():
            return np.array([box])
        corner = np.array([box.top, box.left, box.top, box.left])
        pieces = rectangles(~self._avoided[box.slices()]) + corner
        is_wanted = [self._wanted[Window(*piece).slices()].any() for piece in pieces]
        return np.asarray(pieces[is_wanted])


def _cell_edges(cells: int, pixels: int) -> Array:
    """Return the first pixel of each cell along a side, and the end of the last."""
    return np.ceil(np.arange(cells + 1) * pixels / cells - 0.5)


def _is_empty(window: Window) -> bool:
    return 0 in window.shape


def _box_around(boxes: Array) -> Window:
    """Return the least box that holds these (box, 4) boxes. Those that are all zeros do not count."""
    bottoms = boxes[:, 2]
    boxes = boxes[bottoms > 0]
    if not len(boxes):
        return _EMPTY
    top, left, _, _ = boxes.min(axis=0).tolist()
    _, _, bottom, right = boxes.max(axis=0).tolist()
    return Window(top, left, bottom, right)


def _scanned(regions: list[_Region]) -> list[_Region]:
    return [region for region in regions if region.option != _NOT_SCANNED]


def _cuts(cells: Window) -> list[tuple[Window, Window]]:
    """Return each strip with what it leaves: the whole, then strips at the top, bottom, left and right."""
    rows = range(cells.top + 1, cells.bottom)
    cols = range(cells.left + 1, cells.right)
    at_top = [(cells._replace(bottom=row), cells._replace(top=row)) for row in rows]
    at_bottom = [(lower, upper) for upper, lower in at_top]
    at_left = [(cells._replace(right=col), cells._replace(left=col)) for col in cols]
    at_right = [(right, left) for left, right in at_left]
    return [(cells, _EMPTY), *at_top, *at_bottom, *at_left, *at_right]


def _with_new_option(regions: list[_Region], position: int, new_option: int, cut: int) -> list[_Region]:
    """Return the regions with one of them cut in one of the ways in `_cuts`, and the strip's mode changed."""
    cells, old_option = regions[position]
    strip, rest = _cuts(cells)[cut]
    parts = [_Region(strip, new_option)]
    if not _is_empty(rest):
        parts.append(_Region(rest, old_option))
    return regions[:position] + parts + regions[position + 1 :]


def _earning_modes(profits: Array, mode_penalty: float) -> Array:
    """Return a mask of the options that earn their set-up, from the (option, rectangle) profits.

    The option that adds most is taken, one at a time, while it adds more than the penalty.
    """
    chosen = np.zeros(len(profits), bool)
    best_so_far = np.zeros(profits.shape[1])
    while True:
        added = (profits - best_so_far).clip(min=0).sum(axis=1)
        option = added.argmax()
        if not added[option] > mode_penalty:
            return chosen
        chosen[option] = True
        best_so_far = np.maximum(best_so_far, profits[option])


def _joined(boxes: list[Window]) -> list[Window]:
    """Return the boxes, with any two that share a whole side made into one."""
    boxes = _joined_downwards(boxes)
    boxes = _transposed(_joined_downwards(_transposed(boxes)))
    return _joined_downwards(boxes)


def _joined_downwards(boxes: list[Window]) -> list[Window]:
    joined: list[Window] = []
    for box in sorted(boxes, key=lambda box: (box.left, box.right, box.top)):
        if joined and _sits_on(joined[-1], box):
            joined[-1] = joined[-1]._replace(bottom=box.bottom)
        else:
            joined.append(box)
    return joined


def _sits_on(upper: Window, lower: Window) -> bool:
    return upper.left == lower.left and upper.right == lower.right and upper.bottom == lower.top


def _transposed(boxes: list[Window]) -> list[Window]:
    return [Window(box.left, box.top, box.right, box.bottom) for box in boxes]
