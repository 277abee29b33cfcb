"""What the three ways of laying out a plan have in common: tiles, an instrument's frames, large regions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from ..core.arrays import Array
from .costs import Layout


class Chooser(Protocol):
    def choose(self, allowance: float) -> Layout: ...

    def everywhere(self, option: int) -> Layout:
        """All that may be scanned, in one mode."""

    def spent_everywhere(self, option: int) -> float: ...

    def curve(self, gains: Sequence[Array]) -> tuple[Array, Array]:
        """Rising costs, and the (kind, point) totals of each option's (kind, row, col) gains at them."""

    def demand(self) -> tuple[Array, Array]:
        """Falling prices (worth for each unit of cost), and what is spent down to each."""

    @property
    def has_quick_form(self) -> bool:
        """Whether `quick_form` is quick enough to follow a slider."""

    def quick_form(self, worth: Sequence[Array], /) -> Chooser:
        """Return a chooser for another worth of each option's tiles, which may be rougher than this one."""


def frontier(spent: Sequence[float], worth: Sequence[float]) -> list[int]:
    """The positions of the plans that no cheaper one equals, by rising cost."""
    kept: list[int] = []
    for k in sorted(range(len(spent)), key=lambda k: (spent[k], -worth[k])):
        if worth[k] > (worth[kept[-1]] if kept else 0):
            kept.append(k)
    return kept


def demand_of_plans(spent: Sequence[float], worth: Sequence[float]) -> tuple[Array, Array]:
    """A chooser's `demand`, along the concave hull of some plans that it has tried."""

    def slope(a: tuple[float, float], b: tuple[float, float]) -> float:
        return (b[1] - a[1]) / (b[0] - a[0])

    hull = [(0.0, 0.0)]
    for k in frontier(spent, worth):
        while len(hull) > 1 and slope(hull[-2], hull[-1]) <= slope(hull[-1], (spent[k], worth[k])):
            hull.pop()
        hull.append((spent[k], worth[k]))
    return np.array([slope(a, b) for a, b in pairwise(hull)]), np.array([own for own, _ in hull[1:]])
