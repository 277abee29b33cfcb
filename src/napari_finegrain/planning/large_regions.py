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

_NONE = -1
_PRICE_RANGE = 2e-4
_CURVE_PRICES = 24
_SEARCH_PRICES = 8
_NARROWINGS = 2
_TOP_UPS = 4
_MOST_QUICK_CELLS = 256
_SPENT = 0.99  # of the allowance; the rest is not worth a search
_COVER_SAVING = 0.25  # of the tissue's area, shared among the most regions that a uniform scan may have


class _Region(NamedTuple):
    cells: Window
    option: int  # or _NONE


@dataclass(frozen=True, eq=False)
class _Trial:
    regions: list[_Region]
    price: float
    spent: float
    worth: float  # less its trouble


class RegionPicker:
    def __init__(
        self, cost_model: CostModel, worth: Array, wanted: Array, avoided: Array | None, boxes: Array
    ) -> None:
        """`worth` is (option, row, col), and `boxes` are the `tight_boxes` of as many cells.

        A rectangle may take in pixels that are not `wanted`, but none that are `avoided`.
        """
        self._cost_model = cost_model
        self._trouble = cost_model.setup_penalty
        self._wanted = wanted
        self._avoided = avoided
        self._boxes = boxes
        self._cell_worth = worth
        self._worth = of_every_rectangle(worth.astype(np.float32), np.add)
        self._prices = np.array([option.price for option in cost_model.scan_options])
        self._areas = areas(boxes).astype(np.float32)
        self._cell_boxes = boxes[worth.shape[1] :, worth.shape[2] :]
        self._known_boxes: dict[Window, Window] = {}
        self._known_worth: dict[_Region, float] = {}
        self._known_strips: dict[Window, tuple[Array, Array]] = {}
        self._edges = [  # of the cells, in pixels
            np.ceil(np.arange(count + 1) * size / count - 0.5)
            for count, size in zip(worth.shape[1:], wanted.shape, strict=True)
        ]

    @classmethod
    def over(cls, cost_model: CostModel, worth: Array, wanted: Array, avoided: Array | None) -> RegionPicker:
        return cls(cost_model, worth, wanted, avoided, tight_boxes(cost_model.scan_options[0].grid, wanted))

    @property
    def has_quick_form(self) -> bool:
        return True

    def quick_form(self, worths: Sequence[Array], /) -> RegionPicker:
        """Return a picker for another worth, on coarser cells if there are many."""
        worth = np.stack(worths)
        while worth[0].size > _MOST_QUICK_CELLS:
            worth = (
                worth[:, ::2] + worth[:, 1::2]
                if worth.shape[1] > worth.shape[2]
                else worth[..., ::2] + worth[..., 1::2]
            )
        boxes = self._boxes[: 2 * worth.shape[1], : 2 * worth.shape[2]]
        return RegionPicker(self._cost_model, worth, self._wanted, self._avoided, boxes)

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
            spare = allowance - self._trial(regions, best.price).spent
            if spare <= (1 - _SPENT) * allowance or (better := self._topped_up(regions, spare)) is None:
                break
            regions = better
        return self._layout(regions)

    def everywhere(self, option: int) -> Layout:
        return Layout.of({option: self._cover})

    def spent_everywhere(self, option: int) -> float:
        return float(self._prices[option] * areas(self._cover).sum())

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        totals = np.zeros((3, len(self._sweep) + 1))
        for point, trial in enumerate(self._sweep, start=1):
            for cells, option in _scanned(trial.regions):
                totals[:, point] += gains[option][:, *cells.slices()].sum(axis=(1, 2))
        return np.array([0, *(trial.spent for trial in self._sweep)]), totals

    def demand(self) -> tuple[Array, Array]:
        return demand_of_plans([t.spent for t in self._sweep], [t.worth for t in self._sweep])

    @cached_property
    def _search_sweep(self) -> list[_Trial]:
        return self._trials(self._price_range(_SEARCH_PRICES))

    @cached_property
    def _sweep(self) -> list[_Trial]:
        trials = self._trials(self._price_range(_CURVE_PRICES))
        return [trials[k] for k in frontier([t.spent for t in trials], [t.worth for t in trials])]

    @cached_property
    def _cover(self) -> Array:
        saving = max(1.0, _COVER_SAVING * np.count_nonzero(self._wanted) / self._trouble.most_regions)
        while True:
            leaves = best_partitions(-(self._areas + np.float32(saving) * (self._areas > 0))[None])[0]
            if np.count_nonzero(self._areas[*leaves.T]) <= self._trouble.most_regions:
                return self._layout([_Region(self._cells(leaf), 0) for leaf in leaves.tolist()]).boxes
            saving *= 2

    @cached_property
    def _highest_price(self) -> float:
        ratios = self._worth / np.maximum(self._areas, 1)
        return max(1e-9, float((ratios.max(axis=(1, 2)) / self._prices).max()))

    def _price_range(self, count: int) -> Array:
        """From one at which nothing is bought to one at which all that helps is."""
        highest = self._highest_price
        usual = min(highest, 1 / self._prices.min())  # painted tissue is worth far more than any gain
        return np.array([2 * highest, *np.geomspace(usual, usual * _PRICE_RANGE, count - 2), usual * 1e-7])

    def _trials(self, prices: Array) -> list[_Trial]:
        """First with every mode, to see which of them earn their trouble, and then with those alone."""
        troubles = np.full(len(prices), self._trouble.region)
        usable = np.ones((len(prices), len(self._prices)), bool)
        for k, leaves in enumerate(self._partitions(prices, troubles, usable)):
            usable[k] = _earning_modes(self._nets(leaves, prices[k], troubles[k]), self._trouble.mode)
        trials: dict[int, _Trial] = {}
        while waiting := [k for k in range(len(prices)) if k not in trials]:
            partitions = self._partitions(prices[waiting], troubles[waiting], usable[waiting])
            for k, leaves in zip(waiting, partitions, strict=True):
                nets = self._nets(leaves, prices[k], troubles[k]) * usable[k][:, None]
                options = np.where(nets.max(axis=0) > 0, nets.argmax(axis=0), _NONE)
                if np.count_nonzero(options != _NONE) <= self._trouble.most_regions:
                    trials[k] = self._trial(
                        [*map(_Region, map(self._cells, leaves.tolist()), options.tolist(), strict=True)],
                        prices[k],
                    )
                troubles[k] = 1.5 * troubles[k] + 1e-3
        return [trials[k] for k in range(len(prices))]

    def _partitions(self, prices: Array, troubles: Array, usable: Array) -> list[Array]:
        values = np.empty((len(prices), *self._areas.shape), np.float32)
        for value, price, setup_penalty, own in zip(values, prices, troubles, usable, strict=True):
            costs = (price * self._prices[own]).astype(np.float32)[:, None, None] * self._areas
            value[:] = (self._worth[own] - costs).max(axis=0, initial=0) - np.float32(setup_penalty)
        return best_partitions(values.clip(min=0))

    def _nets(self, leaves: Array, price: float, setup_penalty: float) -> Array:
        """(option, rectangle)."""
        costs = self._prices[:, None] * self._areas[*leaves.T]
        return np.asarray(self._worth[:, *leaves.T] - price * costs - setup_penalty)

    def _cells(self, leaf: list[int]) -> Window:
        return cells_of((leaf[0], leaf[1]), self._cell_worth.shape[1:])

    def _box(self, cells: Window) -> Window:
        """In pixels, around what is wanted in these cells."""
        if cells not in self._known_boxes:
            boxes = self._cell_boxes[cells.slices()].reshape(-1, 4)
            boxes = boxes[boxes[:, 2] > 0]
            edges = [*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)] if len(boxes) else [0] * 4
            self._known_boxes[cells] = Window(*map(int, edges))
        return self._known_boxes[cells]

    def _worth_of(self, region: _Region) -> float:
        if region not in self._known_worth:
            self._known_worth[region] = float(self._cell_worth[region.option][region.cells.slices()].sum())
        return self._known_worth[region]

    def _trial(self, regions: list[_Region], price: float) -> _Trial:
        scanned = _scanned(regions)
        spent = sum(self._prices[option] * math.prod(self._box(cells).shape) for cells, option in scanned)
        worth = sum(self._worth_of(region) for region in scanned)
        setup_penalty = self._trouble.region * len(scanned) + self._trouble.mode * len(
            {own for _, own in scanned}
        )
        return _Trial(regions, price, spent, worth - setup_penalty)

    def _topped_up(self, regions: list[_Region], spare: float) -> list[_Region] | None:
        """With the best affordable change of mode in one rectangle, or in a strip along one of its edges."""
        scanned = _scanned(regions)
        new_mode = np.full(len(self._prices), self._trouble.mode)
        new_mode[[option for _, option in scanned]] = 0
        new_region = self._trouble.region if len(scanned) < self._trouble.most_regions else np.inf
        best = 0.0
        change = None
        for position, (cells, option) in enumerate(regions):
            worth, sizes = self._strips(cells)
            had, paid = (0, 0) if option == _NONE else (worth[option], self._prices[option])
            troubles = np.full(len(sizes), new_region)
            if option != _NONE:
                troubles[0] = 0
            extra = (self._prices - paid)[:, None] * sizes
            gains = np.where((extra >= 0) & (extra <= spare), worth - had - new_mode[:, None] - troubles, 0)
            if gains.max() > best:
                chosen, strip = np.unravel_index(gains.argmax(), gains.shape)
                taken, rest = _cuts(cells)[strip]
                best = gains.max()
                change = (position, [_Region(taken, int(chosen)), _Region(rest, option)])
        if change is None:
            return None
        position, parts = change
        return [
            *regions[:position],
            *(own for own in parts if min(own.cells.shape)),
            *regions[position + 1 :],
        ]

    def _strips(self, cells: Window) -> tuple[Array, Array]:
        """Return the (option, part) worth of each part in `_cuts(cells)`, and its area in pixels at most."""
        if cells in self._known_strips:
            return self._known_strips[cells]
        own = self._cell_worth[:, *cells.slices()]
        box = self._box(cells)
        total = own.sum(axis=(1, 2))[:, None]
        area = math.prod(box.shape)
        worth = [total]
        sizes = [np.array([area])]
        for axis in (0, 1):
            first = own.sum(axis=2 - axis).cumsum(axis=1)[:, :-1]
            lengths = (self._edges[axis][cells[axis] + 1 : cells[axis + 2]] - box[axis]).clip(
                0, box.shape[axis]
            )
            worth += [first, total - first]
            sizes += [lengths * box.shape[1 - axis], area - lengths * box.shape[1 - axis]]
        self._known_strips[cells] = np.hstack(worth), np.concatenate(sizes)
        return self._known_strips[cells]

    def _layout(self, regions: list[_Region]) -> Layout:
        boxes: dict[int, list[Window]] = {}
        for cells, option in _scanned(regions):
            if min((box := self._box(cells)).shape):
                boxes.setdefault(option, []).append(box)
        return Layout.of(
            {
                option: np.vstack([self._around_avoided(box) for box in _joined(own)])
                for option, own in boxes.items()
            }
        )

    def _around_avoided(self, box: Window) -> Array:
        if self._avoided is None or not self._avoided[box.slices()].any():
            return np.array([box])
        boxes = rectangles(~self._avoided[box.slices()]) + np.tile(box[:2], 2)
        return np.asarray(boxes[[self._wanted[Window(*own).slices()].any() for own in boxes]])


