"""Fitting the gain regressor for a network of one mode, on patients that it did not train on."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from ...core.arrays import Array, winner
from ...core.progress import Progress, part
from ...networks.expected_gain.by_mode import GainRegressor
from ...networks.optimise import optimise
from ...planning.forecast import LEAST_SCALE
from ..calibration.calibrate import ModeTrial

_BATCH = 1024
_UNTESTED_ERROR = 0.5


def fit_gain(
    start: int,
    trials: Sequence[ModeTrial],
    hits_in_tiles: Array,
    shares: Array,
    steps: int,
    progress: Progress,
) -> tuple[GainRegressor, float]:
    """For a survey in the mode `start`. `hits_in_tiles` is (mode, class, pixel), and `shares` (class, pixel).

    Also returns the forecast's relative error on a core, from fits that left that core out.
    """
    own = trials[start]
    labelled = shares.sum(axis=0)
    cores = trials[start].cores
    chosen = winner(own.probabilities) == np.arange(len(shares))[:, None]
    features, probabilities, one_hot, au, truth, hits, certain = (
        torch.tensor(np.ascontiguousarray(array.T), dtype=torch.float32)
        for array in (
            own.features,
            own.probabilities,
            chosen,
            own.au,
            shares,
            np.stack([trial.hits if k == start else hits_in_tiles[k] for k, trial in enumerate(trials)]),
            np.stack([trial.certain for trial in trials]),
        )
    )

    def inputs(pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return features[pixels], probabilities[pixels].T, one_hot[pixels].T, au[pixels]

    def fitted(pixels: Tensor, steps: int, progress: Progress) -> GainRegressor:
        regressor = GainRegressor(len(trials), len(shares))
        spread = features[pixels].std(dim=0, correction=0)
        regressor.centre = features[pixels].mean(dim=0)
        regressor.spread = spread + 0.1 * spread.mean() + 1e-6

        def losses() -> Iterator[Tensor]:
            while True:
                batch = pixels[torch.randint(len(pixels), (_BATCH,))]
                share_logits, recall_logits, certain_logits = regressor(*inputs(batch))
                share = truth[batch].T
                recall = (hits[batch].permute(2, 1, 0) / share.clamp(min=1e-6)).clamp(max=1)
                yield (
                    -(share_logits.log_softmax(dim=0) * share).sum(dim=0).mean()
                    + (bce(recall_logits, recall, reduction="none") * share).sum(dim=1).mean() * 3
                    + bce(certain_logits, certain[batch].T)
                )

        optimise(regressor.parameters(), losses(), steps, progress, rate=2e-2, decay=0.1)
        return regressor.requires_grad_(False).eval()

    usable = labelled > 0
    names = np.unique(cores[labelled > 0])
    errors = []
    for fold in range(2 if len(names) >= 4 and start < len(trials) - 1 else 0):
        left_out = np.isin(cores, names[fold::2])
        rest = torch.from_numpy(np.flatnonzero(usable & ~left_out))
        regressor = fitted(rest, -(-steps // 2), part(progress, fold / 4, (fold + 1) / 4))
        for core in names[fold::2]:
            pixels = torch.from_numpy(np.flatnonzero(usable & (cores == core)))
            right = regressor.expect(*inputs(pixels))[0].sum(dim=1).mean(dim=1)
            real = hits[pixels].sum(dim=(0, 1)) / truth[pixels].sum()
            forecast, measured = (each[start + 1 :] - each[start] for each in (right, real))
            errors += ((forecast - measured) / forecast.abs().clamp(min=LEAST_SCALE)).tolist()
    regressor = fitted(torch.from_numpy(np.flatnonzero(usable)), steps, part(progress, 0.5, 1))
    return regressor, typical_error(errors)


def typical_error(errors: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else _UNTESTED_ERROR
