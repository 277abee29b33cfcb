"""The best mix of an instrument's whole frames.

Each mode has frames of its own size, and set-up and stage moves cost time too. One price on time picks the
frames. It is lowered until the minutes run out.
"""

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
_LEAST_OVERLAP = 1e-6  # LI pixels; frames that overlap by less only share an edge


class _Effort(NamedTuple):
    """How thoroughly the plan is searched for."""

    prices: int  # in the sweep of each set of modes
    halvings: int  # of the bracket around the allowance
    tries_pairs: bool  # of modes, beside each mode alone and all together


_THOROUGH = _Effort(prices=24, halvings=14, tries_pairs=True)
_QUICK = _Effort(prices=4, halvings=6, tries_pairs=False)


@dataclass(frozen=True)
class _Trial:
    options: tuple[int, ...]  # the scan options that it may use
    price: float
    spent: float  # in minutes
    worth: float  # less the set-up penalty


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
        self._scan_options = cost_model.scan_options
        self._penalty = cost_model.setup_penalty
        self._worth = worth
        self._open = is_open
        self._effort = effort
        option_sets = self._option_sets()
        self._sweeps = []
        for done, options in enumerate(option_sets):
            progress(done / len(option_sets), "Planning")
            self._sweeps.append(self._trials(options, self._falling_prices(options)))

    def choose(self, allowance: float) -> Layout:
        def promise(sweep: list[_Trial]) -> float:
            _, too_dear = bracket(sweep, allowance)
            return too_dear.worth

        best = _Trial((), np.inf, 0, 0)
        # The most promising sets of modes go first, so that most of the others need no search.
        for sweep in sorted(self._sweeps, key=promise, reverse=True):
            fitting, too_dear = bracket(sweep, allowance)
            if max(fitting.worth, too_dear.worth) <= best.worth:
                continue
            try_prices = partial(self._trials, fitting.options)
            halvings = self._effort.halvings
            trial = best_within(allowance, sweep, try_prices, narrowings=halvings, prices_at_once=1)
            if trial.worth > best.worth:
                best = trial
        choice = self._choice_at(best.options, best.price)
        return self._layout(dict(enumerate(choice)))

    def everywhere(self, option: int) -> Layout:
        return self._layout({option: self._open[option]})

    def spent_everywhere(self, option: int) -> float:
        return self._minutes(self.everywhere(option))

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        spent = np.zeros(len(self._frontier) + 1)
        totals = np.zeros((3, len(self._frontier) + 1))
        for point, trial in enumerate(self._frontier, start=1):
            choice = self._choice_at(trial.options, trial.price)
            by_option = [gain[:, taken].sum(axis=1) for gain, taken in zip(gains, choice, strict=True)]
            spent[point] = trial.spent
            totals[:, point] = np.sum(by_option, axis=0)
        return spent, totals

    def minutes_by_option(self) -> Array:
        """Return the (point, option) minutes that the frames take at each point of the curve."""
        frames = np.zeros((len(self._frontier) + 1, len(self._scan_options)))
        for point, trial in enumerate(self._frontier, start=1):
            frames[point] = [taken.sum() for taken in self._choice_at(trial.options, trial.price)]
        return np.asarray(frames * [option.frame_minutes for option in self._scan_options])

    def demand(self) -> tuple[Array, Array]:
        spent = [trial.spent for trial in self._frontier]
        worth = [trial.worth for trial in self._frontier]
        return demand_of_plans(spent, worth)

    @property
    def has_quick_form(self) -> bool:
        return sum(frames.size for frames in self._worth) <= _MOST_QUICK_FRAMES

    def quick_form(self, worth: Sequence[Array]) -> FramePicker:
        """Return a picker for another worth, which tries fewer prices and fewer sets of modes."""
        return FramePicker(self._cost_model, worth, self._open, silent, _QUICK)

    @cached_property
    def _frontier(self) -> list[_Trial]:
        return frontier([trial for sweep in self._sweeps for trial in sweep])

    def _option_sets(self) -> list[tuple[int, ...]]:
        """Return the sets of modes to try. Each mode costs its set-up, so small sets compete with all."""
        useful = tuple(option for option, worth in enumerate(self._worth) if (worth > 0).any())
        option_sets: list[tuple[int, ...]] = [(option,) for option in useful]
        if self._effort.tries_pairs:
            option_sets += combinations(useful, 2)
        if useful and useful not in option_sets:
            option_sets.append(useful)
        return option_sets

    def _layout(self, choice: Mapping[int, Array]) -> Layout:
        boxes = {}
        for option, taken in choice.items():
            if taken.any():
                height, width = self._scan_options[option].grid.side
                boxes[option] = rectangles(taken) * np.array([height, width, height, width])
        return Layout.of(boxes)

    def _minutes(self, layout: Layout) -> float:
        return self._cost_model.spent(self._cost_model.regions(layout))

    def _falling_prices(self, options: tuple[int, ...]) -> list[float]:
        """Return prices from one at which nothing is bought to one at which all that helps is."""
        # A frame's rate is its worth for each minute.
        rates = np.concatenate(
            [self._worth[option].ravel() / self._scan_options[option].frame_minutes for option in options]
        )
        rates = np.sort(rates[rates > 0])[::-1]
        counts = np.unique(np.geomspace(1, len(rates), self._effort.prices).round().astype(int))
        just_below_rates = 0.999 * rates[counts - 1]
        # The last frames must also pay for their stage moves, so the price has to fall further.
        below_all_rates = rates[-1] * 0.25 ** np.arange(1, 6)
        return [2 * rates[0], *just_below_rates, *below_all_rates]

    def _trials(self, options: tuple[int, ...], prices: Iterable[float]) -> list[_Trial]:
        return [self._trial(options, price) for price in prices]

    def _trial(self, options: tuple[int, ...], price: float) -> _Trial:
        choice = self._choice_at(options, price)
        layout = self._layout({option: choice[option] for option in options})
        worth = sum(float(self._worth[option][choice[option]].sum()) for option in options)
        return _Trial(options, price, self._minutes(layout), worth - self._penalty.of(layout))

    def _choice_at(self, options: tuple[int, ...], price: float) -> Choice:
        """Return the frames that earn more than they cost at this price.

        Small frames are placed first. A larger one displaces those that it touches, if it earns more.
        """
        grids = [option.grid for option in self._scan_options]
        profits = [np.zeros(grid.shape) for grid in grids]
        move_charge = price * self._cost_model.move_minutes + self._penalty.region
        placed: list[int] = []
        for option in sorted(options, key=lambda option: grids[option].side):
            grid = grids[option]
            before_moves = self._worth[option] - price * self._scan_options[option].frame_minutes
            displaced = sum(_touching(profits[earlier], grids[earlier], grid) for earlier in placed)
            taken = before_moves > displaced
            # A frame's moves depend on which of its neighbours are taken, so the choice is refined twice.
            for _ in range(2):
                profit = before_moves - move_charge * _extra_moves(taken)
                taken = (profit > displaced) & (self._worth[option] > 0)
            profits[option] = np.where(taken, profit, 0)
            for earlier in placed:
                is_displaced = _touching(taken.astype(float), grid, grids[earlier]) > 0
                profits[earlier][is_displaced] = 0
            placed.append(option)
        return tuple(profit > 0 for profit in profits)


