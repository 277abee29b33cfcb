"""One budget for many stacks: each gets what it would spend at the one price that uses the budget up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .costs import fits
from .forecast import UniformScan, beats
from .gains import ACCURACY, WORTH
from .planner import Planner
from .settings import Budget, Settings


@dataclass(frozen=True, eq=False)
class Demand:
    """What sharing needs to know of one stack."""

    full: float  # what a full HI scan of it would spend
    prices: Array
    spent: Array  # down to each price
    curve: tuple[Array, Array]  # spending, and the forecast worth and accuracy
    uniform_scans: Sequence[UniformScan]
    fixed: float | None = None  # what it spends whatever the price, because a person chose its plan


def demand_of(planner: Planner) -> Demand:
    spent, gains = planner.curve
    return Demand(
        planner.cost_model.full,
        *planner.chooser.demand(),
        (spent, gains[[WORTH, ACCURACY]]),
        planner.uniform_scans,
    )


def _pool(demands: Sequence[Demand], budget: Budget) -> float:
    """A percentage is of all the stacks together, and minutes are for all of them."""
    total = (
        budget.amount
        if budget.unit == "min"
        else budget.amount / 100 * sum(demand.full for demand in demands)
    )
    return max(0.0, total - sum(demand.fixed or 0 for demand in demands))


def _shares(demands: Sequence[Demand], pool: float) -> Array:
    steps = [np.diff(demand.spent, prepend=0) * (demand.fixed is None) for demand in demands]
    owner = np.repeat(np.arange(len(demands)), [len(each) for each in steps])
    order = np.argsort(-np.concatenate([demand.prices for demand in demands]), kind="stable")
    wanted = np.concatenate(steps)[order]
    bought = np.clip(pool - (wanted.cumsum() - wanted), 0, wanted)
    return np.bincount(owner[order], bought, minlength=len(demands))


def _uniform(demands: Sequence[Demand], mode: str) -> list[UniformScan | None]:
    own = (
        (
            uniform_scan
            for uniform_scan in demand.uniform_scans
            if demand.fixed is None and uniform_scan.mode.casefold() == mode.casefold()
        )
        for demand in demands
    )
    return [next(each, None) for each in own]


def shared_budgets(demands: Sequence[Demand], settings: Settings) -> list[Budget]:
    if not demands:
        return []
    pool = _pool(demands, settings.budget)
    shares = _shares(demands, pool)
    if settings.uniform:
        needed = np.array(
            [
                uniform_scan.spent if uniform_scan else 0
                for uniform_scan in _uniform(demands, settings.uniform)
            ]
        )
        shares = needed if fits(needed.sum(), pool) >= 0 else shares
    if settings.instrument:
        return [Budget(amount=share, unit="min") for share in shares]
    return [
        Budget(amount=100 * share / demand.full, unit="%")
        for share, demand in zip(shares, demands, strict=True)
    ]


def better_uniform(demands: Sequence[Demand], settings: Settings) -> str | None:
    """A mode in which all tissue fits the budget, and is forecast to do better than the policy."""
    if not demands:
        return None
    pool = _pool(demands, settings.budget)
    shares = _shares(demands, pool)
    plan = np.sum(
        [
            [np.interp(share, demand.curve[0], own) for own in demand.curve[1]]
            for share, demand in zip(shares, demands, strict=True)
        ],
        axis=0,
    )
    fitting = {}
    for mode in dict.fromkeys(
        uniform_scan.mode for demand in demands for uniform_scan in demand.uniform_scans
    ):
        uniform_scans = [uniform_scan for uniform_scan in _uniform(demands, mode) if uniform_scan]
        if fits(sum(uniform_scan.spent for uniform_scan in uniform_scans), pool) >= 0:
            fitting[mode] = (
                sum(uniform_scan.worth for uniform_scan in uniform_scans),
                sum(uniform_scan.accuracy for uniform_scan in uniform_scans),
            )
    best = max(fitting, key=lambda mode: fitting[mode], default=None)
    better = best is not None and beats(fitting[best], plan.tolist(), weighted=bool(settings.class_weights))
    return best if better and best != settings.uniform else None
