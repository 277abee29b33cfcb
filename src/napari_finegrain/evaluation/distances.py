"""The other distances of Oh's Table 2. Each is fitted to features and labels, as the Mahalanobis one is."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array
from ..uncertainty.blind import fit_set
from ..uncertainty.distances import MIN_PER_CLASS, Distance

Fit = Callable[[Array, Array], Distance | None]

_CHUNK = 4096


def fit_neighbours(features: Array, labels: Array, k: int = 100) -> Distance | None:
    """Return the distance to the k-th nearest of the unit-length features (Sun et al., 2022)."""
    if len(features) < MIN_PER_CLASS:
        return None
    bank = torch.nn.functional.normalize(torch.tensor(features, dtype=torch.float32))

    def distance(queries: Tensor) -> Tensor:
        chunks = torch.nn.functional.normalize(queries).split(_CHUNK)
        cosines = [
            (chunk @ bank.T).topk(min(k, len(bank)), sorted=False).values.amin(dim=1) for chunk in chunks
        ]
        return (2 - 2 * torch.cat(cosines)).clamp(min=0).sqrt()

    return distance


def in_components(reference: Array, count: int) -> Fit:
    """Return a way to fit the Mahalanobis distance in the first principal components of `reference`."""
    centred = reference.astype(float) - reference.astype(float).mean(axis=0)
    _, eigenvectors = np.linalg.eigh(centred.T @ centred)
    largest_first = eigenvectors[:, ::-1]
    axes = largest_first[:, :count].astype(np.float32)

    def fit(features: Array, labels: Array) -> Distance | None:
        inner = fit_set(features.astype(np.float32) @ axes, labels)
        if inner is None:
            return None
        return lambda queries: inner(queries @ torch.from_numpy(axes))

    return fit
