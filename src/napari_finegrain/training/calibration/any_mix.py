"""Calibrating the one re-scan network, and the survey's beside it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...alarm.band_fit import BandFit, fit_bands
from ...alarm.rescan_limits import RescanLimits, fit_rescan_limits
from ...core.arrays import pooled
from ...core.modes import scales_in
from ...core.progress import Progress, part
from ...model.trained import MixedCard, Segmenter
from ...networks.unet import AttentionUNet
from ...uncertainty.distances import Mahalanobis
from ..context import TrainingContext
from ..data.fields import Field
from ..data.ladder import all_bands_at
from ..data.mixes import in_tiles, random_scans
from ..networks.rescan_network import MixedRuns
from ..networks.scan_gain import correct_gains, fit_scan_gain, try_scans
from .calibrate import Calibrated, Run, Samples, fit_eu_distance, try_mode, try_survey
from .offers import choose_offers


def calibrate_any_mix(
    survey: AttentionUNet,
    runs: MixedRuns,
    samples: Samples,
    steps: int,
    wants_offers: bool,
    progress: Progress,
) -> Calibrated:
    context = runs.context
    hi = context.modes[-1]
    survey_distance, survey_trial = try_survey(
        context, survey, samples, part(progress, 0, 0.02), sharpens=True
    )
    random_mix = partial(runs.mixed, centres_only=True)
    all_at_hi = partial(runs.uniform, centres_only=True)
    familiar = [random_mix, random_mix, random_mix, all_at_hi]
    distance = fit_eu_distance(familiar, samples.seen, samples.seen_spots, part(progress, 0.02, 0.12))

    # Each mode is tried, and then a random mix.
    ways: list[Run] = [partial(runs.uniform, scales=scales_in(mode, hi.bands)) for mode in context.modes[1:]]
    ways.append(runs.mixed)
    edges = np.linspace(0.12, 0.3, len(ways) + 1)
    trials = [survey_trial]
    for done, run in enumerate(ways):
        stage = part(progress, edges[done], edges[done + 1])
        trials.append(try_mode(context, run, distance, samples.unseen, samples.spots, stage))
    mixed_trial = trials.pop()
    tau_eu = max(mixed_trial.tau_eu, trials[-1].tau_eu)  # rich scans lie furthest from the mean of all mixes
    limits = {scale: _band_limits(runs, distance, samples.unseen, scale) for scale in runs.scales}

    fields = list(dict.fromkeys([*samples.unseen, *samples.seen]))
    learning = part(progress, 0.4, 1, "Learning the gains")
    tried = try_scans(
        survey, runs, samples, survey_trial.tau_au, mixed_trial.tau_au, steps, part(learning, 0, 0.6)
    )
    after_survey, after_rescan = tried
    gains = [
        fit_scan_gain(after_survey, runs.scales, 3 * steps, part(learning, 0.6, 0.8)),
        fit_scan_gain(after_rescan, runs.scales, 3 * steps, part(learning, 0.8, 1)),
    ]
    errors = correct_gains(gains, context.modes, trials, samples.shares(context).sum(axis=0))
    offers = choose_offers(gains, tried, context, runs.scales) if wants_offers else ()
    return Calibrated(
        [Segmenter(survey, survey_distance, gains[0]), Segmenter(runs.network, distance, gains[1])],
        trials,
        errors,
        [None] * len(trials),
        MixedCard(
            runs.network.inputs,
            tau_eu,
            mixed_trial.tau_au,
            limits,
            _band_fit(context, fields),
            offers,
        ),
    )


def _band_limits(
    runs: MixedRuns, distance: Mahalanobis, fields: Sequence[Field], scale: int
) -> tuple[RescanLimits, ...]:
    context = runs.context
    bands = context.modes[-1].bands
    eu_maps = []
    for field in fields:
        kinds = random_scans((16,), len(bands), [scale], context.rng)
        patterns = [np.full((len(bands), 1, 1), scale, np.uint8)]
        patterns += [in_tiles(kinds, field.tissue.shape, side, context.rng) for side in (3, 15)]
        eu = [runs(field, pattern, centres_only=True).eu(distance) for pattern in patterns]
        eu_maps.append(pooled(np.max(eu, axis=0), field.tissue.shape) * field.tissue)
    scans = (all_bands_at(field, context.modes, scale, context.sampling) for field in fields)
    single_bands = [slice(index, index + 1) for index in range(len(bands))]
    return tuple(fit_rescan_limits(scans, eu_maps, single_bands))


def _band_fit(context: TrainingContext, fields: Sequence[Field]) -> BandFit | None:
    li = context.modes[0]
    hi = context.modes[-1]
    new_bands = [index for index, band in enumerate(hi.bands) if band not in li.bands]
    if not new_bands:
        return None
    scans = []
    surveys = []
    for field in fields:
        scan = np.where(field.tissue, all_bands_at(field, context.modes, 1, context.sampling), np.nan)
        survey, varied = context.varied(field.li[None], scan[None], -1)
        scans += [scan[new_bands], varied[0, new_bands]]
        surveys += [field.li, survey[0]]
    return fit_bands(
        [hi.bands[index] for index in new_bands], scans, surveys, any(context.preprocessing[-1].rooted)
    )
