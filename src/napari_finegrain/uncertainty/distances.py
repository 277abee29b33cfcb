"""EU: the Mahalanobis distance from a feature to the nearest class centroid (Oh, Eq. 1).

d(z) = min over classes c of sqrt((z - m_c)' S^-1 (z - m_c)), with one shrunk covariance S.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array

MIN_PER_CLASS = 8  # pixels, for a class to get a centroid
_CACHED = 2**14  # pixels whose projections stay in a processor's cache


class Distance(Protocol):
    def __call__(self, features: Tensor, /) -> Tensor:
        """Return (pixel,) distances, from (pixel, feature) float32."""


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    centre: Array  # (feature,)
    whitener: Array  # (feature, feature)
    centroids: Array  # (class, feature), centred and whitened

    @cached_property
    def _projection(self) -> tuple[Tensor, Tensor]:
        """Return the projection to the whitened feature w, and to |c|² - 2 w·c for each centroid c."""
        whitening = (self.whitener, -self.centre @ self.whitener)
        return _side_by_side([whitening, self.centroid_terms(self.centre)])

    def centroid_terms(self, origin: Array) -> tuple[Array, Array]:
        """Return weights and shifts for what each centroid adds to the squared distance from `origin`."""
        centroids = self.centroids.astype(float) + (self.centre - origin) @ self.whitener
        weights = -2 * self.whitener @ centroids.T
        return weights, (centroids**2).sum(axis=1) - origin @ weights

    def __call__(self, features: Tensor, /) -> Tensor:
        """Return the distances of (..., feature) values, which may have any precision."""
        weights, shift = (term.to(features.device) for term in self._projection)
        squares = []
        for part in in_cached_parts(features):
            white, rest = project(part, weights, shift).tensor_split([len(self.centre)])
            squares.append(white.square_().sum(dim=0).add_(rest.amin(dim=0)))
        return torch.cat(squares).clamp_(min=0).sqrt_().view(features.shape[:-1])


class MahalanobisPair:
    """Computes two distances in one pass, on axes along which both covariances are diagonal."""

    def __init__(self, first: Mahalanobis, second: Mahalanobis) -> None:
        turn, stretch, _ = np.linalg.svd(np.linalg.solve(first.whitener.astype(float), second.whitener))
        axes = first.whitener @ turn
        origin = first.centre
        terms = [(axes, -origin @ axes), first.centroid_terms(origin), second.centroid_terms(origin)]
        weights, shift = _side_by_side(terms)
        self._projection = weights, shift, torch.tensor(stretch[:, None] ** 2, dtype=torch.float32)
        self._cuts = [len(origin), len(origin) + len(first.centroids)]

    def __call__(self, features: Tensor, /) -> Tensor:
        """Return the (2, pixel) distances, from (pixel, feature)."""
        weights, shift, stretch = (term.to(features.device) for term in self._projection)
        squares = []
        for part in in_cached_parts(features):
            white, first, second = project(part, weights, shift).tensor_split(self._cuts)
            # `white` is squared in place, and then stretched in place.
            to_first = white.square_().sum(dim=0) + first.amin(dim=0)
            to_second = white.mul_(stretch).sum(dim=0) + second.amin(dim=0)
            squares.append(torch.stack([to_first, to_second]))
        return torch.cat(squares, dim=1).clamp_(min=0).sqrt_()


def _side_by_side(terms: Sequence[tuple[Array, Array]]) -> tuple[Tensor, Tensor]:
    """Return several (feature, output) weights and their shifts, joined as `project` takes them."""
    weights = np.hstack([weights for weights, _ in terms])
    shift = np.hstack([shift for _, shift in terms])
    return torch.tensor(weights.T.copy(), dtype=torch.float32), torch.tensor(shift, dtype=torch.float32)


def project(features: Tensor, weights: Tensor, shift: Tensor) -> Tensor:
    """Return (output, pixel), from (..., feature)."""
    return torch.addmm(shift[:, None], weights, features.flatten(0, -2).float().T)


def in_cached_parts(pixels: Tensor) -> tuple[Tensor, ...]:
    """Split (..., value) pixels along the first axis, into parts that stay in a processor's cache."""
    size = _CACHED // pixels.shape[1:-1].numel() if pixels.device.type == "cpu" else len(pixels)
    parts: tuple[Tensor, ...] = pixels.split(max(1, size))
    return parts


def fit_mahalanobis(features: Array, labels: Array, shrinkage: float | None = None) -> Mahalanobis | None:
    """Return the distance to these pixels' classes, or None if no class has more than a handful.

    The default shrinkage is the oracle approximating one (Chen et al., 2010), which grows as the set shrinks.
    """
    values, counts = np.unique(labels, return_counts=True)
    groups = [features[labels == value].astype(float) for value in values[counts >= MIN_PER_CLASS]]
    if not groups:
        return None
    means = np.stack([group.mean(axis=0) for group in groups])
    residuals = np.concatenate([group - mean for group, mean in zip(groups, means, strict=True)])
    variances, axes = np.linalg.eigh(shrunk_covariance(residuals, shrinkage))
    whitener = axes / np.sqrt(np.maximum(variances, 1e-12))
    centre = means.mean(axis=0)
    centroids = (means - centre) @ whitener
    return Mahalanobis(centre.astype(np.float32), whitener.astype(np.float32), centroids.astype(np.float32))


def shrunk_covariance(residuals: Array, shrinkage: float | None = None) -> Array:
    count, size = residuals.shape
    covariance = residuals.T @ residuals / count
    level = np.trace(covariance) / size
    power = (covariance**2).mean()
    if shrinkage is None:
        gap = (count + 1) * (power - level**2 / size)
        shrinkage = min(1.0, (power + level**2) / gap) if gap > 0 else 1.0
    return np.asarray((1 - shrinkage) * covariance + shrinkage * level * np.eye(size))
