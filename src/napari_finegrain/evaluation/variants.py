"""Oh's Table 2: the `uar` policy under other distances, and under a deep ensemble.

All rows follow Oh's protocol (LI and HI alone, single LI pixels, full context). As in Oh, uncertainty is
computed on a coarser grid than HI's, here the LI grid, and each distance but the default's is
fitted to the calibration set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import integrate, special, stats

from ..analysis.rescanned import segment_rescan
from ..core.arrays import Array, block_mean, enlarge, winner
from ..core.metrics import aucc
from ..core.progress import Progress, silent
from ..core.windows import Window
from ..model.trained import Model
from ..networks.inference import on_finer_grid, pooled_features
from ..networks.unet import FEATURES
from ..planning.costs import pixel_cost
from ..rescan.sources import SimulatedRescans
from ..review.reviewer import Review
from ..uncertainty.blind import fit_blind_rule, fit_set
from ..uncertainty.distances import Distance, fit_mahalanobis
from ..uncertainty.thresholds import Category, Thresholds, familiar_limit
from .distances import Fit, fit_neighbours, in_components
from .labelled_cores import LabelledCore
from .policies import Experiment, blind_against_oracle
from .scoring import Answers, pooled, score, stitched

COSTS = np.linspace(1, 50, 8)
ENSEMBLE = "deep ensemble"
_COMPONENTS = 16
_MOST_RANKED = 50_000


@dataclass(frozen=True, eq=False)
class NetworkAnswer:
    """One model's view of one core in LI or in HI."""

    probabilities: Array  # on the mode's grid
    features: Array  # the rest is on the LI grid
    au: Array
    eu: Array | None = None
    certain: Array | None = None


@dataclass(frozen=True, eq=False)
class Reading:
    """What a variant makes of one core."""

    li: NetworkAnswer
    hi: NetworkAnswer
    uncertain: Array
    to_uar: Array
    uar_score: Array


