"""The search for the price on cost at which a plan just fits its allowance.

At a given price, a chooser buys whatever is worth more than it costs, so a lower price buys more. A sweep is
a list of such trials, by falling price. Its first price is so high that nothing is bought.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ..core.arrays import Array
from .choosing import Outcome
from .costs import fits


class Trial(Outcome, Protocol):
    """The plan that one price buys."""

    @property
    def price(self) -> float: ...


def bracket[T: Trial](sweep: Sequence[T], allowance: float) -> tuple[T, T]:
    """Return the sweep's last trial that fits, and the next. At the sweep's end, the two are the same."""
    last_fitting = max(index for index, trial in enumerate(sweep) if fits(trial.spent, allowance))
    following = min(last_fitting + 1, len(sweep) - 1)
    return sweep[last_fitting], sweep[following]


def best_within[T: Trial](
    allowance: float,
    sweep: Sequence[T],
    try_prices: Callable[[Array], list[T]],
    *,
    narrowings: int,
    prices_at_once: int,
) -> T:
    """Return the trial of most worth that fits the allowance.

    Each narrowing tries `prices_at_once` prices between the last that fits and the next.
    """
    tried = list(sweep)
    for _ in range(narrowings):
        fitting, too_dear = bracket(sweep, allowance)
        if fitting is too_dear:
            break
        prices_between = np.geomspace(fitting.price, too_dear.price, prices_at_once + 2)[1:-1]
        trials_between = try_prices(prices_between)
        tried += trials_between
        sweep = [fitting, *trials_between, too_dear]
    affordable = [trial for trial in tried if fits(trial.spent, allowance)]
    return max(affordable, key=lambda trial: trial.worth)
