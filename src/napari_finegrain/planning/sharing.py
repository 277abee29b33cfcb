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

    full: float  # what a full HI scan of the stack would spend
    prices: Array
    spent: Array  # what it spends down to each price
    forecast: tuple[Array, Array]  # spending, and the forecast worth and accuracy
    uniform_scans: Sequence[UniformScan]
    hi_cost: float  # in surveys
    done: float = 0.0  # what its earlier rounds spent
    can_simulate: bool = False
    fixed: float | None = None  # what it spends whatever the price, because a person chose its plan
    spot_checks: float = 0.0  # what its spot checks would spend
    setups: Mapping[str, float] = field(default_factory=dict)  # an instrument's minutes, by mode
    by_mode: Mapping[str, Array] = field(default_factory=dict)  # its frames' minutes along the curve
    weight: float = 0.0  # its claim on what no stack asks for

    def weighted(self, weight: float) -> GainCurve:
        """Return the curve of a stack whose gains count `weight` times.

        With weights, a uniform scan of all stacks is never taken to be best.
        """
        return replace(self, prices=self.prices * weight, weight=weight)


def gain_curve_of(planner: Planner, settings: Settings) -> GainCurve:
    spent, gains = planner.curve
    # Regions are priced by their forecast worth. The thresholds shape each plan, but between stacks they
    # would starve one that is sure and wrong.
    if planner.cost_model.parts == "regions":
        prices, steps = demand_of_plans(spent.tolist(), gains[WORTH].tolist())
    else:
        prices, steps = planner.chooser.demand()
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


def _pool(curves: Sequence[GainCurve], budget: Budget) -> float:
    """Return what there is to share. A percentage is of all stacks together, and minutes are for them all."""
    if budget.unit == "min":
        total = budget.amount
    else:
        total = budget.amount / 100 * sum(curve.full for curve in curves)
    return max(0.0, total - sum(curve.fixed or 0 for curve in curves))


def _shares(curves: Sequence[GainCurve], pool: float) -> Array:
    """Return each stack's share of the pool.

    Spot checks come first, and first for the stacks that would otherwise get least.
    """
    checks = np.array([curve.spot_checks * (curve.fixed is None) for curve in curves])
    order = np.argsort([curve.prices.max(initial=0) for curve in curves], kind="stable")
    is_over_limit = checks[order].cumsum() > _MOST_FOR_SPOT_CHECKS * pool
    checks[order[is_over_limit]] = 0
    shares = checks + _at_one_price(curves, pool - checks.sum())
    claims = np.array([curve.weight * curve.full * (curve.fixed is None) for curve in curves])
    spare = max(0, pool - shares.sum()) / claims.sum() if claims.any() else 0
    return np.asarray(shares + spare * claims)


def _at_one_price(curves: Sequence[GainCurve], pool: float) -> Array:
    """Return what each stack gets when the pool buys the steps of all curves, the highest price first."""
    steps = [np.diff(curve.spent, prepend=0) * (curve.fixed is None) for curve in curves]
    owner = np.repeat(np.arange(len(curves)), [len(stack_steps) for stack_steps in steps])
    order = np.argsort(-np.concatenate([curve.prices for curve in curves]), kind="stable")
    wanted = np.concatenate(steps)[order]
    bought = np.clip(pool - (wanted.cumsum() - wanted), 0, wanted)
    return np.bincount(owner[order], bought, minlength=len(curves))


def _uniform(curves: Sequence[GainCurve], mode: str) -> list[UniformScan | None]:
    """Return each stack's uniform scan in this mode, or None if it has none or its plan is fixed."""
    scans: list[UniformScan | None] = []
    for curve in curves:
        in_mode = [scan for scan in curve.uniform_scans if scan.mode.casefold() == mode.casefold()]
        scans.append(in_mode[0] if in_mode and curve.fixed is None else None)
    return scans


def shared_settings(
    curves_under: Callable[[Sequence[Settings]], Sequence[GainCurve | None]],
    settings: Settings,
    count: int,
    slides: int = 1,
) -> tuple[list[Settings], str | None]:
    """Return each stack's settings with its share, and a mode in which a uniform scan would do better.

    Where every stack's rounds can be simulated, each round is shared anew, from what the last one showed. A
    stack with no curve has failed. It may succeed later, and must not then spend everyone's budget.
    """
    settings = settings.changed(shares_setup=settings.instrument is not None)
    stack_settings = [settings] * count
    uniform = None
    setups = dict[str, float]()
    for rounds_done in range(settings.rounds):
        curves_or_failures = curves_under(stack_settings)
        curves = [curve for curve in curves_or_failures if curve]
        if not curves:
            no_budget = Budget(amount=0, unit=settings.budget.unit)
            return [settings.changed(budget=no_budget)] * count, None
        is_last = rounds_done == settings.rounds - 1 or not all(curve.can_simulate for curve in curves)
        total = _pool(curves, settings.budget)
        full = sum(curve.full for curve in curves)
        if settings.instrument:
            # Each slide pays for its own set-up.
            on_all_slides = [
                replace(curve, setups={mode: slides * minutes for mode, minutes in curve.setups.items()})
                for curve in curves
            ]
            setups = setups or _setups(on_all_slides, settings, total)
            total = max(0, total - settings.rounds * sum(setups.values()))
            settings = settings.changed(modes=tuple(setups) or None)
            curves = _only_in(curves, setups)
        limit = total
        if not is_last:
            total_in_surveys = total / full * curves[0].hi_cost
            limit = total * share_so_far(total_in_surveys, rounds_done, settings.rounds)
        left_to_spend = limit - sum(curve.done for curve in curves)
        shares = iter(_round_shares(curves, settings, left_to_spend))
        for index, curve in enumerate(curves_or_failures):
            if curve:
                budget = _as_budget(next(shares) + curve.done, curve.full, settings)
            else:
                budget = _as_budget(0, 1, settings)
            round_budgets = stack_settings[index].round_budgets
            if not is_last:
                round_budgets = (*round_budgets, budget)
            stack_settings[index] = settings.changed(budget=budget, round_budgets=round_budgets)
        if settings.rounds == 1 and settings.is_steered:
            uniform = _better_uniform(curves, settings)
        if is_last:
            break
    return stack_settings, uniform


