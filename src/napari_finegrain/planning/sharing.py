"""One budget for many stacks: each gets what it would spend at the one price that uses the budget up."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.arrays import Array
from .choosing import demand_of_plans
from .costs import fits, share_so_far
from .forecast import OPTIMISM_MARGIN, UniformScan, beats
from .frames import FramePicker
from .gains import ACCURACY, WORTH
from .planner import Planner
from .settings import Budget, Settings

_MOST_FOR_SPOT_CHECKS = 0.25  # of the pool
_MOST_FOR_SETUP = 0.5


@dataclass(frozen=True, eq=False)
class GainCurve:
    """What sharing needs to know of one stack."""

    full: float  # what a full HI scan of it would spend
    prices: Array
    spent: Array  # down to each price
    curve: tuple[Array, Array]  # spending, and the forecast worth and accuracy
    uniform_scans: Sequence[UniformScan]
    hi_cost: float  # in surveys
    done: float = 0.0  # what its earlier rounds spent
    can_simulate: bool = False
    fixed: float | None = None  # what it spends whatever the price, because a person chose its plan
    spot_checks: float = 0.0  # what those would spend
    setups: Mapping[str, float] = field(default_factory=dict)  # an instrument's minutes, by mode
    by_mode: Mapping[str, Array] = field(default_factory=dict)  # its frames' minutes along the curve
    weight: float = 0.0  # its claim on what no stack asks for

    def weighted(self, weight: float) -> GainCurve:
        """For a stack whose gains count this many times. No one scan of all stacks then suits."""
        return replace(self, prices=self.prices * weight, weight=weight)


def gain_curve_of(planner: Planner, settings: Settings) -> GainCurve:
    spent, gains = planner.curve
    # The thresholds shape each plan. Between stacks, they would starve one that is sure and wrong.
    in_regions = planner.cost_model.parts == "regions"
    prices, steps = (
        demand_of_plans(spent.tolist(), gains[WORTH].tolist()) if in_regions else planner.chooser.demand()
    )
    setups = planner.cost_model.setups
    chooser = planner.chooser
    by_option = chooser.minutes_by_option().T if isinstance(chooser, FramePicker) else ()
    return GainCurve(
        planner.cost_model.full,
        prices,
        steps,
        (spent, gains[[WORTH, ACCURACY]]),
        planner.uniform_scans,
        planner.cost_model.hi_cost,
        spot_checks=planner.spot_checks(settings.spot_checks)[1],
        setups=setups,
        by_mode=dict(zip(setups, by_option, strict=True)),
    )


def _pool(demands: Sequence[GainCurve], budget: Budget) -> float:
    """A percentage is of all the stacks together, and minutes are for all of them."""
    total = (
        budget.amount
        if budget.unit == "min"
        else budget.amount / 100 * sum(demand.full for demand in demands)
    )
    return max(0.0, total - sum(demand.fixed or 0 for demand in demands))


def _shares(demands: Sequence[GainCurve], pool: float) -> Array:
    """Spot checks come first, and first for the stacks that would get least else."""
    checks = np.array([demand.spot_checks * (demand.fixed is None) for demand in demands])
    order = np.argsort([demand.prices.max(initial=0) for demand in demands], kind="stable")
    checks[order[checks[order].cumsum() > _MOST_FOR_SPOT_CHECKS * pool]] = 0
    shares = checks + _at_one_price(demands, pool - checks.sum())
    claims = np.array([demand.weight * demand.full * (demand.fixed is None) for demand in demands])
    spare = max(0, pool - shares.sum()) / claims.sum() if claims.any() else 0
    return np.asarray(shares + spare * claims)


def _at_one_price(demands: Sequence[GainCurve], pool: float) -> Array:
    steps = [np.diff(demand.spent, prepend=0) * (demand.fixed is None) for demand in demands]
    owner = np.repeat(np.arange(len(demands)), [len(each) for each in steps])
    order = np.argsort(-np.concatenate([demand.prices for demand in demands]), kind="stable")
    wanted = np.concatenate(steps)[order]
    bought = np.clip(pool - (wanted.cumsum() - wanted), 0, wanted)
    return np.bincount(owner[order], bought, minlength=len(demands))


def _uniform(demands: Sequence[GainCurve], mode: str) -> list[UniformScan | None]:
    own = (
        (
            uniform_scan
            for uniform_scan in demand.uniform_scans
            if demand.fixed is None and uniform_scan.mode.casefold() == mode.casefold()
        )
        for demand in demands
    )
    return [next(each, None) for each in own]


def shared_settings(
    demands_under: Callable[[Sequence[Settings]], Sequence[GainCurve | None]],
    settings: Settings,
    count: int,
    slides: int = 1,
) -> tuple[list[Settings], str | None]:
    """Each stack's settings with its share, and a mode in which a uniform scan would do better.

    Where every stack's rounds can be simulated, each round is shared anew, from what the last one showed.
    A stack with no demand has failed. It may succeed later, and must not then spend everyone's budget.
    """
    settings = settings.changed(shares_setup=settings.instrument is not None)
    each = [settings] * count
    uniform = None
    setups = dict[str, float]()
    for done in range(settings.rounds):
        found = demands_under(each)
        demands = [demand for demand in found if demand]
        if not demands:
            return [settings.changed(budget=Budget(amount=0, unit=settings.budget.unit))] * count, None
        is_last = done == settings.rounds - 1 or not all(own.can_simulate for own in demands)
        total = _pool(demands, settings.budget)
        full = sum(own.full for own in demands)
        if settings.instrument:
            # Each slide pays for its own set-up.
            on_all_slides = [
                replace(own, setups={mode: slides * minutes for mode, minutes in own.setups.items()})
                for own in demands
            ]
            setups = setups or _setups(on_all_slides, settings, total)
            total = max(0, total - settings.rounds * sum(setups.values()))
            settings = settings.changed(modes=tuple(setups) or None)
            demands = _only_in(demands, setups)
        limit = (
            total
            if is_last
            else total * share_so_far(total / full * demands[0].hi_cost, done, settings.rounds)
        )
        shares = iter(_round_shares(demands, settings, limit - sum(own.done for own in demands)))
        for k, demand in enumerate(found):
            share = next(shares) + demand.done if demand else 0
            budget = _as_budget(share, demand.full if demand else 1, settings)
            limits = each[k].round_budgets if is_last else (*each[k].round_budgets, budget)
            each[k] = settings.changed(budget=budget, round_budgets=limits)
        if settings.rounds == 1 and settings.is_steered:
            uniform = _better_uniform(demands, settings)
        if is_last:
            break
    return each, uniform


def _setups(demands: Sequence[GainCurve], settings: Settings, pool: float) -> dict[str, float]:
    """The slide's modes, each set up once a round: the one that would gain most alone, and then the busiest,
    while most of the time is left to scan."""
    minutes = {mode: own for demand in demands for mode, own in demand.setups.items()}
    if uniform := _one_for_all(demands, settings, pool):
        return {mode: own for mode, own in minutes.items() if mode.casefold() == uniform.casefold()}
    used = dict.fromkeys(minutes, 0.0)
    for share, demand in zip(_shares(demands, pool), demands, strict=True):
        for mode, own in demand.by_mode.items():
            used[mode] += float(np.interp(share, demand.curve[0], own))
    alone = {mode: _worth_alone(demands, mode, pool - settings.rounds * own) for mode, own in minutes.items()}
    ranked = sorted(minutes, key=lambda mode: (-alone[mode], minutes[mode]))
    chosen = {mode: minutes[mode] for mode in ranked[:1]}
    for mode in sorted(ranked[1:], key=lambda mode: -used[mode]):
        is_affordable = settings.rounds * (sum(chosen.values()) + minutes[mode]) <= _MOST_FOR_SETUP * pool
        if is_affordable and used[mode] > minutes[mode]:
            chosen[mode] = minutes[mode]
    return chosen


def _worth_alone(demands: Sequence[GainCurve], mode: str, pool: float) -> float:
    """The least that the pool gains in one mode: that of as much tissue as it covers, taken at random."""
    scans = [scan for scan in _uniform(demands, mode) if scan]
    covered = np.clip(pool / max(sum(scan.spent for scan in scans), 1e-9), 0, 1)
    return float(covered * sum(max(0, scan.worth) for scan in scans))


def _only_in(demands: Sequence[GainCurve], modes: Collection[str]) -> list[GainCurve]:
    return [
        replace(demand, uniform_scans=[scan for scan in demand.uniform_scans if scan.mode in modes])
        for demand in demands
    ]


def _as_budget(spent: float, full: float, settings: Settings) -> Budget:
    return (
        Budget(amount=spent, unit="min")
        if settings.instrument
        else Budget(amount=100 * spent / full, unit="%")
    )


def _one_for_all(demands: Sequence[GainCurve], settings: Settings, pool: float) -> str | None:
    """The mode of a uniform scan of all stacks, if it fits and was asked for, or is the best known."""
    if settings.uniform:
        needed = sum(scan.spent for scan in _uniform(demands, settings.uniform) if scan)
        return settings.uniform if needed and fits(needed, pool) else None
    best, totals = _best_uniform(demands, pool)
    is_steered = settings.is_steered or any(demand.weight for demand in demands)
    is_best = not is_steered and totals[0] >= (1 - OPTIMISM_MARGIN) * _planned(demands, pool)[0]
    return best if is_best else None


def _round_shares(demands: Sequence[GainCurve], settings: Settings, pool: float) -> Array:
    if (mode := _one_for_all(demands, settings, pool)) is None:
        return _shares(demands, max(0, pool))
    needed = np.array([scan.spent if scan else 0 for scan in _uniform(demands, mode)])
    return needed if settings.uniform else needed * pool / needed.sum()


def _planned(demands: Sequence[GainCurve], pool: float) -> list[float]:
    """The worth and accuracy of all the targeted plans."""
    each = zip(_shares(demands, max(0, pool)), demands, strict=True)
    gains = [[np.interp(share, demand.curve[0], own) for own in demand.curve[1]] for share, demand in each]
    return [float(total) for total in np.sum(gains, axis=0)]


def _best_uniform(demands: Sequence[GainCurve], pool: float) -> tuple[str | None, list[float]]:
    """Of the modes in which all tissue fits the pool, with its worth and accuracy."""
    fitting: dict[str | None, list[float]] = {None: [0, 0]}
    for mode in dict.fromkeys(scan.mode for demand in demands for scan in demand.uniform_scans):
        scans = [scan for scan in _uniform(demands, mode) if scan]
        if fits(sum(scan.spent for scan in scans), pool):
            fitting[mode] = [sum(scan.worth for scan in scans), sum(scan.accuracy for scan in scans)]
    return max(fitting.items(), key=lambda pair: pair[1][0])


def _better_uniform(demands: Sequence[GainCurve], settings: Settings) -> str | None:
    pool = _pool(demands, settings.budget)
    best, totals = _best_uniform(demands, pool)
    is_better = beats(totals, _planned(demands, pool), weighted=bool(settings.class_weights))
    return best if is_better and best != settings.uniform and not any(own.weight for own in demands) else None
