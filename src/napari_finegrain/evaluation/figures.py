"""From each model's outcomes to the figures that are reported: means, spreads and intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.metrics import class_f1
from .policies import ScanResult
from .scoring import METRICS, Score, pooled

_RESAMPLES = 200


def patient_resamples(patients: Sequence[str]) -> list[Array]:
    """Return resamples of the patients, drawn with replacement, as the positions of their cores."""
    names = np.array(patients)
    rng = np.random.default_rng(0)
    cores = [np.flatnonzero(names == name) for name in dict.fromkeys(patients)]
    return [
        np.concatenate([cores[patient] for patient in rng.integers(len(cores), size=len(cores))])
        for _ in range(_RESAMPLES)
    ]


def mean_and_spread(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return each figure's mean over the models, and its standard deviation if there are several."""
    means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    if len(rows) == 1:
        return means
    return means | {f"{name}_sd": float(np.std([row[name] for row in rows], ddof=1)) for name in rows[0]}


def figures_of(
    outcomes: Sequence[ScanResult], resamples: Sequence[Array], classes: Sequence[str]
) -> dict[str, Any]:
    """Return the figures of one way of scanning, given each model's outcome."""

    def over_models(scores: Sequence[Sequence[Score]]) -> dict[str, float]:
        return mean_and_spread([pooled(model_scores).figures() for model_scores in scores])

    drawn = []
    for cores in resamples:
        drawn.append(over_models([[outcome.scores[core] for core in cores] for outcome in outcomes]))
    intervals = {}
    for name in METRICS:
        values = [figures[name] for figures in drawn]
        intervals[f"{name}_interval"] = np.nanquantile(values, [0.025, 0.975]).tolist()
    total = pooled(score for outcome in outcomes for score in outcome.scores)
    pixels, confidence, right = total.reliability
    return {
        "cost": float(np.mean([outcome.cost for outcome in outcomes])),
        **over_models([outcome.scores for outcome in outcomes]),
        **intervals,
        "class_f1": dict(zip(classes, (100 * class_f1(total.confusion)).tolist(), strict=True)),
        "reliability": {
            "confidence": (confidence[pixels > 0] / pixels[pixels > 0]).tolist(),
            "accuracy": (right[pixels > 0] / pixels[pixels > 0]).tolist(),
        },
        "full_context": over_models([outcome.full_context for outcome in outcomes]),
    }


def mean_over_costs(
    survey: Mapping[str, Any], curve: Sequence[Mapping[str, Any]], most: float
) -> dict[str, float]:
    """Return each figure's mean along a curve, from the survey's cost of 1 up to `most`.

    Each point of the curve has its `allowed` cost.
    """
    costs = [1, *(point["allowed"] for point in curve)]
    steps = np.linspace(1, most, 200)
    means = {}
    for name in METRICS:
        values = [point[name] for point in (survey, *curve)]
        means[name] = float(np.interp(steps, costs, values).mean())
    return means


def forecast_error(outcome: ScanResult, survey: ScanResult) -> float:
    """Return how far a core's forecast gain is from its real one on average, in points of accuracy."""
    real_gains = [
        after.figures()["accuracy"] - before.figures()["accuracy"]
        for after, before in zip(outcome.scores, survey.scores, strict=True)
    ]
    return float(np.mean(np.abs(100 * np.array(outcome.forecasts) - real_gains)))
