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
    """This is one model's view of one core, in LI or in HI."""

    probabilities: Array  # on the mode's grid
    features: Array  # the rest is on the LI grid
    au: Array
    eu: Array | None = None
    certain: Array | None = None


@dataclass(frozen=True, eq=False)
class Reading:
    """A reading is what a variant makes of one core."""

    li: NetworkAnswer
    hi: NetworkAnswer
    uncertain: Array
    to_uar: Array
    uar_score: Array


def views_of(core: LabelledCore) -> tuple[NetworkAnswer, NetworkAnswer]:
    analysis = core.analysis
    model = core.analysis.model
    scale = model.hi.scale
    everything = SimulatedRescans.everywhere(analysis, core.hi, model.hi)
    probabilities = np.zeros((len(model.classes), *core.labels.shape), np.float16)
    features = np.zeros((*analysis.shape, FEATURES), np.float16)
    au = np.zeros(analysis.shape, np.float32)
    for window in Window.whole(analysis.shape).tiles(max(1, analysis.runtime.tile // scale)):
        segmented, _ = segment_rescan(
            model, analysis.survey, model.hi, everything.pieces, window, analysis.runtime
        )
        probabilities[:, *window.slices(scale)] = segmented.probabilities.cpu().numpy()
        features[window.slices()] = pooled_features(segmented.features, window.shape).cpu().numpy()
        au[window.slices()] = block_mean(segmented.au.cpu().numpy(), scale)
    surveyed = analysis.features_at(slice(None), slice(None), np.ones(analysis.shape, bool))
    li_features = surveyed.half().unflatten(0, analysis.shape).cpu().numpy()
    li = NetworkAnswer(analysis.probabilities, li_features, analysis.au)
    hi = NetworkAnswer(probabilities, features, au)
    return li, hi


def _measure(distance: Callable[[torch.Tensor], torch.Tensor], features: Array) -> Array:
    queries = torch.tensor(features, dtype=torch.float32).reshape(-1, FEATURES)
    return distance(queries).numpy().reshape(features.shape[:-1])


def _with_eu(view: NetworkAnswer, distance: Distance, tau_eu: float, tau_au: float) -> NetworkAnswer:
    eu = _measure(distance, view.features)
    return replace(view, eu=eu, certain=(eu < tau_eu) & (view.au < tau_au))


def read_with(
    model: Model, views: Sequence[tuple[NetworkAnswer, NetworkAnswer]], static: Sequence[Fit], blind: Fit
) -> list[Reading]:
    """Return each core's reading under other distances.

    `static` fits EU, in LI and in HI. `blind` fits the two sets of the blind rule.
    """
    calibration = model.calibration
    fit_li, fit_hi = static
    li_distance = fit_li(calibration.features[0], calibration.labels) or model.segmenters[0].eu_distance
    hi_distance = fit_hi(calibration.features[-1], calibration.labels) or model.segmenters[-1].eu_distance
    li_eu = _measure(li_distance, calibration.features[0])
    hi_eu = _measure(hi_distance, calibration.features[-1])
    li_tau_eu = familiar_limit(li_eu)
    hi_tau_eu = familiar_limit(hi_eu)
    li_tau_au = model.card.modes[0].tau_au
    hi_tau_au = model.card.modes[-1].tau_au

    certain_at_hi = (hi_eu < hi_tau_eu) & (calibration.au[-1] < hi_tau_au)
    refitted = replace(calibration, eu=np.stack([li_eu, hi_eu]), certain_at_hi=certain_at_hi)
    rule = fit_blind_rule(refitted, 0, Thresholds(li_tau_eu, li_tau_au, np.inf), blind)
    readings = []
    for li_view, hi_view in views:
        li = _with_eu(li_view, li_distance, li_tau_eu, li_tau_au)
        hi = _with_eu(hi_view, hi_distance, hi_tau_eu, hi_tau_au)
        uncertain = (np.asarray(li.eu) < li_tau_eu) & (li.au >= li_tau_au)
        to_uar, uar_score = rule(torch.tensor(li.features).float().view(-1, FEATURES))
        shape = li.au.shape
        readings.append(
            Reading(li, hi, uncertain, to_uar.numpy().reshape(shape), uar_score.numpy().reshape(shape))
        )
    return readings


def read_as_ensemble(members: Sequence[Sequence[Reading]]) -> list[Reading]:
    """Return the ensemble's reading of each core, from each member's readings."""
    li_views, uncertain = _ensemble_views([[reading.li for reading in member] for member in members])
    hi_views, _ = _ensemble_views([[reading.hi for reading in member] for member in members])
    readings = []
    for core in range(len(li_views)):
        to_uar = np.mean([member[core].to_uar for member in members], axis=0)
        uar_score = np.mean([member[core].uar_score for member in members], axis=0)
        readings.append(Reading(li_views[core], hi_views[core], uncertain[core], to_uar, uar_score))
    return readings


def _ensemble_views(members: Sequence[Sequence[NetworkAnswer]]) -> tuple[list[NetworkAnswer], list[Array]]:
    """Return the ensemble's view of each core in one mode, and where it is familiar but uncertain.

    No calibration pixel was seen by every member, so the thresholds give the shares of UE and UA that the
    members have.
    """
    joined = [_joined(core_views) for core_views in zip(*members, strict=True)]
    eu = np.concatenate([np.asarray(view.eu).ravel() for view in joined])
    au = np.concatenate([view.au.ravel() for view in joined])
    tau_eu = np.nanquantile(eu, 0.95)
    familiar = eu < tau_eu
    certain_pixels = np.mean([sum(np.asarray(view.certain).sum() for view in member) for member in members])
    certain_share = min(1, certain_pixels / max(1, familiar.sum()))
    tau_au = float(np.quantile(au[familiar], certain_share))
    views = []
    uncertain = []
    for view in joined:
        is_familiar = np.asarray(view.eu) < tau_eu
        views.append(replace(view, certain=is_familiar & (view.au < tau_au)))
        uncertain.append(is_familiar & (view.au >= tau_au))
    return views, uncertain


def _joined(views: Sequence[NetworkAnswer]) -> NetworkAnswer:
    """Return the members' mean view of one core.

    EU is their disagreement (mutual information), and AU is their mean entropy.
    """
    mean = np.asarray(np.mean([view.probabilities for view in views], axis=0, dtype=np.float32))
    scale = len(mean[0]) // len(views[0].au)
    entropy = block_mean(special.entr(mean).sum(axis=0), scale) / np.log(len(mean))
    au = np.mean([view.au for view in views], axis=0)
    return NetworkAnswer(mean, views[0].features, au, entropy - au)


def row_of(
    labelled_cores: Sequence[LabelledCore],
    readings: Sequence[Reading],
    resolved: Sequence[Array] | None = None,
) -> dict[str, float]:
    """Return a variant's row of the table, all in percent, as Oh gives them.

    `resolved` is the oracle. An ensemble's readings have their own.
    """
    resolved = resolved or [np.asarray(reading.hi.certain) for reading in readings]
    scans = whole_scans(labelled_cores, readings)
    blind = []
    oracle = []
    ranks = []
    for reading, is_resolved in zip(readings, resolved, strict=True):
        categories = reading.uncertain * np.where(reading.uar_score > 0, Category.UAR, Category.UAI)
        blind.append(categories)
        oracle.append(reading.uncertain * np.where(is_resolved, Category.UAR, Category.UAI))
        ranks.append(np.where(categories == Category.UAR, reading.to_uar, np.inf))
    li_views = [reading.li for reading in readings]
    hi_views = [reading.hi for reading in readings]
    kendall = [_kendall(labelled_cores, li_views), _kendall(labelled_cores, hi_views)]
    areas = [
        _aucc(labelled_cores, li_views, [answers[0] for answers in scans]),
        _aucc(labelled_cores, hi_views, [answers[1] for answers in scans]),
    ]
    static = {"kendall": 100 * float(np.mean(kendall)), "aucc": 100 * float(np.mean(areas))}
    means = means_of(curve_of(labelled_cores, scans, ranks))
    return {**static, "blind_f1": blind_against_oracle(blind, oracle), **means}


def _kendall(cores: Sequence[LabelledCore], views: Sequence[NetworkAnswer]) -> float:
    """Return the rank correlation of EU and AU over the tissue."""
    on_tissue = [(view, core.analysis.tissue) for view, core in zip(views, cores, strict=True)]
    eu = np.concatenate([np.asarray(view.eu)[tissue] for view, tissue in on_tissue])
    au = np.concatenate([view.au[tissue] for view, tissue in on_tissue])
    step = max(1, len(eu) // _MOST_RANKED)
    correlation: float = stats.kendalltau(eu[::step], au[::step]).statistic
    return correlation


def _aucc(cores: Sequence[LabelledCore], views: Sequence[NetworkAnswer], answers: Sequence[Answers]) -> float:
    by_core = map(_at_labels, cores, views, answers, strict=True)
    eu, confidence, correct = (np.concatenate(column) for column in zip(*by_core, strict=True))
    return aucc(eu, confidence, correct)


def whole_scans(
    labelled_cores: Sequence[LabelledCore], readings: Sequence[Reading]
) -> list[dict[int, Answers]]:
    return [
        {0: _answers(core, reading.li), 1: _answers(core, reading.hi)}
        for core, reading in zip(labelled_cores, readings, strict=True)
    ]


def curve_of(
    labelled_cores: Sequence[LabelledCore], scans: Sequence[dict[int, Answers]], ranks: Sequence[Array]
) -> list[dict[str, float]]:
    """Return the figures at each of `COSTS`, when LI pixels are re-scanned by rising rank.

    A pixel whose rank is infinite is never re-scanned.
    """
    model = labelled_cores[0].analysis.model
    order = np.sort(np.concatenate([core_ranks.ravel() for core_ranks in ranks]))
    hi_cost = pixel_cost(model.hi, len(model.hi.bands), model.li)
    curve = []
    for cost in COSTS:
        count = int((cost - 1) / hi_cost * len(order))
        limit = order[min(count, len(order) - 1)]
        scores = []
        for core, answers, core_ranks in zip(labelled_cores, scans, ranks, strict=True):
            plan = (core_ranks < limit).astype(np.uint8)
            scores.append(score(core, stitched(answers, plan)))
        curve.append(pooled(scores).figures())
    return curve


def means_of(curve: Sequence[dict[str, float]]) -> dict[str, float]:
    return {
        name: float(integrate.trapezoid([point[name] for point in curve], COSTS) / np.ptp(COSTS))
        for name in ("f1", "ece", "pac")
    }


def _answers(core: LabelledCore, view: NetworkAnswer) -> Answers:
    shape = core.labels.shape
    scale = core.analysis.model.hi.scale
    fine = on_finer_grid(torch.tensor(view.probabilities), shape)
    classes = (winner(fine) + 1) * enlarge(core.analysis.tissue, scale)
    return Answers(classes, fine.max(axis=0), enlarge(np.asarray(view.certain), scale))


def _at_labels(core: LabelledCore, view: NetworkAnswer, answers: Answers) -> tuple[Array, Array, Array]:
    """Return EU, the confidence and whether the answer is right, at every seventh scored pixel."""
    scored = np.flatnonzero((core.labels > 0) & (answers.classes > 0))[::7]
    eu = enlarge(np.asarray(view.eu), core.analysis.model.hi.scale)
    return (
        eu.ravel()[scored],
        answers.confidence.ravel()[scored],
        (answers.classes == core.labels).ravel()[scored],
    )


def as_shipped(review: Review, li: NetworkAnswer, hi: NetworkAnswer) -> Reading:
    """Return the reading by the model's own distances, thresholds and blind rule, with nothing refitted."""
    analysis = review.case.analysis
    sorting = review.sorting
    model = analysis.model
    card = model.rescan_card(model.hi)
    return Reading(
        replace(li, eu=analysis.eu, certain=sorting.categories == Category.C),
        _with_eu(hi, model.rescan_segmenter(model.hi).eu_distance, card.tau_eu, card.tau_au),
        np.isin(sorting.categories, (Category.UAR, Category.UAI)),
        sorting.to_uar,
        sorting.uar_score,
    )


def table_two(
    experiment: Experiment, progress: Progress = silent
) -> tuple[dict[str, dict[str, float]], list[Reading]]:
    """Return the rows that one model gives, and its readings. Several models' readings make the ensemble."""
    model = experiment.model
    labelled_cores = experiment.labelled_cores
    views = [views_of(core) for core in labelled_cores]
    li = model.calibration.features[0]
    hi = model.calibration.features[-1]
    reduced = in_components(li, _COMPONENTS), in_components(hi, _COMPONENTS)
    variants: dict[str, tuple[Sequence[Fit], Fit]] = {
        "Mahalanobis": ((fit_mahalanobis,) * 2, fit_set),
        "first component, in the blind rule": ((fit_mahalanobis,) * 2, in_components(li, 1)),
        "100 nearest neighbours": ((fit_neighbours,) * 2, fit_neighbours),
        f"Mahalanobis after PCA to {_COMPONENTS}": (reduced, reduced[0]),
    }
    shipped = [as_shipped(review, *pair) for review, pair in zip(experiment.reviews, views, strict=True)]
    rows = {"the default": row_of(labelled_cores, shipped, experiment.resolved)}
    readings = {}
    for done, (name, fits) in enumerate(variants.items()):
        progress(done / len(variants), "Trying other distances")
        readings[name] = read_with(model, views, *fits)
        rows[name] = row_of(labelled_cores, readings[name], experiment.resolved)
    return rows, readings["Mahalanobis"]
