"""The blind rule (Oh, Eq. 4): an uncertain pixel joins the nearer of the calibration set's UAR and UAI."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..core.arrays import Array
from .distances import Distance, Mahalanobis, MahalanobisPair, fit_mahalanobis
from .thresholds import Category, Thresholds

# The same for both sets. If the smaller were shrunk more, as is usual, everything would seem nearer to it.
SHRINKAGE = 0.003


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """Oh's D_v: labelled pixels of held-out patients, as each mode sees them."""

    labels: Array  # (pixel,) position among the model's classes
    features: Array  # (mode, pixel, feature), on the LI grid
    eu: Array  # (mode, pixel)
    au: Array  # (mode, pixel)
    correct: Array  # (mode, pixel)
    drue: Array  # (pixel,)
    certain_at_hi: Array  # (pixel,)

    def oracle(self, mode: int, thresholds: Thresholds) -> Array:
        """Return each pixel's category by Oh's Eq. 3, for a survey in this mode."""
        return thresholds.categorise(self.eu[mode], self.au[mode], self.drue, self.certain_at_hi)


@dataclass(frozen=True)
class BlindRule:
    to_uar: Distance | None
    to_uai: Distance | None

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distance to the UAR set, and the UAR score, which is positive where a re-scan helps."""
        if self.to_uar is None:
            return features.new_zeros(len(features)), features.new_full((len(features),), -1.0)
        if self._pair is not None:
            near, far = self._pair(features)
            return near, far - near
        near = self.to_uar(features)
        if self.to_uai is None:
            return near, torch.ones_like(near)
        return near, self.to_uai(features) - near

    @cached_property
    def _pair(self) -> MahalanobisPair | None:
        if isinstance(self.to_uar, Mahalanobis) and isinstance(self.to_uai, Mahalanobis):
            return MahalanobisPair(self.to_uar, self.to_uai)
        return None

    @property
    def note(self) -> str | None:
        if self.to_uar is None:
            return (
                "At these thresholds a re-scan resolved almost none of the model's calibration pixels, "
                "so no pixel is marked 'Re-scan will help'."
            )
        if self.to_uai is None:
            return (
                "At these thresholds a re-scan resolved nearly all of the model's uncertain calibration "
                "pixels, so every uncertain pixel is marked 'Re-scan will help'."
            )
        return None


def fit_set(features: Array, labels: Array) -> Distance | None:
    return fit_mahalanobis(features, labels, SHRINKAGE)


def fit_blind_rule(
    calibration: CalibrationSet,
    mode: int,
    thresholds: Thresholds,
    fit: Callable[[Array, Array], Distance | None] = fit_set,
) -> BlindRule:
    oracle = calibration.oracle(mode, thresholds)

    def distance_to(category: Category) -> Distance | None:
        chosen = oracle == category
        return fit(calibration.features[mode][chosen], calibration.labels[chosen])

    return BlindRule(distance_to(Category.UAR), distance_to(Category.UAI))
