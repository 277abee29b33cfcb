"""The forecast: what a plan is expected to bring. It needs no HI data, and is never a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array

INTERVAL = 1.645  # standard errors; nine cores in ten
OPTIMISM_MARGIN = 0.02  # of a targeted plan's gain: it picks the forecast's highest values, and so its errors
_CLEAR_LEAD = 1.01
_ENOUGH = 0.9  # of the most that scanning can bring
LEAST_SCALE = 0.03  # a forecast of almost no gain is still unsure by a share of this


@dataclass(frozen=True)
class UniformScan:
    """Scanning all tissue in one mode."""

    mode: str
    label: str
    spent: float
    worth: float  # in pixels
    accuracy: float  # in pixels
    accuracy_gain: float  # as a share of the tissue


def beats(uniform: Sequence[float], plan: Sequence[float], *, weighted: bool) -> bool:
    """Each is (worth, accuracy). Unless the user has weighted the classes, it must lead in both."""
    more_worth = uniform[0] > _CLEAR_LEAD * max(0, plan[0])
    more_accurate = uniform[1] > _CLEAR_LEAD * max(0, plan[1])
    return bool(more_worth and (more_accurate or weighted))


@dataclass(frozen=True, eq=False)
class Forecast:
    """Shares of the tissue, from 0 to 1."""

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
        half = INTERVAL * self.error * np.maximum(np.abs(gain), np.minimum(LEAST_SCALE, 10 * np.abs(gain)))
        return np.asarray(gain - half), np.asarray(np.minimum(gain + half, 1 - self.accuracy))

    @property
    def enough_percent(self) -> float:
        """The budget past which more scanning buys little."""
        return float(self.percents[np.argmax(self.accuracy_gains >= _ENOUGH * self.accuracy_gains.max())])

    @property
    def advice(self) -> str | None:
        if (scan := self.better_uniform) is None:
            return None
        return (
            f"Scanning all tissue with {scan.label} fits this budget and is forecast to do better than "
            f"this plan (accuracy {100 * scan.accuracy_gain:+.1f} points)."
        )
