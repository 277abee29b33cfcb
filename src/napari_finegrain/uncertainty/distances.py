"""EU: the Mahalanobis distance from a feature to the nearest class centroid (Oh, Eq. 1).

d(z) = min over classes c of sqrt((z - m_c)' S^-1 (z - m_c)), with one shrunk covariance S.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array

MIN_PER_CLASS = 8
ROW = 2**9  # pixels
_CACHED = 2**12  # pixels whose projections stay in a processor's cache


class Distance(Protocol):
    def __call__(self, features: Tensor, /) -> Tensor:
        """(pixel, feature) float32 in, (pixel,) out."""


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    centre: Array  # (feature,)
    whitener: Array  # (feature, feature)
    centroids: Array  # (class, feature), centred and whitened

    @cached_property
    def _projection(self) -> tuple[Tensor, Tensor]:
        """To the whitened feature w, and to |c|² - 2 w·c for each centroid c."""
        weights = np.hstack([self.whitener, -2 * self.whitener @ self.centroids.T])
        shift = np.append(np.zeros(len(self.centre)), (self.centroids**2).sum(axis=1)) - self.centre @ weights
        return torch.tensor(weights.T.copy(), dtype=torch.float32), torch.tensor(shift, dtype=torch.float32)

    def __call__(self, features: Tensor, /) -> Tensor:
        weights, shift = (term.to(features.device) for term in self._projection)
        squares = []
        for own in in_cached_parts(features):
            white, rest = project(own, weights, shift).tensor_split([len(self.centre)])
            squares.append(white.square_().sum(dim=0).add_(rest.amin(dim=0)))
        return torch.cat(squares).clamp_(min=0).sqrt_()


def has_onednn(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return device.type == "cpu" and is_x86 and bool(torch.backends.mkldnn.is_available())


def project(features: Tensor, weights: Tensor, shift: Tensor) -> Tensor:
    """(output, pixel), from (pixel, feature). oneDNN is twice as fast as torch's own on AMD's processors."""
    if not len(features) or not has_onednn(features.device):
        return torch.addmm(shift[:, None], weights, features.T)
    rows = in_whole_rows(features).contiguous()
    product: Tensor = torch.ops.mkldnn._linear_pointwise(weights, rows, None, "none", [], "")
    return product.add_(shift[:, None])[:, : len(features)]


def in_cached_parts(pixels: Tensor) -> tuple[Tensor, ...]:
    parts: tuple[Tensor, ...] = pixels.split(_CACHED if pixels.device.type == "cpu" else max(1, len(pixels)))
    return parts


def in_whole_rows(pixels: Tensor) -> Tensor:
    """Padded to a multiple of `ROW` pixels, since oneDNN compiles and keeps a kernel for each shape."""
    spare = -len(pixels) % ROW
    return torch.cat([pixels, pixels.new_zeros((spare, *pixels.shape[1:]))]) if spare else pixels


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
