"""What each mode does on held-out patients: its thresholds, its scores, and the calibration set's rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..alarm.rescan_limits import RescanLimits, fit_rescan_limits, with_baseline
from ..core.arrays import Array, block_mean, enlarge, winner
from ..core.errors import FinegrainError
from ..core.metrics import class_f1, confusion
from ..core.progress import Progress
from ..networks.inference import Segmented, on_finer_grid, pooled_features, segment
from ..networks.unet import AttentionUNet
from ..planning.settings import DEFAULT_TILE_PIXELS
from ..uncertainty.distances import Mahalanobis, fit_mahalanobis
from ..uncertainty.thresholds import FAMILIAR_SHARE, best_tau_au, familiar_limit
from .batches import random_tiles
from .fields import Field
from .ladder import scan_of
from .segmenters import TrainingContext

# Levelled surveys are so alike that their strangest twentieth is class borders, which a re-scan would settle.
_LEVELLED_SHARE = 0.97
_SURVEY_DRAWS = 4
_LEAST_SCORED = 20  # LI pixels' worth of a class; a score from fewer would be chance


def stratified_spots(fields: Sequence[Field], count: int, rng: np.random.Generator) -> list[Array]:
    """For each field, (spot, 2) labelled HI pixels: about `count` in all, alike for each class and core."""
    sizes = [np.bincount(field.targets.ravel())[1:] for field in fields]
    quota = max(1, round(count / max(1, sum(np.count_nonzero(each) for each in sizes))))
    spots = []
    for field, each in zip(fields, sizes, strict=True):
        # One LI pixel's worth of a class is one sample, however many HI pixels it has.
        enough = -(-each // (field.labels.size // field.tissue.size))
        chosen = [
            rng.choice(np.flatnonzero(field.targets == k + 1), min(quota, enough[k]), replace=False)
            for k in np.flatnonzero(each)
        ]
        flat = np.concatenate([np.zeros(0, int), *chosen])
        spots.append(np.stack(np.unravel_index(flat, field.labels.shape), axis=1))
    return spots


def at_spots(values: Array, spots: Array, field: Field) -> Array:
    """The values of a (row, col, ...) map on any grid, at HI pixels."""
    rows, cols = (spots * values.shape[0] // field.labels.shape[0]).T
    return np.asarray(values[rows, cols])


def fit_eu_distance(
    context: TrainingContext,
    network: AttentionUNet,
    mode: int,
    fields: Sequence[Field],
    spots: Sequence[Array],
    progress: Progress,
) -> Mahalanobis:
    features, labels = [], []
    for done, (field, own) in enumerate(zip(fields, spots, strict=True)):
        progress(done / len(fields), "Calibrating")
        # What differs between sound scans must not look unfamiliar.
        for draw in range(_SURVEY_DRAWS if context.usual_levels and mode == 0 else 1):
            if draw % 2:
                found = segment(network, context.varied_survey(field), context.runtime)
            else:
                found = context.segment(network, field, mode)
            features.append(at_spots(found.features.cpu().numpy(), own, field))
            labels.append(at_spots(field.targets, own, field))
    if (eu_distance := fit_mahalanobis(np.concatenate(features), np.concatenate(labels))) is None:
        raise FinegrainError("Too little tissue is annotated to train on. Annotate more of each class.")
    return eu_distance


@dataclass(frozen=True, eq=False)
class ModeTrial:
    """One mode on the held-out fields."""

    tau_eu: float
    tau_au: float
    survey_tau_au: float
    limits: RescanLimits
    f1: tuple[float | None, ...]
    at_spots: dict[str, Array]  # features, eu, au and correct
    # For every LI pixel of tissue, with pixels last:
    features: Array
    probabilities: Array
    au: Array
    certain: Array
    hits: Array  # (class, pixel): the share that is of the class, and right
    hits_in_tiles: Array  # the same when only scattered tiles were acquired


def try_mode(
    context: TrainingContext,
    network: AttentionUNet,
    eu_distance: Mahalanobis,
    mode: int,
    fields: Sequence[Field],
    spots: Sequence[Array],
    progress: Progress,
) -> ModeTrial:
    scale = context.modes[mode].scale
    pixels: list[dict[str, Array]] = []
    samples: list[dict[str, Array]] = []
    scores, worst_eu, counts = [], [], np.zeros((context.classes,) * 2, int)

    def hits_of(answer: Array, field: Field) -> Array:
        return context.shares(field.targets * (answer == field.targets), field.tissue.shape, 1)[
            :, field.tissue
        ]

    for done, (field, own) in enumerate(zip(fields, spots, strict=True)):
        progress(done / len(fields), "Calibrating")
        found = context.segment(network, field, mode)
        eu, au, answer = found.eu(eu_distance), found.au.cpu().numpy(), _answer(found, field)
        features = pooled_features(found.features, scale).cpu().numpy()
        counts += confusion(field.labels, answer, context.classes)
        in_tiles, eu_in_tiles = answer.copy(), eu.copy()
        half = random_tiles(field.tissue.shape, DEFAULT_TILE_PIXELS, 0.5, context.rng)
        for acquired in (half, ~half) if mode else ():
            partly = context.segment(network, field, mode, acquired)
            np.copyto(in_tiles, _answer(partly, field), where=enlarge(acquired, context.modes[-1].scale))
            np.copyto(eu_in_tiles, partly.eu(eu_distance), where=enlarge(acquired, scale))
        scores.append((eu, au, field.tissue))
        worst_eu.append(np.where(field.tissue, block_mean(np.maximum(eu, eu_in_tiles), scale), np.nan))
        maps = {"features": features, "eu": eu, "au": au, "correct": answer == field.targets}
        samples.append({name: at_spots(values, own, field) for name, values in maps.items()})
        pixels.append(
            {
                "features": features[field.tissue].T,
                "probabilities": block_mean(found.probabilities.cpu().numpy(), scale)[:, field.tissue],
                "au": block_mean(au, scale)[field.tissue],
                "hits": hits_of(answer, field),
                "hits_in_tiles": hits_of(in_tiles, field),
            }
        )
    sampled = {name: np.concatenate([each[name] for each in samples]) for name in samples[0]}
    share = _LEVELLED_SHARE if context.usual_levels and mode == 0 else FAMILIAR_SHARE
    tau_eu = familiar_limit(np.concatenate([eu[enlarge(tissue, scale)] for eu, _, tissue in scores]), share)
    survey_tau_au = best_tau_au(sampled["au"], sampled["correct"], as_shares=True)
    tau_au = best_tau_au(sampled["au"], sampled["correct"]) if mode else survey_tau_au
    certain = [block_mean((eu < tau_eu) & (au < tau_au), scale)[tissue] for eu, au, tissue in scores]
    limits = fit_rescan_limits((scan_of(f, context.modes, mode, context.sampling) for f in fields), worst_eu)
    new = [k for k, band in enumerate(context.modes[mode].bands) if band not in context.modes[0].bands]
    if new and context.usual_levels:
        scans = (scan_of(field, context.modes, mode, context.sampling) for field in fields)
        levels = [
            np.where(field.tissue, block_mean(scan[new].mean(axis=0), scale), np.nan)
            for field, scan in zip(fields, scans, strict=True)
        ]
        limits = with_baseline(limits, levels, [field.li for field in fields])
    labelled = sum(np.bincount(f.labels.ravel(), minlength=context.classes + 1)[1:] for f in fields)
    enough = np.asarray(labelled) >= _LEAST_SCORED * context.modes[-1].scale ** 2
    f1 = tuple(value if own else None for value, own in zip(class_f1(counts).tolist(), enough, strict=True))
    joined = {name: np.concatenate([each[name] for each in pixels], axis=-1) for name in pixels[0]}
    return ModeTrial(
        tau_eu, tau_au, survey_tau_au, limits, f1, sampled, certain=np.concatenate(certain), **joined
    )


def _answer(found: Segmented, field: Field) -> Array:
    """On the HI grid, numbered as the labels are."""
    return winner(on_finer_grid(found.probabilities, field.labels.shape)) + np.uint8(1)
