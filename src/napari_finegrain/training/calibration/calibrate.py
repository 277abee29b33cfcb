"""What each mode does on held-out patients: its thresholds, its scores, and the calibration set's rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ...alarm.rescan_limits import RescanLimits
from ...core.arrays import Array, enlarge, pooled, winner
from ...core.errors import FinegrainError
from ...core.metrics import class_f1, confusion
from ...core.progress import Progress, part
from ...model.trained import MixedCard, Segmenter
from ...networks.inference import Segmented, on_finer_grid, pooled_features, segment, sharpened
from ...networks.unet import AttentionUNet
from ...uncertainty.distances import Mahalanobis, fit_mahalanobis
from ...uncertainty.share_intervals import WHOLLY_LABELLED, centre_offset, class_doubts, fit_interval_scale
from ...uncertainty.thresholds import FAMILIAR_SHARE, best_tau_au, familiar_limit, is_certain
from ..context import TrainingContext
from ..data.fields import Field, class_counts

# Levelled surveys are so alike that their strangest twentieth is class borders, which a re-scan would settle.
_LEVELLED_SHARE = 0.97
_LEAST_SCORED = 20  # LI pixels' worth of a class; a score from fewer would be chance

Run = Callable[[Field], Segmented]


def stratified_spots(fields: Sequence[Field], count: int, rng: np.random.Generator) -> list[Array]:
    """Return some labelled HI pixels of each field, as (spot, 2).

    There are about `count` in all, and about as many for each class and core.
    """
    sizes = [np.bincount(field.targets.ravel())[1:] for field in fields]
    groups = sum(np.count_nonzero(class_sizes) for class_sizes in sizes)
    quota = max(1, round(count / max(1, groups)))
    spots = []
    for field, class_sizes in zip(fields, sizes, strict=True):
        # One LI pixel's worth of a class is one sample, however many HI pixels it has.
        hi_pixels_in_li = field.labels.size // field.tissue.size
        chosen = [np.zeros(0, int)]
        for index in np.flatnonzero(class_sizes):
            available = math.ceil(class_sizes[index] / hi_pixels_in_li)
            candidates = np.flatnonzero(field.targets == index + 1)
            chosen.append(rng.choice(candidates, min(quota, available), replace=False))
        flat = np.concatenate(chosen)
        spots.append(np.stack(np.unravel_index(flat, field.labels.shape), axis=1))
    return spots


def at_spots(values: Array, spots: Array, field: Field) -> Array:
    """Return the values of a (row, col, ...) map, on any grid, at these HI pixels."""
    rows, cols = (spots * values.shape[0] // field.labels.shape[0]).T
    return np.asarray(values[rows, cols])


def fit_eu_distance(
    runs: Sequence[Run], fields: Sequence[Field], spots: Sequence[Array], progress: Progress
) -> Mahalanobis:
    """Return the Mahalanobis distance from the features at the spots, which is EU.

    `runs` are all the ways in which a field may look to the network and still be familiar.
    """
    features = []
    labels = []
    for done, (field, field_spots) in enumerate(zip(fields, spots, strict=True)):
        progress(done / len(fields), "Calibrating")
        for run in runs:
            features.append(at_spots(run(field).features.cpu().numpy(), field_spots, field))
            labels.append(at_spots(field.targets, field_spots, field))
    eu_distance = fit_mahalanobis(np.concatenate(features), np.concatenate(labels))
    if eu_distance is None:
        raise FinegrainError("Too little tissue is annotated to train on. Annotate more of each class.")
    return eu_distance


@dataclass(frozen=True, eq=False)
class ModeTrial:
    """A trial holds what one mode did on the held-out fields."""

    tau_eu: float
    tau_au: float
    survey_tau_au: float
    f1: tuple[float | None, ...]
    reach: tuple[float, ...] | None
    at_spots: dict[str, Array]  # features, eu, au and correct
    # For every LI pixel of tissue, with pixels last:
    features: Array
    probabilities: Array
    au: Array
    certain: Array
    hits: Array  # (class, pixel): the share that is of the class, and right
    cores: Array


def try_mode(
    context: TrainingContext,
    run: Run,
    eu_distance: Mahalanobis,
    fields: Sequence[Field],
    spots: Sequence[Array],
    progress: Progress,
    *,
    is_survey: bool = False,
    sharpens: bool = False,
) -> ModeTrial:
    pixels: list[dict[str, Array]] = []
    samples: list[dict[str, Array]] = []
    tallies = []
    uncertainties = []
    confusions = np.zeros((context.classes,) * 2, int)
    for done, (field, field_spots) in enumerate(zip(fields, spots, strict=True)):
        progress(done / len(fields), "Calibrating")
        segmented = run(field)
        shape = field.tissue.shape
        eu = segmented.eu(eu_distance)
        au = segmented.au.cpu().numpy()
        shown = as_fused(segmented) if sharpens else segmented
        answer = answer_of(shown, field)
        features = pooled_features(segmented.features, shape).cpu().numpy()
        confusions += confusion(field.labels, answer, context.classes)
        probabilities = pooled(segmented.probabilities.cpu().numpy(), shape)[:, field.tissue]
        tallies.append(_tally(field, answer, probabilities))
        uncertainties.append((eu, au, field.tissue))
        maps = {"features": features, "eu": eu, "au": au, "correct": answer == field.targets}
        samples.append({name: at_spots(values, field_spots, field) for name, values in maps.items()})
        pixels.append(
            {
                "features": features[field.tissue].T,
                "probabilities": probabilities,
                "au": pooled(au, shape)[field.tissue],
                "hits": hits_of(context, answer, field),
                "cores": np.full(np.count_nonzero(field.tissue), field.core),
            }
        )
    sampled = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
    joined = {name: np.concatenate([columns[name] for columns in pixels], axis=-1) for name in pixels[0]}

    familiar_share = _LEVELLED_SHARE if context.usual_levels and is_survey else FAMILIAR_SHARE
    eu_on_tissue = [eu[enlarge(tissue, len(eu) // len(tissue))] for eu, _, tissue in uncertainties]
    tau_eu = familiar_limit(np.concatenate(eu_on_tissue), familiar_share)
    survey_tau_au = best_tau_au(sampled["au"], sampled["correct"], as_shares=True)
    tau_au = survey_tau_au if is_survey else best_tau_au(sampled["au"], sampled["correct"])
    certain = [
        pooled(is_certain(eu, au, tau_eu, tau_au), tissue.shape)[tissue] for eu, au, tissue in uncertainties
    ]

    labelled = np.sum([class_counts(field.labels, context.classes) for field in fields], axis=0)
    enough = labelled >= _LEAST_SCORED * context.modes[-1].scale ** 2
    f1_by_class = class_f1(confusions).tolist()
    f1 = tuple(value if is_scored else None for value, is_scored in zip(f1_by_class, enough, strict=True))
    interval_scale = _interval_scale(np.array(tallies), np.array([field.core for field in fields]))
    return ModeTrial(
        tau_eu, tau_au, survey_tau_au, f1, interval_scale, sampled, certain=np.concatenate(certain), **joined
    )


def _tally(field: Field, answer: Array, probabilities: Array) -> Array:
    """Return five rows of sums, in HI pixels, with a column for each class.

    The first three are over the tissue: the doubt, the probabilities and the model's classes.
    The last two are over what is labelled: the model's classes and the labels.
    """
    classes = len(probabilities)
    hi_pixels_in_li = field.labels.size // field.tissue.size
    labelled = field.labels > 0
    on_tissue = enlarge(field.tissue, len(answer) // len(field.tissue))
    return np.array(
        [
            hi_pixels_in_li * class_doubts(probabilities),
            hi_pixels_in_li * probabilities.sum(axis=1),
            class_counts(answer[on_tissue], classes),
            class_counts(answer[labelled], classes),
            class_counts(field.labels[labelled], classes),
        ]
    )


def _interval_scale(tallies: Array, cores: Array) -> tuple[float, ...] | None:
    """Return the scale of the interval around each class's share, or None if there are too few cores.

    Only cores that are labelled nearly all over count: scattered patches say nothing of a core's shares.
    """
    totals = np.array([tallies[cores == core].sum(axis=0) for core in np.unique(cores)])
    _, _, tissue_pixels, _, labelled_pixels = totals.sum(axis=2).T
    totals = totals[labelled_pixels > WHOLLY_LABELLED * tissue_pixels]
    doubts, probabilities, mapped, answers, truths = totals.swapaxes(0, 1)
    tissue = mapped.sum(axis=1, keepdims=True)
    labelled = truths.sum(axis=1, keepdims=True)
    centres = answers / labelled + centre_offset(mapped / tissue, probabilities / tissue)
    return fit_interval_scale(centres, truths / labelled, doubts / tissue)


def hits_of(context: TrainingContext, answer: Array, field: Field) -> Array:
    """Return the (class, pixel) share of each LI pixel of tissue that is of the class, and right."""
    rightly_called = field.targets * (answer == field.targets)
    return context.shares(rightly_called, field.tissue.shape, 1)[:, field.tissue]


def as_fused(survey: Segmented) -> Segmented:
    """Return the survey's answer as a model for any mix shows it on the HI grid."""
    return replace(survey, probabilities=torch.from_numpy(sharpened(survey.probabilities.cpu().numpy())))