def _scanned(regions: list[_Region]) -> list[_Region]:
    return [region for region in regions if region.option != _NONE]


def _cuts(cells: Window) -> list[tuple[Window, Window]]:
    """Return each part and its rest: the whole, then the strips at the top, bottom, left and right."""
    top, left, bottom, right = cells
    tops = [
        (Window(top, left, row, right), Window(row, left, bottom, right)) for row in range(top + 1, bottom)
    ]
    lefts = [
        (Window(top, left, bottom, col), Window(top, col, bottom, right)) for col in range(left + 1, right)
    ]
    bottoms = [(rest, part) for part, rest in tops]
    rights = [(rest, part) for part, rest in lefts]
    return [(cells, Window(0, 0, 0, 0)), *tops, *bottoms, *lefts, *rights]


def _earning_modes(nets: Array, setup_penalty: float) -> Array:
    """One at a time, the mode that adds most to the (option, rectangle) net gains, while it adds enough."""
    chosen = np.zeros(len(nets), bool)
    best = np.zeros(nets.shape[1])
    while (added := (nets - best).clip(min=0).sum(axis=1)).max() > setup_penalty:
        chosen[added.argmax()] = True
        best = np.maximum(best, nets[added.argmax()])
    return chosen


def _joined(boxes: list[Window]) -> list[Window]:
    """Two that share a whole side become one."""
    for axis in (0, 1, 0):
        joined: list[Window] = []
        for box in sorted(boxes, key=lambda box: (box[1 - axis], box[3 - axis], box[axis])):
            last = joined[-1] if joined else None
            if last and last[1 - axis :: 2] == box[1 - axis :: 2] and last[axis + 2] == box[axis]:
                joined[-1] = Window(last.top, last.left, box.bottom, box.right)
            else:
                joined.append(box)
        boxes = joined
    return boxes