def _extra_moves(taken: Array) -> Array:
    """Return the stage moves that each frame adds: 1 alone, 0 at a run's end, and -1 between two runs."""
    padded = np.pad(taken, 1).view(np.int8)
    neighbours_across = padded[1:-1, :-2] + padded[1:-1, 2:]
    neighbours_down = padded[:-2, 1:-1] + padded[2:, 1:-1]
    return np.asarray(1 - np.maximum(neighbours_across, neighbours_down))


def _touching(values: Array, source: TileGrid, target: TileGrid) -> Array:
    """Return, for each target frame, the sum of the values of the source frames that it overlaps."""
    by_target_row = _overlaps(source, target, 0) @ values
    return np.asarray((_overlaps(source, target, 1) @ by_target_row.T).T)


@lru_cache(maxsize=256)
def _overlaps(source: TileGrid, target: TileGrid, axis: int) -> sparse.csr_array:
    """Return a (target, source) matrix that is 1 where two frames overlap along this axis."""
    source_edges = np.arange(source.shape[axis] + 1) * source.side[axis]
    target_edges = np.arange(target.shape[axis] + 1) * target.side[axis]
    starts_before_source_ends = target_edges[:-1, None] < source_edges[1:] - _LEAST_OVERLAP
    ends_after_source_starts = source_edges[:-1] < target_edges[1:, None] - _LEAST_OVERLAP
    return sparse.csr_array(starts_before_source_ends & ends_after_source_starts, dtype=float)