def answer_of(segmented: Segmented, field: Field) -> Array:
    """Return the winning classes on the HI grid, numbered as the labels are."""
    return winner(on_finer_grid(segmented.probabilities, field.labels.shape)) + np.uint8(1)


@dataclass(frozen=True, eq=False)
class Samples:
    """These are the fields that the networks have seen and have not, each with its chosen HI pixels."""

    seen: Sequence[Field]
    seen_spots: Sequence[Array]
    unseen: Sequence[Field]
    spots: Sequence[Array]

    def shares(self, context: TrainingContext) -> Array:
        """Return each class's true share of each LI pixel of unseen tissue, as (class, pixel)."""
        return np.hstack(
            [context.shares(field.targets, field.tissue.shape, 1)[:, field.tissue] for field in self.unseen]
        )


@dataclass(frozen=True, eq=False)
class Calibrated:
    segmenters: Sequence[Segmenter]
    # For each mode:
    trials: Sequence[ModeTrial]
    forecast_errors: Sequence[float]
    limits: Sequence[RescanLimits | None]
    mixed: MixedCard | None


def try_survey(
    context: TrainingContext,
    network: AttentionUNet,
    samples: Samples,
    progress: Progress,
    *,
    sharpens: bool = False,
) -> tuple[Mahalanobis, ModeTrial]:
    def varied(field: Field) -> Segmented:
        return segment(network, context.varied_survey(field), context.runtime)

    plain = partial(context.segment, network, mode=0)
    # What differs between sound scans must not look unfamiliar.
    runs: list[Run] = [plain, varied, plain, varied] if context.usual_levels else [plain]
    distance = fit_eu_distance(runs, samples.seen, samples.seen_spots, part(progress, 0, 0.5))
    stage = part(progress, 0.5, 1)
    return distance, try_mode(
        context, plain, distance, samples.unseen, samples.spots, stage, is_survey=True, sharpens=sharpens
    )
