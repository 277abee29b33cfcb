"""Calibrating a network for each mode, as Oh's recipe has them."""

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
    survey_distance, survey = try_survey(context, networks[0], samples, part(progress, 0, 0.05))
    distances = [survey_distance]
    trials = [survey]
    hits = [survey.hits]
    limits = []
    for k in range(1, count):
        own = part(progress, 0.6 * k / count, 0.6 * (k + 1) / count, "Calibrating")
        run = partial(context.segment, networks[k], mode=k)
        distances.append(fit_eu_distance([run], samples.seen, samples.seen_spots, part(own, 0, 0.3)))
        trials.append(try_mode(context, run, distances[k], fields, samples.spots, part(own, 0.3, 1)))
        own_hits, eu_maps = zip(
            *(_in_tiles(context, networks[k], distances[k], k, f) for f in fields), strict=True
        )
        hits.append(np.concatenate(own_hits, axis=1))
        limits.append(_limits(context, k, fields, eu_maps))
    shares = samples.shares(context)
    segmenters = []
    errors = []
    for k, network in enumerate(networks):
        own = part(progress, 0.6 + 0.4 * k / count, 0.6 + 0.4 * (k + 1) / count, "Learning the gains")
        regressor, error = fit_gain(k, trials, np.stack(hits), shares, -(-steps // 2) if k else steps, own)
        segmenters.append(Segmenter(network, distances[k], regressor))
        errors.append(error)
    return Calibrated(segmenters, trials, errors, [None, *limits], None)


def _limits(
    context: TrainingContext, mode: int, fields: Sequence[Field], eu_maps: Sequence[Array]
) -> RescanLimits:
    def scans() -> Iterator[Array]:
        return (scan_of(field, context.modes, mode, context.sampling) for field in fields)

    (limits,) = fit_rescan_limits(scans(), eu_maps, [slice(None)])
    new = [k for k, band in enumerate(context.modes[mode].bands) if band not in context.modes[0].bands]
    if not (new and context.usual_levels):
        return limits
    levels = [
        np.where(field.tissue, pooled(scan[new].mean(axis=0), field.tissue.shape), np.nan)
        for field, scan in zip(fields, scans(), strict=True)
    ]
    return with_baseline(limits, levels, [field.li for field in fields])


def _in_tiles(
    context: TrainingContext, network: AttentionUNet, distance: Mahalanobis, mode: int, field: Field
) -> tuple[Array, Array]:
    """The hits when only scattered tiles are acquired, and each LI pixel's highest EU, with or without."""
    answer = np.zeros_like(field.labels)
    eu = context.segment(network, field, mode).eu(distance)
    half = random_tiles(field.tissue.shape, DEFAULT_TILE_PIXELS, 0.5, context.rng)
    for acquired in (half, ~half):
        found = context.segment(network, field, mode, acquired)
        np.copyto(answer, answer_of(found, field), where=enlarge(acquired, context.modes[-1].scale))
        np.maximum(eu, found.eu(distance), out=eu, where=enlarge(acquired, context.modes[mode].scale))
    return hits_of(context, answer, field), pooled(eu, field.tissue.shape) * field.tissue
