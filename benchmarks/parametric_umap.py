"""Parametric UMAP (Sainburg et al., 2021) in torch. The authors' own needs TensorFlow."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor, nn

from napari_finegrain.core.progress import silent
from napari_finegrain.networks.optimise import optimise

_NEIGHBOURS, _NEGATIVES, _BATCH = 15, 5, 512
_A, _B = 1.577, 0.895  # UMAP's curve for a least distance of 0.1


def memberships(distances: np.ndarray) -> np.ndarray:
    """From (point, neighbour) rising distances. The nearest has 1, and a row sums to log2 of its length."""
    beyond = distances - distances[:, :1]
    low, high = np.zeros((len(beyond), 1)), np.full((len(beyond), 1), 100 * beyond.max() + 1e-9)
    for _ in range(50):
        weights = np.exp(-beyond / (width := (low + high) / 2))
        is_wide = weights.sum(axis=1, keepdims=True) > np.log2(beyond.shape[1])
        low, high = np.where(is_wide, low, width), np.where(is_wide, width, high)
    return weights


def fit_umap(features: np.ndarray, size: int, steps: int = 500) -> nn.Module:
    points = torch.tensor(features, dtype=torch.float32)
    distances, neighbours = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors()
    weights, ends = torch.tensor(memberships(distances)).ravel(), torch.tensor(neighbours).ravel()
    hidden = [part for inputs in (points.shape[1], 100, 100) for part in (nn.Linear(inputs, 100), nn.ReLU())]
    encoder = nn.Sequential(*hidden, nn.Linear(100, size))

    def odds_apart(first: Tensor, second: Tensor) -> Tensor:
        return _A * ((first - second).square().sum(dim=-1) + 1e-4) ** _B

    def losses() -> Iterator[Tensor]:
        for edges in torch.multinomial(weights, steps * _BATCH, replacement=True).split(_BATCH):
            heads, tails = encoder(points[edges // _NEIGHBOURS]), encoder(points[ends[edges]])
            strangers = tails[torch.randint(_BATCH, (_NEGATIVES, _BATCH))]
            apart = odds_apart(heads, strangers).reciprocal().log1p().sum(dim=0)
            yield (odds_apart(heads, tails).log1p() + apart).mean()

    optimise(encoder.parameters(), losses(), steps, silent, rate=3e-3)
    return encoder.requires_grad_(False)
