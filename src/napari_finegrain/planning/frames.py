"""The best mix of an instrument's whole frames, where modes have frames of their own, and set-up and stage
moves cost time. One price on time picks the frames; it is lowered until the minutes run out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
from scipy import sparse

from ..core.arrays import Array
from ..core.progress import Progress
from .costs import ScanOption, fits
from .ranking import Choice
from .regions import rectangles
from .tiles import TileGrid

_PRICES = 24
_HALVINGS = 14


@dataclass(frozen=True)
class _Trial:
    scan_options: tuple[int, ...]
    price: float
    minutes: float
    worth: float


def minutes_of(choice: Choice, scan_options: Sequence[ScanOption], move_minutes: float) -> float:
    return sum(
        option.setup_minutes + int(taken.sum()) * option.frame_minutes + len(rectangles(taken)) * move_minutes
        for option, taken in zip(scan_options, choice, strict=True)
        if taken.any()
    )


class FramePicker:
    def __init__(
        self,
        scan_options: Sequence[ScanOption],
        worth: Sequence[Array],
        move_minutes: float,
        progress: Progress,
    ) -> None:
        """`worth` is zero or less for frames that may not be taken."""
        self._offers, self._worth, self._move = scan_options, worth, move_minutes
        usable = [k for k, each in enumerate(worth) if (each > 0).any()]
        # Each mode in use costs its set-up, so small sets of modes compete with the full one.
        sets = dict.fromkeys([*combinations(usable, 1), *combinations(usable, 2), tuple(usable)])
        self._sweeps = []
        for done, among in enumerate(filter(None, sets)):
            progress(done / len(sets), "Planning")
            self._sweeps.append([self._try(among, price) for price in self._prices(among)])

    def choose(self, allowance: float) -> Choice:
        best = _Trial((), np.inf, 0, 0)
        brackets = []
        for sweep in self._sweeps:
            within = max(k for k, trial in enumerate(sweep) if fits(trial.minutes, allowance) >= 0)
            brackets.append((sweep[within], sweep[min(within + 1, len(sweep) - 1)]))
        for cheap, dear in sorted(brackets, key=lambda pair: -pair[1].worth):
            if max(cheap.worth, dear.worth) <= best.worth:
                continue
            for _ in range(_HALVINGS if dear is not cheap else 0):
                middle = self._try(cheap.scan_options, float(np.sqrt(cheap.price * dear.price)))
                cheap, dear = (middle, dear) if fits(middle.minutes, allowance) >= 0 else (cheap, middle)
            best = max(best, cheap, key=lambda trial: trial.worth)
        return self._at(best.scan_options, best.price)

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        totals = [np.zeros(3)]
        for trial in self._frontier:
            choice = self._at(trial.scan_options, trial.price)
            totals.append(
                np.sum([g[:, taken].sum(axis=1) for g, taken in zip(gains, choice, strict=True)], 0)
            )
        return np.array([0, *(trial.minutes for trial in self._frontier)]), np.stack(totals, axis=1)

    def demand(self) -> tuple[Array, Array]:
        hull = [_Trial((), np.inf, 0, 0)]
        for trial in self._frontier:
            while len(hull) > 1 and _slope(hull[-2], hull[-1]) <= _slope(hull[-1], trial):
                hull.pop()
            hull.append(trial)
        return np.array(list(map(_slope, hull, hull[1:]))), np.array([trial.minutes for trial in hull[1:]])

    @cached_property
    def _frontier(self) -> list[_Trial]:
        frontier: list[_Trial] = []
        for trial in sorted(
            (t for sweep in self._sweeps for t in sweep), key=lambda t: (t.minutes, -t.worth)
        ):
            if trial.worth > (frontier[-1].worth if frontier else 0):
                frontier.append(trial)
        return frontier

    def _prices(self, among: tuple[int, ...]) -> list[float]:
        """From one at which nothing is bought to one at which all that helps is."""
        ratios = np.concatenate([self._worth[k].ravel() / self._offers[k].frame_minutes for k in among])
        ratios = -np.sort(-ratios[ratios > 0])
        ranks = np.unique(np.geomspace(1, len(ratios), _PRICES).round().astype(int)) - 1
        return [2 * ratios[0], *(0.999 * ratios[ranks]), *(ratios[-1] * 0.25 ** np.arange(1, 6))]

    def _try(self, among: tuple[int, ...], price: float) -> _Trial:
        choice = self._at(among, price)
        worth = sum(float(self._worth[k][choice[k]].sum()) for k in among)
        return _Trial(among, price, minutes_of(choice, self._offers, self._move), worth)

    def _at(self, among: tuple[int, ...], price: float) -> Choice:
        profit = [np.zeros(option.grid.shape) for option in self._offers]
        placed: list[int] = []
        for k in sorted(among, key=lambda k: self._offers[k].grid.side):
            grid, net = self._offers[k].grid, self._worth[k] - price * self._offers[k].frame_minutes
            displaced = sum(_touching(profit[j], self._offers[j].grid, grid) for j in placed)
            taken = net > displaced
            for _ in range(2):  # a lone frame pays for a stage move; one that joins two runs saves one
                margin = net - price * self._move * _extra_moves(taken)
                taken = (margin > displaced) & (self._worth[k] > 0)
            profit[k] = np.where(taken, margin, 0)
            for j in placed:
                profit[j][_touching(taken.astype(float), grid, self._offers[j].grid) > 0] = 0
            placed.append(k)
        return tuple(each > 0 for each in profit)


def _slope(a: _Trial, b: _Trial) -> float:
    return (b.worth - a.worth) / (b.minutes - a.minutes)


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
