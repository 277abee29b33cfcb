"""The thresholds, and the rule that sorts pixels into Oh's four categories."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

from ..core.arrays import Array, enlarge

UeRule = Literal["eu", "drue", "either"]

FAMILIAR_SHARE = 0.95


class Category(IntEnum):
    C = 1
    UAR = 2
    UAI = 3
    UE = 4

    @property
    def meaning(self) -> str:
        return _LEGEND[self][0]

    @property
    def colour(self) -> str:
        return _LEGEND[self][1]


_LEGEND = {
    Category.C: ("Certain", "#BBBBBB"),
    Category.UAR: ("Re-scan will help", "#00BCD4"),
    Category.UAI: ("Re-scan will not help", "#FFB000"),
    Category.UE: ("Unfamiliar tissue", "#8A2BE2"),
}


@dataclass(frozen=True)
class Thresholds:
    eu: float
    au: float
    drue: float
    ue_rule: UeRule = "eu"
    accept_flagged: bool = False

    def unfamiliar(self, eu: Array, drue: Array, flagged: Array | None = None) -> Array:
        """Return the unfamiliar pixels. What the alarm has `flagged` is so until a person accepts it."""
        strange = drue >= self.drue if self.ue_rule == "drue" else eu >= self.eu
        if self.ue_rule == "either":
            strange |= drue >= self.drue
        return strange if flagged is None or self.accept_flagged else strange | flagged

    def categorise(
        self, eu: Array, au: Array, drue: Array, resolvable: Array, flagged: Array | None = None
    ) -> Array:
        """Return each pixel's category, or 0 where AU is NaN.

        `resolvable` is the blind rule's answer, or the oracle's.
        """
        uncertain = au >= self.au
        # Masks are summed, since this runs at every step of a drag and np.where is several times slower.
        categories = (au < self.au) * np.uint8(Category.C)
        categories += (uncertain & resolvable) * np.uint8(Category.UAR)
        categories += (uncertain & ~resolvable) * np.uint8(Category.UAI)
        return np.asarray(np.maximum(categories, self.unfamiliar(eu, drue, flagged) * np.uint8(Category.UE)))


def is_certain(eu: Array, au: Array, tau_eu: float, tau_au: float) -> Array:
    """Return the certain pixels on the grid of `au`, which may be the finer."""
    return np.asarray(enlarge(eu < tau_eu, au.shape[-1] // eu.shape[-1]) & (au < tau_au))


def familiar_limit(scores: Array, share: float = FAMILIAR_SHARE) -> float:
    """Return the τ_EU or τ_DRUE that lets this share of familiar pixels through."""
    return float(np.quantile(scores, share))


def best_tau_au(au: Array, correct: Array, *, as_shares: bool = False) -> float:
    """Return the τ_AU with the most pixels accurate and certain, plus inaccurate and uncertain.

    `as_shares` counts each as a share of its kind. That suits a survey: its mistakes are the fewer, and one
    that is called certain is never re-scanned.
    """
    mistake_weight = correct.sum() / max(1, (~correct).sum()) if as_shares else 1
    order = np.argsort(au, kind="stable")
    lead = np.concatenate([[0], np.cumsum(np.where(correct[order], 1, -mistake_weight))])
    edges = np.concatenate([[0], au[order], [1]])
    best = int(lead.argmax())
    return float((edges[best] + edges[best + 1]) / 2)
