"""The forecast: what a plan is expected to bring. It needs no HI data, and is never a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array

INTERVAL = 1.645  # standard errors; nine cores in ten
OPTIMISM_MARGIN = 0.02  # of a targeted plan's gain: it picks the forecast's highest values, and so its errors
_CLEAR_LEAD = 1.01  # times the plan's gain, for a uniform scan to be advised
_ENOUGH = 0.9  # of the most that scanning can bring
LEAST_SCALE = 0.03  # a forecast of almost no gain is still unsure by a share of this


@dataclass(frozen=True)
class UniformScan:
    """The forecast for scanning all tissue in one mode."""

    mode: str
    label: str
    spent: float
    worth: float  # in pixels
    accuracy: float  # in pixels
    accuracy_gain: float  # as a share of the tissue


def beats(uniform: Sequence[float], plan: Sequence[float], *, weighted: bool) -> bool:
    """Return whether a uniform scan clearly does better than the plan. Each is (worth, accuracy).

    Unless the user has weighted the classes, it must lead in both.
    """
    more_worth = uniform[0] > _CLEAR_LEAD * max(0, plan[0])
    more_accurate = uniform[1] > _CLEAR_LEAD * max(0, plan[1])
    return bool(more_worth and (more_accurate or weighted))


@dataclass(frozen=True, eq=False)
class Forecast:
    """Accuracy, certainty and their gains are shares of the tissue, from 0 to 1."""

    accuracy: float  # of the survey
    certainty: float
    accuracy_gain: float  # of the plan
    certainty_gain: float
    error: float  # relative, from held-out cores
    better_uniform: UniformScan | None
    percents: Array  # the curve's budgets, as percentages of a full HI scan
    accuracy_gains: Array
    certainty_gains: Array

    def interval(self, gain: Array | float) -> tuple[Array, Array]:
        """Return the ends of a gain's 90% interval. No gain can take the accuracy above 1."""
        size = np.abs(gain)
        # The floor shrinks near zero, so that a plan that scans nothing is sure to gain nothing.
        floor = np.minimum(LEAST_SCALE, 10 * size)
        half_width = INTERVAL * self.error * np.maximum(size, floor)
        highest = np.minimum(gain + half_width, 1 - self.accuracy)
        return np.asarray(gain - half_width), np.asarray(highest)

    @property
    def enough_percent(self) -> float:
        """The budget past which more scanning buys little."""
        is_enough = self.accuracy_gains >= _ENOUGH * self.accuracy_gains.max()
        return float(self.percents[np.argmax(is_enough)])

    @property
    def advice(self) -> str | None:
        scan = self.better_uniform
        if scan is None:
            return None
        return (
            f"Scanning all tissue with {scan.label} fits this budget and is forecast to do better than "
            f"this plan (accuracy {100 * scan.accuracy_gain:+.1f} points)."
        )
