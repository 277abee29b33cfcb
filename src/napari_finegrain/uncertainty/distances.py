"""EU: the Mahalanobis distance from a feature to the nearest class centroid (Oh, Eq. 1).

d(z) = min over classes c of sqrt((z - m_c)' S^-1 (z - m_c)), with one shrunk covariance S.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..arrays import Array

MIN_PER_CLASS = 8


class Distance(Protocol):
    def __call__(self, features: Tensor, /) -> Tensor:
        """(pixel, feature) float32 in, (pixel,) out."""


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    centre: Array  # (feature,)
    whitener: Array  # (feature, feature)
    centroids: Array  # (class, feature), centred and whitened

    @cached_property
    def _tensors(self) -> tuple[Tensor, ...]:
        terms = -self.centre @ self.whitener, self.whitener, self.centroids, (self.centroids**2).sum(axis=1)
        return tuple(torch.tensor(term, dtype=torch.float32) for term in terms)

    def __call__(self, features: Tensor, /) -> Tensor:
        shift, whitener, centroids, lengths = (term.to(features.device) for term in self._tensors)
        white = torch.addmm(shift, features, whitener)
        nearest = torch.addmm(lengths[:, None], centroids, white.T, alpha=-2).amin(dim=0)
        return nearest.add_(torch.linalg.vector_norm(white, dim=1).square_()).clamp_(min=0).sqrt_()


def fit_mahalanobis(features: Array, labels: Array, shrinkage: float | None = None) -> Mahalanobis | None:
    """None if no class has more than a handful of pixels. The default shrinkage is the oracle
    approximating one (Chen et al., 2010), which grows as the set gets smaller."""
    values, counts = np.unique(labels, return_counts=True)
    groups = [features[labels == value].astype(float) for value in values[counts >= MIN_PER_CLASS]]
    if not groups:
        return None
    means = np.stack([group.mean(axis=0) for group in groups])
    residuals = np.concatenate([group - mean for group, mean in zip(groups, means, strict=True)])
    variances, axes = np.linalg.eigh(shrunk_covariance(residuals, shrinkage))
    whitener = axes / np.sqrt(np.maximum(variances, 1e-12))
    centre = means.mean(axis=0)
    return Mahalanobis(*(part.astype(np.float32) for part in (centre, whitener, (means - centre) @ whitener)))


def shrunk_covariance(residuals: Array, shrinkage: float | None = None) -> Array:
    count, size = residuals.shape
    covariance = residuals.T @ residuals / count
    level, power = np.trace(covariance) / size, (covariance**2).mean()
    if shrinkage is None:
        gap = (count + 1) * (power - level**2 / size)
        shrinkage = min(1.0, (power + level**2) / gap) if gap > 0 else 1.0
    return np.asarray((1 - shrinkage) * covariance + shrinkage * level * np.eye(size))
