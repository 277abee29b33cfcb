"""What each mode does on held-out patients: its thresholds, its scores, and the calibration set's rows."""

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
from ...uncertainty.share_intervals import WHOLLY_LABELLED, class_doubts, fit_reach, lean
from ...uncertainty.thresholds import FAMILIAR_SHARE, best_tau_au, familiar_limit, is_certain
from ..context import TrainingContext
from ..data.fields import Field

# Levelled surveys are so alike that their strangest twentieth is class borders, which a re-scan would settle.
_LEVELLED_SHARE = 0.97
_LEAST_SCORED = 20  # LI pixels' worth of a class; a score from fewer would be chance

Run = Callable[[Field], Segmented]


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
    runs: Sequence[Run], fields: Sequence[Field], spots: Sequence[Array], progress: Progress
) -> Mahalanobis:
    """`runs` are all the ways in which a field may look to the network and still be familiar."""
    features = []
    labels = []
    for done, (field, own) in enumerate(zip(fields, spots, strict=True)):
        progress(done / len(fields), "Calibrating")
        for run in runs:
            features.append(at_spots(run(field).features.cpu().numpy(), own, field))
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
    scores = []
    counts = np.zeros((context.classes,) * 2, int)
    for done, (field, own) in enumerate(zip(fields, spots, strict=True)):
        progress(done / len(fields), "Calibrating")
        found = run(field)
        shape = field.tissue.shape
        eu = found.eu(eu_distance)
        au = found.au.cpu().numpy()
        answer = answer_of(as_fused(found) if sharpens else found, field)
        features = pooled_features(found.features, shape).cpu().numpy()
        counts += confusion(field.labels, answer, context.classes)
        probabilities = pooled(found.probabilities.cpu().numpy(), shape)[:, field.tissue]
        tallies.append(_tally(field, answer, probabilities))
        scores.append((eu, au, field.tissue))
        maps = {"features": features, "eu": eu, "au": au, "correct": answer == field.targets}
        samples.append({name: at_spots(values, own, field) for name, values in maps.items()})
        pixels.append(
            {
                "features": features[field.tissue].T,
                "probabilities": probabilities,
                "au": pooled(au, shape)[field.tissue],
                "hits": hits_of(context, answer, field),
                "cores": np.full(np.count_nonzero(field.tissue), field.core),
            }
        )
    sampled = {name: np.concatenate([each[name] for each in samples]) for name in samples[0]}
    share = _LEVELLED_SHARE if context.usual_levels and is_survey else FAMILIAR_SHARE
    on_tissue = [eu[enlarge(tissue, len(eu) // len(tissue))] for eu, _, tissue in scores]
    tau_eu = familiar_limit(np.concatenate(on_tissue), share)
    survey_tau_au = best_tau_au(sampled["au"], sampled["correct"], as_shares=True)
    tau_au = survey_tau_au if is_survey else best_tau_au(sampled["au"], sampled["correct"])
    certain = [pooled(is_certain(eu, au, tau_eu, tau_au), tissue.shape)[tissue] for eu, au, tissue in scores]
    labelled = sum(np.bincount(f.labels.ravel(), minlength=context.classes + 1)[1:] for f in fields)
    enough = np.asarray(labelled) >= _LEAST_SCORED * context.modes[-1].scale ** 2
    f1 = tuple(value if own else None for value, own in zip(class_f1(counts).tolist(), enough, strict=True))
    joined = {name: np.concatenate([each[name] for each in pixels], axis=-1) for name in pixels[0]}
    reach = _reach(np.array(tallies), np.array([field.core for field in fields]))
    return ModeTrial(
        tau_eu, tau_au, survey_tau_au, f1, reach, sampled, certain=np.concatenate(certain), **joined
    )


def _tally(field: Field, answer: Array, probabilities: Array) -> Array:
    """(sum, class), in HI pixels. Over the tissue: the doubt, the probabilities and the model's classes.
    Over what is labelled: the model's classes and the labels."""
    fine = field.labels.size // field.tissue.size
    labelled = field.labels > 0
    on_tissue = enlarge(field.tissue, len(answer) // len(field.tissue))
    counts = (
        np.bincount(own, minlength=len(probabilities) + 1)[1:]
        for own in (answer[on_tissue], answer[labelled], field.labels[labelled])
    )
    return np.array([fine * class_doubts(probabilities), fine * probabilities.sum(axis=1), *counts])


def _reach(tallies: Array, cores: Array) -> tuple[float, ...] | None:
    """From the cores that are labelled nearly all over: scattered patches say nothing of a core's shares."""
    totals = np.array([tallies[cores == core].sum(axis=0) for core in np.unique(cores)])
    totals = totals[totals[:, 4].sum(axis=1) > WHOLLY_LABELLED * totals[:, 2].sum(axis=1)]
    doubts, probabilities, mapped, answers, truths = totals.swapaxes(0, 1)
    tissue = mapped.sum(axis=1, keepdims=True)
    labelled = truths.sum(axis=1, keepdims=True)
    centres = answers / labelled + lean(mapped / tissue, probabilities / tissue)
    return fit_reach(centres, truths / labelled, doubts / tissue)


def hits_of(context: TrainingContext, answer: Array, field: Field) -> Array:
    """(class, LI pixel of tissue): the share that is of the class, and right."""
    return context.shares(field.targets * (answer == field.targets), field.tissue.shape, 1)[:, field.tissue]


def as_fused(survey: Segmented) -> Segmented:
    """As a model for any mix shows the survey's answer on the HI grid."""
    return replace(survey, probabilities=torch.from_numpy(sharpened(survey.probabilities.cpu().numpy())))


def answer_of(found: Segmented, field: Field) -> Array:
    """On the HI grid, numbered as the labels are."""
    return winner(on_finer_grid(found.probabilities, field.labels.shape)) + np.uint8(1)


@dataclass(frozen=True, eq=False)
class Samples:
    """Fields that the networks have seen and that they have not, each with its chosen HI pixels."""

    seen: Sequence[Field]
    seen_spots: Sequence[Array]
    unseen: Sequence[Field]
    spots: Sequence[Array]

    def shares(self, context: TrainingContext) -> Array:
        """(class, LI pixel) of the unseen tissue."""
        return np.hstack([context.shares(f.targets, f.tissue.shape, 1)[:, f.tissue] for f in self.unseen])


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
    own = part(progress, 0.5, 1)
    return distance, try_mode(
        context, plain, distance, samples.unseen, samples.spots, own, is_survey=True, sharpens=sharpens
    )
