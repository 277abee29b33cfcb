"""What the three ways of laying out a plan have in common: tiles, an instrument's frames, large regions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import Array
from .costs import Layout


class Chooser(Protocol):
    def choose(self, allowance: float) -> Layout:
        """Return the layout of most worth that is known to fit the allowance."""

    def everywhere(self, option: int) -> Layout:
        """Return the layout that scans all that may be scanned, in one mode."""

    def spent_everywhere(self, option: int) -> float:
        """Return what `everywhere` would spend."""

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        """Return rising costs, and the (kind, point) totals that they buy.

        `gains` has each option's (kind, row, col) gains.
        """

    def demand(self) -> tuple[Array, Array]:
        """Return falling prices (worth for each unit of cost), and what is spent down to each."""

    @property
    def has_quick_form(self) -> bool:
        """Whether `quick_form` is quick enough to follow a slider."""

    def quick_form(self, worth: Sequence[Array]) -> Chooser:
        """Return a chooser for another worth of each option's tiles, which may be rougher than this one."""


class Outcome(Protocol):
    """What a plan spends, and what it is worth."""

    @property
    def spent(self) -> float: ...

    @property
    def worth(self) -> float: ...


class _Point(NamedTuple):
    spent: float
    worth: float


def frontier[T: Outcome](plans: Sequence[T]) -> list[T]:
    """Return the plans that are worth more than every cheaper one, by rising cost."""
    kept = []
    best_worth = 0.0
    for plan in sorted(plans, key=lambda plan: (plan.spent, -plan.worth)):
        if plan.worth > best_worth:
            kept.append(plan)
            best_worth = plan.worth
    return kept


def demand_of_plans(spent: Sequence[float], worth: Sequence[float]) -> tuple[Array, Array]:
    """Return a chooser's `demand`, along the concave hull of some plans that it has tried."""
    hull = [_Point(0.0, 0.0)]
    for point in frontier(list(map(_Point, spent, worth, strict=True))):
        while len(hull) > 1 and _slope(hull[-2], hull[-1]) <= _slope(hull[-1], point):
            hull.pop()
        hull.append(point)
    prices = [_slope(cheaper, dearer) for cheaper, dearer in pairwise(hull)]
    return np.array(prices), np.array([point.spent for point in hull[1:]])


def _slope(cheaper: _Point, dearer: _Point) -> float:
    return (dearer.worth - cheaper.worth) / (dearer.spent - cheaper.spent)