def _setups(curves: Sequence[GainCurve], settings: Settings, pool: float) -> dict[str, float]:
    """Return the minutes of set-up for each mode that the slide is to use. Each is set up once a round.

    First comes the mode that would gain most alone. The busiest follow, as long as most of the time is
    left for scanning.
    """
    minutes = {mode: setup for curve in curves for mode, setup in curve.setups.items()}
    if uniform := _one_for_all(curves, settings, pool):
        return {mode: setup for mode, setup in minutes.items() if mode.casefold() == uniform.casefold()}
    used = dict.fromkeys(minutes, 0.0)
    for share, curve in zip(_shares(curves, pool), curves, strict=True):
        spending, _ = curve.forecast
        for mode, frame_minutes in curve.by_mode.items():
            used[mode] += float(np.interp(share, spending, frame_minutes))
    alone = {
        mode: _worth_alone(curves, mode, pool - settings.rounds * setup) for mode, setup in minutes.items()
    }
    ranked = sorted(minutes, key=lambda mode: (-alone[mode], minutes[mode]))
    chosen = {mode: minutes[mode] for mode in ranked[:1]}
    for mode in sorted(ranked[1:], key=lambda mode: -used[mode]):
        is_affordable = settings.rounds * (sum(chosen.values()) + minutes[mode]) <= _MOST_FOR_SETUP * pool
        if is_affordable and used[mode] > minutes[mode]:
            chosen[mode] = minutes[mode]
    return chosen


def _worth_alone(curves: Sequence[GainCurve], mode: str, pool: float) -> float:
    """Return the least that the pool gains in one mode.

    That is the gain of as much tissue as the pool covers, taken at random.
    """
    scans = [scan for scan in _uniform(curves, mode) if scan]
    covered = np.clip(pool / max(sum(scan.spent for scan in scans), 1e-9), 0, 1)
    return float(covered * sum(max(0, scan.worth) for scan in scans))


def _only_in(curves: Sequence[GainCurve], modes: Collection[str]) -> list[GainCurve]:
    return [
        replace(curve, uniform_scans=[scan for scan in curve.uniform_scans if scan.mode in modes])
        for curve in curves
    ]


def _as_budget(spent: float, full: float, settings: Settings) -> Budget:
    if settings.instrument:
        return Budget(amount=spent, unit="min")
    return Budget(amount=100 * spent / full, unit="%")


def _one_for_all(curves: Sequence[GainCurve], settings: Settings, pool: float) -> str | None:
    """Return the mode of a uniform scan of all stacks, if it fits and is asked for or is the best known."""
    if settings.uniform:
        needed = sum(scan.spent for scan in _uniform(curves, settings.uniform) if scan)
        return settings.uniform if needed and fits(needed, pool) else None
    best, totals = _best_uniform(curves, pool)
    is_steered = settings.is_steered or any(curve.weight for curve in curves)
    is_best = not is_steered and totals[0] >= (1 - OPTIMISM_MARGIN) * _planned(curves, pool)[0]
    return best if is_best else None


def _round_shares(curves: Sequence[GainCurve], settings: Settings, pool: float) -> Array:
    if (mode := _one_for_all(curves, settings, pool)) is None:
        return _shares(curves, max(0, pool))
    needed = np.array([scan.spent if scan else 0 for scan in _uniform(curves, mode)])
    return needed if settings.uniform else needed * pool / needed.sum()


def _planned(curves: Sequence[GainCurve], pool: float) -> list[float]:
    """Return the worth and the accuracy of all the targeted plans together."""
    gains = []
    for share, curve in zip(_shares(curves, max(0, pool)), curves, strict=True):
        spending, (worth, accuracy) = curve.forecast
        gains.append([np.interp(share, spending, worth), np.interp(share, spending, accuracy)])
    return [float(total) for total in np.sum(gains, axis=0)]


def _best_uniform(curves: Sequence[GainCurve], pool: float) -> tuple[str | None, list[float]]:
    """Return the best mode in which all tissue fits the pool, with its worth and accuracy."""
    fitting: dict[str | None, list[float]] = {None: [0, 0]}
    for mode in dict.fromkeys(scan.mode for curve in curves for scan in curve.uniform_scans):
        scans = [scan for scan in _uniform(curves, mode) if scan]
        if fits(sum(scan.spent for scan in scans), pool):
            fitting[mode] = [sum(scan.worth for scan in scans), sum(scan.accuracy for scan in scans)]
    return max(fitting.items(), key=lambda pair: pair[1][0])


def _better_uniform(curves: Sequence[GainCurve], settings: Settings) -> str | None:
    pool = _pool(curves, settings.budget)
    best, totals = _best_uniform(curves, pool)
    is_better = beats(totals, _planned(curves, pool), weighted=bool(settings.class_weights))
    has_weights = any(curve.weight for curve in curves)
    return best if is_better and best != settings.uniform and not has_weights else None
