"""What each mode is expected to gain on each tile, from the survey alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ..analysis.maps import Analysis
from ..core.arrays import Array, winner
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..model.trained import Model
from .costs import ScanOption

WORTH, ACCURACY, CERTAINTY = range(3)
# On a new patient the survey can be sure and wrong, so any pixel is worth this share of the average one.
_DOUBT = 0.3


@dataclass(frozen=True, eq=False)
class Gains:
    """In pixels: WORTH is accuracy weighted by class, and is what `gain` buys."""

    tiles: tuple[Array, ...]  # for each offer: (kind, tile row, tile col)
    accuracy: float  # expected of the survey, as shares of the tissue
    certainty: float
    weights: Array


def class_weights(model: Model, chosen: Mapping[str, float]) -> Array:
    """The user's weights, on top of ones that make every class count alike, as macro F1 does."""
    names = [entry.name.casefold() for entry in model.classes]
    prevalence = np.array(model.card.prevalence)
    weights = 1 / np.maximum(prevalence, 0.01)
    for name, weight in chosen.items():
        if name.casefold() not in names:
            known = ", ".join(entry.name for entry in model.classes)
            raise FinegrainError(f"There is no class {name!r} to weight. The model has {known}.")
        weights[names.index(name.casefold())] *= weight
    return np.asarray(weights / max(weights @ prevalence, 1e-9), np.float32)


@torch.inference_mode()
def pixel_gains(
    analysis: Analysis, features: Tensor, probabilities: Array, au: Array, weights: Array
) -> tuple[Tensor, Tensor]:
    """Each mode's gain over the survey as (kind, mode, pixel), and the survey's own (kind, pixel)."""
    start, chosen = analysis.survey.start, winner(probabilities)
    one_hot = (chosen == np.arange(len(weights), dtype=np.uint8)[:, None]).astype(np.float32)
    inputs = (torch.from_numpy(array) for array in (probabilities, one_hot, au))
    right, certain = analysis.model.segmenters[start].gain.expect(features, *inputs)
    # A mistake matters both for the class that was missed and for the class that was wrongly called.
    by_truth, accuracy = (torch.from_numpy(np.stack([weights, np.ones_like(weights)])) @ right).unbind(dim=1)
    worth = (by_truth + accuracy * torch.from_numpy(weights[chosen])) / 2
    expected = torch.stack([worth, accuracy, certain])
    gains = expected - expected[:, start, None]
    typical = analysis.model.segmenters[start].gain.typical @ torch.from_numpy(weights)
    gains[WORTH].clamp_(min=_DOUBT * typical[:, None])
    return gains, expected[:, start]


def expected_gains(
    analysis: Analysis,
    scan_options: Sequence[ScanOption],
    weights: Array,
    scannable: Array,
    acquired: Array | None,
    progress: Progress = silent,
) -> Gains:
    """`acquired` holds the mode that each pixel has been re-scanned in; only gains beyond that count."""
    runs = [
        (grid, [option.mode for option in run])
        for grid, run in groupby(scan_options, lambda option: option.grid)
    ]
    totals = [np.zeros((3, len(modes), *grid.shape), np.float32) for grid, modes in runs]
    own = np.zeros(3)
    for strip, tissue, features in analysis.feature_strips(analysis.tissue, progress):
        where, whole = strip.slices(), bool(tissue.all())
        probabilities = analysis.li_probabilities(strip).reshape(len(weights), -1)
        probabilities = probabilities if whole else probabilities.compress(tissue.ravel(), axis=1)
        found, survey = pixel_gains(analysis, features, probabilities, analysis.au[where][tissue], weights)
        own += survey.sum(dim=1).numpy()
        if not whole:
            spots = torch.from_numpy(np.flatnonzero(tissue))
            found = torch.zeros(*found.shape[:2], tissue.size).index_copy_(2, spots, found)
        gains = found.numpy().reshape(3, -1, *tissue.shape)
        if acquired is not None and (done := acquired[where]).any():
            already = np.take_along_axis(gains, done[None, None].astype(np.intp), axis=1)
            gains = np.where(done > 0, gains - already, gains)
            gains *= ~covered(analysis.model)[:, done]
        if not scannable[where].all():
            gains = gains * scannable[where]
        for (grid, modes), total in zip(runs, totals, strict=True):
            grid.add(total, gains[:, modes], strip.top)
    own /= max(1, int(np.count_nonzero(analysis.tissue)))
    tiles = tuple(total[:, k] for total in totals for k in range(total.shape[1]))
    return Gains(tiles, float(own[ACCURACY]), float(own[CERTAINTY]), weights)


def covered(model: Model) -> Array:
    """(wanted, acquired): whether a re-scan in one mode is already held by one in the other."""
    return np.array(
        [[k > 0 and held.covers(mode) for k, held in enumerate(model.modes)] for mode in model.modes]
    )
