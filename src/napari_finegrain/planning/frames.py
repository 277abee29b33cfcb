"""The best mix of an instrument's whole frames, where modes have frames of their own, and set-up and stage
moves cost time. One price on time picks the frames; it is lowered until the minutes run out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import Array
from ..core.progress import Progress, silent
from .choosing import demand_of_plans, frontier
from .costs import CostModel, Layout
from .price_search import best_within, bracket
from .ranking import Choice
from .regions import rectangles
from .tiles import TileGrid

_MOST_QUICK_FRAMES = 2**14  # of all modes together


class _Effort(NamedTuple):
    """How thoroughly the plan is searched for."""

    prices: int  # in the sweep of each set of modes
    halvings: int  # of the bracket around the allowance
    tries_pairs: bool  # of modes, beside each mode alone and all together


_THOROUGH = _Effort(prices=24, halvings=14, tries_pairs=True)
_QUICK = _Effort(prices=4, halvings=6, tries_pairs=False)


@dataclass(frozen=True)
class _Trial:
    scan_options: tuple[int, ...]
    price: float
    spent: float  # in minutes
    worth: float


class FramePicker:
    def __init__(
        self,
        cost_model: CostModel,
        worth: Sequence[Array],
        is_open: Sequence[Array],
        progress: Progress,
        effort: _Effort = _THOROUGH,
    ) -> None:
        """`worth` is zero or less for frames that may not be taken."""
        self._cost_model = cost_model
        self._worth = worth
        self._open = is_open
        self._effort = effort
        self._offers = cost_model.scan_options
        self._trouble = cost_model.setup_penalty
        usable = [k for k, each in enumerate(worth) if (each > 0).any()]
        # Each mode in use costs its set-up, so small sets of modes compete with the full one.
        pairs = list(combinations(usable, 2)) if effort.tries_pairs else []
        sets = dict.fromkeys([*combinations(usable, 1), *pairs, tuple(usable)])
        self._sweeps = []
        for done, among in enumerate(filter(None, sets)):
            progress(done / len(sets), "Planning")
            self._sweeps.append(self._trials(among, self._prices(among)))

    def choose(self, allowance: float) -> Layout:
        best = _Trial((), np.inf, 0, 0)
        brackets = [(sweep, *bracket(sweep, allowance)) for sweep in self._sweeps]
        # The most promising sets of modes go first, so that most of the others need no search.
        brackets.sort(key=lambda entry: -entry[2].worth)
        for sweep, fitting, too_dear in brackets:
            if max(fitting.worth, too_dear.worth) <= best.worth:
                continue
            try_prices = partial(self._trials, fitting.scan_options)
            trial = best_within(
                allowance, sweep, try_prices, narrowings=self._effort.halvings, prices_at_once=1
            )
            if trial.worth > best.worth:
                best = trial
        return self._layout(dict(enumerate(self._at(best.scan_options, best.price))))

    def everywhere(self, option: int) -> Layout:
        return self._layout({option: self._open[option]})

    def spent_everywhere(self, option: int) -> float:
        return self._cost_model.spent(self._cost_model.regions(self.everywhere(option)))

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        totals = [np.zeros(3)]
        for trial in self._frontier:
            choice = self._at(trial.scan_options, trial.price)
            totals.append(
                np.sum([g[:, taken].sum(axis=1) for g, taken in zip(gains, choice, strict=True)], 0)
            )
        return np.array([0, *(trial.spent for trial in self._frontier)]), np.stack(totals, axis=1)

    def minutes_by_option(self) -> Array:
        """(point, option): the frames' time at each point of the curve."""
        frames = [[taken.sum() for taken in self._at(own.scan_options, own.price)] for own in self._frontier]
        minutes = [option.frame_minutes for option in self._offers]
        return np.asarray(np.array([[0] * len(minutes), *frames]) * minutes)

    def demand(self) -> tuple[Array, Array]:
        return demand_of_plans([t.spent for t in self._frontier], [t.worth for t in self._frontier])

    @property
    def has_quick_form(self) -> bool:
        return sum(frames.size for frames in self._worth) <= _MOST_QUICK_FRAMES

    def quick_form(self, worth: Sequence[Array]) -> FramePicker:
        """Return a picker for another worth, which tries fewer prices and fewer sets of modes."""
        return FramePicker(self._cost_model, worth, self._open, silent, _QUICK)

    @cached_property
    def _frontier(self) -> list[_Trial]:
        trials = [trial for sweep in self._sweeps for trial in sweep]
        return [trials[k] for k in frontier([t.spent for t in trials], [t.worth for t in trials])]

    def _layout(self, choice: Mapping[int, Array]) -> Layout:
        sides = [np.tile(option.grid.side, 2) for option in self._offers]
        return Layout.of({k: rectangles(taken) * sides[k] for k, taken in choice.items() if taken.any()})

    def _prices(self, among: tuple[int, ...]) -> list[float]:
        """From one at which nothing is bought to one at which all that helps is."""
        ratios = np.concatenate([self._worth[k].ravel() / self._offers[k].frame_minutes for k in among])
        ratios = -np.sort(-ratios[ratios > 0])
        ranks = np.unique(np.geomspace(1, len(ratios), self._effort.prices).round().astype(int)) - 1
        return [2 * ratios[0], *(0.999 * ratios[ranks]), *(ratios[-1] * 0.25 ** np.arange(1, 6))]

    def _trials(self, among: tuple[int, ...], prices: Iterable[float]) -> list[_Trial]:
        return [self._try(among, price) for price in prices]

    def _try(self, among: tuple[int, ...], price: float) -> _Trial:
        choice = self._at(among, price)
        layout = self._layout({k: choice[k] for k in among})
        worth = sum(float(self._worth[k][choice[k]].sum()) for k in among) - self._trouble.of(layout)
        return _Trial(among, price, self._cost_model.spent(self._cost_model.regions(layout)), worth)

    def _at(self, among: tuple[int, ...], price: float) -> Choice:
        profit = [np.zeros(option.grid.shape) for option in self._offers]
        placed: list[int] = []
        move = price * self._cost_model.move_minutes + self._trouble.region
        for k in sorted(among, key=lambda k: self._offers[k].grid.side):
            grid = self._offers[k].grid
            net = self._worth[k] - price * self._offers[k].frame_minutes
            displaced = sum(_touching(profit[j], self._offers[j].grid, grid) for j in placed)
            taken = net > displaced
            for _ in range(2):  # a lone frame pays for a stage move; one that joins two runs saves one
                margin = net - move * _extra_moves(taken)
                taken = (margin > displaced) & (self._worth[k] > 0)
            profit[k] = np.where(taken, margin, 0)
            for j in placed:
                profit[j][_touching(taken.astype(float), grid, self._offers[j].grid) > 0] = 0
            placed.append(k)
        return tuple(each > 0 for each in profit)


def _extra_moves(taken: Array) -> Array:
    around = np.pad(taken, 1).view(np.int8)
    return np.asarray(
        1 - np.maximum(around[1:-1, :-2] + around[1:-1, 2:], around[:-2, 1:-1] + around[2:, 1:-1])
    )


def _touching(values: Array, source: TileGrid, target: TileGrid) -> Array:
    """For each target frame, the sum over the source frames that it overlaps."""
    down, across = (_overlaps(source, target, axis) for axis in (0, 1))
    return np.asarray((across @ (down @ values).T).T)


@lru_cache(maxsize=256)
def _overlaps(source: TileGrid, target: TileGrid, axis: int) -> sparse.csr_array:
    own, other = (np.arange(grid.shape[axis] + 1) * grid.side[axis] for grid in (target, source))
    return sparse.csr_array(
        (own[:-1, None] < other[1:] - 1e-6) & (other[:-1] < own[1:, None] - 1e-6), dtype=float
    )