def views_of(labelled: LabelledCore) -> tuple[NetworkAnswer, NetworkAnswer]:
    analysis = labelled.analysis
    model = labelled.analysis.model
    scale = model.hi.scale
    everything = SimulatedRescans.everywhere(analysis, labelled.hi, model.hi)
    probabilities = np.zeros((len(model.classes), *labelled.labels.shape), np.float16)
    features = np.zeros((*analysis.shape, FEATURES), np.float16)
    au = np.zeros(analysis.shape, np.float32)
    for window in Window.whole(analysis.shape).tiles(max(1, analysis.runtime.tile // scale)):
        found, _ = segment_rescan(
            model, analysis.survey, model.hi, everything.pieces, window, analysis.runtime
        )
        probabilities[:, *window.slices(scale)] = found.probabilities.cpu().numpy()
        features[window.slices()] = pooled_features(found.features, window.shape).cpu().numpy()
        au[window.slices()] = block_mean(found.au.cpu().numpy(), scale)
    surveyed = analysis.features_at(slice(None), slice(None), np.ones(analysis.shape, bool))
    li_features = surveyed.half().unflatten(0, analysis.shape).cpu().numpy()
    return NetworkAnswer(analysis.probabilities, li_features, analysis.au), NetworkAnswer(
        probabilities, features, au
    )


def _measure(distance: Callable[[torch.Tensor], torch.Tensor], features: Array) -> Array:
    return (
        distance(torch.tensor(features, dtype=torch.float32).reshape(-1, FEATURES))
        .numpy()
        .reshape(features.shape[:-1])
    )


def read_with(
    model: Model, views: Sequence[tuple[NetworkAnswer, NetworkAnswer]], static: Sequence[Fit], blind: Fit
) -> list[Reading]:
    """`static` fits EU, in LI and in HI; `blind` fits the two sets of the blind rule."""
    calibration = model.calibration
    cards = (model.card.modes[0], model.card.modes[-1])
    fitted = [
        fit(calibration.features[k], calibration.labels) for fit, k in zip(static, (0, -1), strict=True)
    ]
    distances: list[Distance] = [
        each or model.segmenters[k].eu_distance for each, k in zip(fitted, (0, -1), strict=True)
    ]
    own = np.stack(
        [_measure(each, calibration.features[k]) for each, k in zip(distances, (0, -1), strict=True)]
    )
    limits = [familiar_limit(each) for each in own]
    refitted = replace(
        calibration, eu=own, certain_at_hi=(own[1] < limits[1]) & (calibration.au[-1] < cards[1].tau_au)
    )
    rule = fit_blind_rule(refitted, 0, Thresholds(limits[0], cards[0].tau_au, np.inf), blind)
    readings = []
    for pair in views:
        eus = [_measure(distance, view.features) for distance, view in zip(distances, pair, strict=True)]
        li, hi = (
            replace(view, eu=eu, certain=(eu < limit) & (view.au < card.tau_au))
            for view, eu, limit, card in zip(pair, eus, limits, cards, strict=True)
        )
        to_uar, uar_score = (
            each.numpy().reshape(li.au.shape)
            for each in rule(torch.tensor(li.features).float().view(-1, FEATURES))
        )
        readings.append(Reading(li, hi, (eus[0] < limits[0]) & (li.au >= cards[0].tau_au), to_uar, uar_score))
    return readings


def read_as_ensemble(members: Sequence[Sequence[Reading]]) -> list[Reading]:
    """EU is the members' disagreement (mutual information) and AU their mean entropy. No calibration pixel
    was seen by every member, so the thresholds give the shares of UE and UA that the members have."""
    sides = []
    for side in ("li", "hi"):
        joined = []
        for core in zip(*members, strict=True):
            own: list[NetworkAnswer] = [getattr(reading, side) for reading in core]
            mean = np.asarray(np.mean([view.probabilities for view in own], axis=0, dtype=np.float32))
            total = block_mean(special.entr(mean).sum(axis=0), len(mean[0]) // len(own[0].au)) / np.log(
                len(mean)
            )
            au = np.mean([view.au for view in own], axis=0)
            joined.append(NetworkAnswer(mean, own[0].features, au, total - au))
        eu, au = (np.concatenate([getattr(view, name).ravel() for view in joined]) for name in ("eu", "au"))
        tau_eu = np.nanquantile(eu, 0.95)
        familiar = eu < tau_eu
        certain = np.mean(
            [np.concatenate([getattr(r, side).certain.ravel() for r in each]).sum() for each in members]
        )
        tau_au = float(np.quantile(au[familiar], min(1, certain / max(1, familiar.sum()))))
        sorted_views = []
        for view in joined:
            assert view.eu is not None
            is_familiar = view.eu < tau_eu
            is_sure = view.au < tau_au
            is_doubtful = is_familiar & (view.au >= tau_au)
            sorted_views.append((replace(view, certain=is_familiar & is_sure), is_doubtful))
        sides.append(sorted_views)
    return [
        Reading(
            li,
            hi,
            uncertain,
            np.mean([r.to_uar for r in core], axis=0),
            np.mean([r.uar_score for r in core], axis=0),
        )
        for (li, uncertain), (hi, _), core in zip(*sides, zip(*members, strict=True), strict=True)
    ]


def row_of(
    labelled_cores: Sequence[LabelledCore],
    readings: Sequence[Reading],
    resolved: Sequence[Array] | None = None,
) -> dict[str, float]:
    """All in percent, as Oh gives them. `resolved` is the oracle; an ensemble's readings have their own."""
    resolved = resolved or [np.asarray(reading.hi.certain) for reading in readings]
    tissue = [labelled.analysis.tissue for labelled in labelled_cores]
    scans = whole_scans(labelled_cores, readings)
    blind = [r.uncertain * np.where(r.uar_score > 0, Category.UAR, Category.UAI) for r in readings]
    oracle = [
        r.uncertain * np.where(own, Category.UAR, Category.UAI)
        for r, own in zip(readings, resolved, strict=True)
    ]
    ranks = [
        np.where(each == Category.UAR, r.to_uar, np.inf) for each, r in zip(blind, readings, strict=True)
    ]
    kendall = []
    areas = []
    for k, side in enumerate(("li", "hi")):
        views: list[NetworkAnswer] = [getattr(reading, side) for reading in readings]
        eu, au = (
            np.concatenate([getattr(v, name)[t] for v, t in zip(views, tissue, strict=True)])
            for name in ("eu", "au")
        )
        step = max(1, len(eu) // _MOST_RANKED)
        kendall.append(stats.kendalltau(eu[::step], au[::step]).statistic)
        columns = [
            _at_labels(s, view, own[k]) for s, view, own in zip(labelled_cores, views, scans, strict=True)
        ]
        eu, confidence, correct = (np.concatenate(column) for column in zip(*columns, strict=True))
        areas.append(aucc(eu, confidence, correct))
    static = {"kendall": 100 * float(np.mean(kendall)), "aucc": 100 * float(np.mean(areas))}
    means = means_of(curve_of(labelled_cores, scans, ranks))
    return {**static, "blind_f1": blind_against_oracle(blind, oracle), **means}


def whole_scans(
    labelled_cores: Sequence[LabelledCore], readings: Sequence[Reading]
) -> list[dict[int, Answers]]:
    return [
        {0: _answers(s, r.li), 1: _answers(s, r.hi)} for s, r in zip(labelled_cores, readings, strict=True)
    ]


def curve_of(
    labelled_cores: Sequence[LabelledCore], scans: Sequence[dict[int, Answers]], ranks: Sequence[Array]
) -> list[dict[str, float]]:
    """The figures at each of `COSTS`, when LI pixels are re-scanned by rising rank, and never at infinity."""
    model = labelled_cores[0].analysis.model
    order = np.sort(np.concatenate([each.ravel() for each in ranks]))
    curve = []
    for cost in COSTS:
        count = int((cost - 1) / pixel_cost(model.hi, len(model.hi.bands), model.li) * len(order))
        plans = [(each < order[min(count, len(order) - 1)]).astype(np.uint8) for each in ranks]
        curve.append(
            pooled(
                score(s, stitched(own, plan))
                for s, own, plan in zip(labelled_cores, scans, plans, strict=True)
            ).figures()
        )
    return curve


def means_of(curve: Sequence[dict[str, float]]) -> dict[str, float]:
    return {
        name: float(integrate.trapezoid([point[name] for point in curve], COSTS) / np.ptp(COSTS))
        for name in ("f1", "ece", "pac")
    }


def _answers(labelled: LabelledCore, view: NetworkAnswer) -> Answers:
    shape = labelled.labels.shape
    scale = labelled.analysis.model.hi.scale
    fine = on_finer_grid(torch.tensor(view.probabilities), shape)
    classes = (winner(fine) + 1) * enlarge(labelled.analysis.tissue, scale)
    return Answers(classes, fine.max(axis=0), enlarge(np.asarray(view.certain), scale))


def _at_labels(labelled: LabelledCore, view: NetworkAnswer, answers: Answers) -> tuple[Array, Array, Array]:
    scored = np.flatnonzero((labelled.labels > 0) & (answers.classes > 0))[::7]
    eu = enlarge(np.asarray(view.eu), labelled.analysis.model.hi.scale)
    return (
        eu.ravel()[scored],
        answers.confidence.ravel()[scored],
        (answers.classes == labelled.labels).ravel()[scored],
    )


def as_shipped(review: Review, li: NetworkAnswer, hi: NetworkAnswer) -> Reading:
    """The model's own distances, thresholds and blind rule, with nothing refitted."""
    analysis = review.case.analysis
    sorting = review.sorting
    model = analysis.model
    card = analysis.model.rescan_card(analysis.model.hi)
    eu = _measure(model.rescan_segmenter(model.hi).eu_distance, hi.features)
    return Reading(
        replace(li, eu=analysis.eu, certain=sorting.categories == Category.C),
        replace(hi, eu=eu, certain=(eu < card.tau_eu) & (hi.au < card.tau_au)),
        np.isin(sorting.categories, (Category.UAR, Category.UAI)),
        sorting.to_uar,
        sorting.uar_score,
    )


def table_two(
    experiment: Experiment, progress: Progress = silent
) -> tuple[dict[str, dict[str, float]], list[Reading]]:
    """The rows that one model gives, and its readings, from which several models make the ensemble's row."""
    model = experiment.model
    labelled_cores = experiment.labelled_cores
    views = [views_of(labelled) for labelled in labelled_cores]
    li = model.calibration.features[0]
    hi = model.calibration.features[-1]
    reduced = in_components(li, _COMPONENTS), in_components(hi, _COMPONENTS)
    variants: dict[str, tuple[Sequence[Fit], Fit]] = {
        "Mahalanobis": ((fit_mahalanobis,) * 2, fit_set),
        "first component, in the blind rule": ((fit_mahalanobis,) * 2, in_components(li, 1)),
        "100 nearest neighbours": ((fit_neighbours,) * 2, fit_neighbours),
        f"Mahalanobis after PCA to {_COMPONENTS}": (reduced, reduced[0]),
    }
    shipped = [as_shipped(review, *own) for review, own in zip(experiment.reviews, views, strict=True)]
    rows = {"the default": row_of(labelled_cores, shipped, experiment.resolved)}
    readings = {}
    for done, (name, fits) in enumerate(variants.items()):
        progress(done / len(variants), "Trying other distances")
        readings[name] = read_with(model, views, *fits)
        rows[name] = row_of(labelled_cores, readings[name], experiment.resolved)
    return rows, readings["Mahalanobis"]
