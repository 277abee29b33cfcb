"""The thresholds, and the rule that sorts pixels into Oh's four categories."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

from ..core.arrays import Array

UeRule = Literal["eu", "drue", "either"]

FAMILIAR_SHARE = 0.95


class Category(IntEnum):
    C = 1
    UAR = 2
    UAI = 3
    UE = 4

    @property
    def meaning(self) -> str:
        return ("Certain", "Re-scan will help", "Re-scan will not help", "Unfamiliar tissue")[self - 1]

    @property
    def colour(self) -> str:
        return ("#BBBBBB", "#0072B2", "#E69F00", "#AA3377")[self - 1]


@dataclass(frozen=True)
class Thresholds:
    eu: float
    au: float
    drue: float
    ue_rule: UeRule = "eu"

    def unfamiliar(self, eu: Array, drue: Array) -> Array:
        if self.ue_rule == "either":
            return (eu >= self.eu) | (drue >= self.drue)
        return eu >= self.eu if self.ue_rule == "eu" else drue >= self.drue

    def categorise(self, eu: Array, au: Array, drue: Array, resolvable: Array) -> Array:
        """`resolvable` is the blind rule's or the oracle's answer. Where AU is NaN, the category is 0."""
        uncertain = au >= self.au
        categories = (au < self.au).view(np.uint8) + uncertain * (np.uint8(Category.UAI) - resolvable)
        return np.maximum(categories, self.unfamiliar(eu, drue) * np.uint8(Category.UE))


def familiar_limit(scores: Array) -> float:
    """τ_EU or τ_DRUE: lets 95% of familiar pixels through."""
    return float(np.quantile(scores, FAMILIAR_SHARE))


def best_tau_au(au: Array, correct: Array, *, as_shares: bool = False) -> float:
    """The τ_AU with the most pixels accurate and certain, plus inaccurate and uncertain.

    `as_shares` counts each as a share of its kind. That suits a survey: its mistakes are the fewer, and one
    that is called certain is never re-scanned.
    """
    mistake = correct.sum() / max(1, (~correct).sum()) if as_shares else 1
    order = np.argsort(au, kind="stable")
    lead = np.concatenate([[0], np.cumsum(np.where(correct[order], 1, -mistake))])
    edges = np.concatenate([[0], au[order], [1]])
    best = int(lead.argmax())
    return float((edges[best] + edges[best + 1]) / 2)
