"""One budget for many stacks: each gets what it would spend at the one price that uses the budget up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .costs import fits
from .forecast import Rival, beats
from .gains import ACCURACY, WORTH
from .planner import Planner
from .settings import Budget, Settings


@dataclass(frozen=True, eq=False)
class Bid:
    """What sharing needs to know of one stack."""

    full: float  # what a full HI scan of it would spend
    prices: Array
    spent: Array  # down to each price
    curve: tuple[Array, Array]  # spending, and the forecast worth and accuracy
    rivals: Sequence[Rival]
    fixed: float | None = None  # what it spends whatever the price, because a person chose its plan


def bid_of(planner: Planner) -> Bid:
    spent, gains = planner.curve
    return Bid(
        planner.tariff.full, *planner.chooser.demand(), (spent, gains[[WORTH, ACCURACY]]), planner.rivals
    )


def _pool(bids: Sequence[Bid], budget: Budget) -> float:
    """A percentage is of all the stacks together, and minutes are for all of them."""
    total = budget.amount if budget.unit == "min" else budget.amount / 100 * sum(bid.full for bid in bids)
    return max(0.0, total - sum(bid.fixed or 0 for bid in bids))


def _shares(bids: Sequence[Bid], pool: float) -> Array:
    steps = [np.diff(bid.spent, prepend=0) * (bid.fixed is None) for bid in bids]
    owner = np.repeat(np.arange(len(bids)), [len(each) for each in steps])
    order = np.argsort(-np.concatenate([bid.prices for bid in bids]), kind="stable")
    wanted = np.concatenate(steps)[order]
    bought = np.clip(pool - (wanted.cumsum() - wanted), 0, wanted)
    return np.bincount(owner[order], bought, minlength=len(bids))


def _uniform(bids: Sequence[Bid], mode: str) -> list[Rival | None]:
    own = (
        (rival for rival in bid.rivals if bid.fixed is None and rival.mode.casefold() == mode.casefold())
        for bid in bids
    )
    return [next(each, None) for each in own]


def shared_budgets(bids: Sequence[Bid], settings: Settings) -> list[Budget]:
    if not bids:
        return []
    pool = _pool(bids, settings.budget)
    shares = _shares(bids, pool)
    if settings.uniform:
        needed = np.array([rival.spent if rival else 0 for rival in _uniform(bids, settings.uniform)])
        shares = needed if fits(needed.sum(), pool) >= 0 else shares
    if settings.instrument:
        return [Budget(amount=share, unit="min") for share in shares]
    return [Budget(amount=100 * share / bid.full, unit="%") for share, bid in zip(shares, bids, strict=True)]


def better_uniform(bids: Sequence[Bid], settings: Settings) -> str | None:
    """A mode in which all tissue fits the budget, and is forecast to do better than the policy."""
    if not bids:
        return None
    pool = _pool(bids, settings.budget)
    shares = _shares(bids, pool)
    plan = np.sum(
        [
            [np.interp(share, bid.curve[0], own) for own in bid.curve[1]]
            for share, bid in zip(shares, bids, strict=True)
        ],
        axis=0,
    )
    fitting = {}
    for mode in dict.fromkeys(rival.mode for bid in bids for rival in bid.rivals):
        rivals = [rival for rival in _uniform(bids, mode) if rival]
        if fits(sum(rival.spent for rival in rivals), pool) >= 0:
            fitting[mode] = sum(rival.worth for rival in rivals), sum(rival.accuracy for rival in rivals)
    best = max(fitting, key=lambda mode: fitting[mode], default=None)
    better = best is not None and beats(fitting[best], plan.tolist(), weighted=bool(settings.class_weights))
    return best if better and best != settings.uniform else None
