"""Fitting the gain regressor for a network of one mode, on patients that it did not train on."""

import math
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
_UNTESTED_ERROR = 0.5  # the relative error that is assumed where none could be measured


def fit_gain(
    start: int,
    trials: Sequence[ModeTrial],
    hits_in_tiles: Array,
    shares: Array,
    steps: int,
    progress: Progress,
) -> tuple[GainRegressor, float]:
    """Return the gain regressor for a survey in the mode `start`, and its relative error on a core.

    The error is from fits that left that core out. `hits_in_tiles` is (mode, class, pixel), and `shares` is
    (class, pixel).
    """
    survey = trials[start]
    cores = survey.cores
    features = _pixels_first(survey.features)
    probabilities = _pixels_first(survey.probabilities)
    one_hot = _pixels_first(winner(survey.probabilities) == np.arange(len(shares))[:, None])
    au = _pixels_first(survey.au)
    truth = _pixels_first(shares)
    hits_by_mode = list(hits_in_tiles)
    hits_by_mode[start] = survey.hits  # a survey is acquired whole
    hits = _pixels_first(np.stack(hits_by_mode))
    certain = _pixels_first(np.stack([trial.certain for trial in trials]))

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
                share_loss = -(share_logits.log_softmax(dim=0) * share).sum(dim=0).mean()
                recall_loss = (bce(recall_logits, recall, reduction="none") * share).sum(dim=1).mean()
                certain_loss = bce(certain_logits, certain[batch].T)
                yield share_loss + 3 * recall_loss + certain_loss

        optimise(regressor.parameters(), losses(), steps, progress, rate=2e-2, decay=0.1)
        return regressor.requires_grad_(False).eval()

    usable = shares.sum(axis=0) > 0
    labelled_cores = np.unique(cores[usable])
    has_richer_mode = start < len(trials) - 1
    folds = 2 if len(labelled_cores) >= 4 and has_richer_mode else 0
    errors = []
    for fold in range(folds):
        left_out = np.isin(cores, labelled_cores[fold::2])
        rest = torch.from_numpy(np.flatnonzero(usable & ~left_out))
        regressor = fitted(rest, math.ceil(steps / 2), part(progress, fold / 4, (fold + 1) / 4))
        for core in labelled_cores[fold::2]:
            pixels = torch.from_numpy(np.flatnonzero(usable & (cores == core)))
            expected_accuracy = regressor.expect(*inputs(pixels))[0].sum(dim=1).mean(dim=1)
            real_accuracy = hits[pixels].sum(dim=(0, 1)) / truth[pixels].sum()
            forecast = expected_accuracy[start + 1 :] - expected_accuracy[start]
            measured = real_accuracy[start + 1 :] - real_accuracy[start]
            errors += ((forecast - measured) / forecast.abs().clamp(min=LEAST_SCALE)).tolist()
    regressor = fitted(torch.from_numpy(np.flatnonzero(usable)), steps, part(progress, 0.5, 1))
    return regressor, typical_error(errors)


def _pixels_first(array: Array) -> Tensor:
    return torch.tensor(np.ascontiguousarray(array.T), dtype=torch.float32)


def typical_error(errors: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else _UNTESTED_ERROR
