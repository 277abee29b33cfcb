"""Calibrating a network for each mode, as Oh's recipe has them."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ...alarm.rescan_limits import RescanLimits, fit_rescan_limits, with_baseline
from ...core.arrays import Array, enlarge, pooled
from ...core.progress import Progress, part
from ...model.trained import Segmenter
from ...networks.unet import AttentionUNet
from ...planning.settings import DEFAULT_TILE_PIXELS
from ...uncertainty.distances import Mahalanobis
from ..context import TrainingContext
from ..data.batches import random_tiles
from ..data.fields import Field
from ..data.ladder import scan_of
from ..networks.mode_gain import fit_gain
from .calibrate import Calibrated, Samples, answer_of, fit_eu_distance, hits_of, try_mode, try_survey


def calibrate_each_mode(
    context: TrainingContext,
    networks: Sequence[AttentionUNet],
    samples: Samples,
    steps: int,
    progress: Progress,
) -> Calibrated:
    count = len(networks)
    fields = samples.unseen
    survey_distance, survey_trial = try_survey(context, networks[0], samples, part(progress, 0, 0.05))
    distances = [survey_distance]
    trials = [survey_trial]
    hits = [survey_trial.hits]
    limits = []
    for mode in range(1, count):
        stage = part(progress, 0.6 * mode / count, 0.6 * (mode + 1) / count, "Calibrating")
        run = partial(context.segment, networks[mode], mode=mode)
        distances.append(fit_eu_distance([run], samples.seen, samples.seen_spots, part(stage, 0, 0.3)))
        trials.append(try_mode(context, run, distances[mode], fields, samples.spots, part(stage, 0.3, 1)))
        in_tiles = [_try_in_tiles(context, networks[mode], distances[mode], mode, field) for field in fields]
        field_hits, eu_maps = zip(*in_tiles, strict=True)
        hits.append(np.concatenate(field_hits, axis=1))
        limits.append(_limits(context, mode, fields, eu_maps))
    shares = samples.shares(context)
    segmenters = []
    errors = []
    for mode, network in enumerate(networks):
        stage = part(progress, 0.6 + 0.4 * mode / count, 0.6 + 0.4 * (mode + 1) / count, "Learning the gains")
        gain_steps = steps if mode == 0 else math.ceil(steps / 2)
        regressor, error = fit_gain(mode, trials, np.stack(hits), shares, gain_steps, stage)
        segmenters.append(Segmenter(network, distances[mode], regressor))
        errors.append(error)
    return Calibrated(segmenters, trials, errors, [None, *limits], None)


def _limits(
    context: TrainingContext, mode: int, fields: Sequence[Field], eu_maps: Sequence[Array]
) -> RescanLimits:
    def scans() -> Iterator[Array]:
        return (scan_of(field, context.modes, mode, context.sampling) for field in fields)

    (limits,) = fit_rescan_limits(scans(), eu_maps, [slice(None)])
    new_bands = [
        index for index, band in enumerate(context.modes[mode].bands) if band not in context.modes[0].bands
    ]
    if not (new_bands and context.usual_levels):
        return limits
    levels = [
        np.where(field.tissue, pooled(scan[new_bands].mean(axis=0), field.tissue.shape), np.nan)
        for field, scan in zip(fields, scans(), strict=True)
    ]
    return with_baseline(limits, levels, [field.li for field in fields])


def _try_in_tiles(
    context: TrainingContext, network: AttentionUNet, distance: Mahalanobis, mode: int, field: Field
) -> tuple[Array, Array]:
    """Return the hits when only scattered tiles are acquired, and each LI pixel's highest EU.

    That is the higher of its EU in scattered tiles and in a whole scan.
    """
    answer = np.zeros_like(field.labels)
    eu = context.segment(network, field, mode).eu(distance)
    half = random_tiles(field.tissue.shape, DEFAULT_TILE_PIXELS, 0.5, context.rng)
    for acquired in (half, ~half):
        segmented = context.segment(network, field, mode, acquired)
        np.copyto(answer, answer_of(segmented, field), where=enlarge(acquired, context.modes[-1].scale))
        np.maximum(eu, segmented.eu(distance), out=eu, where=enlarge(acquired, context.modes[mode].scale))
    return hits_of(context, answer, field), pooled(eu, field.tissue.shape) * field.tissue
