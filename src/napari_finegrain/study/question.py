"""Scanning for the question: the shared budget goes to the patients who are undecided, or least sure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..planning.sharing import GainCurve
from ..report.measures import Estimate, Measure, estimate, measures_of
from ..report.summary import Summary

SPOT_CHECKS = 3  # in each core
_SHARPNESS = 4  # A patient who is twice their interval's half-width from the cut-off counts a seventeenth.


class CoreStatus(NamedTuple):
    """What a core would do with more, and what is known of its classes now."""

    curve: GainCurve
    patient: str
    summary: Summary | None  # It is worked out only for a question.


def asked_measures(classes: Sequence[str], typed: Sequence[str]) -> list[Measure]:
    """Return the measures with a cut-off; failing that the user's own; and failing that every class."""
    measures = measures_of(classes, typed)
    with_cut_off = [measure for measure in measures if measure.cut_off is not None]
    defined = [measure for measure in measures if measure.name not in classes]
    return with_cut_off or defined or measures


def weighted_curves(
    question: Sequence[Measure], statuses: Sequence[CoreStatus | None]
) -> list[GainCurve | None]:
    """Weight each core's gains by how unsettled its patient is. With no question, all count alike."""
    if not question:
        return [status.curve if status else None for status in statuses]
    # A core with no patient stands for one, and is known by its position.
    patients = [
        status.patient if status and status.patient else position for position, status in enumerate(statuses)
    ]
    summaries = defaultdict[str | int, list[Summary]](list)
    for patient, status in zip(patients, statuses, strict=True):
        if status and status.summary:
            summaries[patient].append(status.summary)
    weights = {patient: _weight(question, cores) for patient, cores in summaries.items()}
    return [
        status.curve.weighted(weights[patient]) if status else None
        for patient, status in zip(patients, statuses, strict=True)
    ]


def _weight(question: Sequence[Measure], summaries: Sequence[Summary]) -> float:
    """Return the weight of one of a patient's pixels, which is greater if they have little tissue."""
    area = sum(summary.classified_mm2 for summary in summaries)
    if not area:
        return 0
    return max(_need(measure, estimate(measure, summaries)) for measure in question) / area


def _need(measure: Measure, result: Estimate) -> float:
    """Return how unsettled a result is, from 0 to 1. With no interval, nothing is settled."""
    value, low, high = result
    if value is None or low is None or high is None:
        return 1
    if measure.cut_off is None:
        full_range = max(high, 1e-9) if measure.per else 100
        return (high - low) / full_range
    half_width = value - low if measure.cut_off < value else high - value
    distance = abs(value - measure.cut_off) / max(half_width, 1e-9)
    return 1 / (1 + distance**_SHARPNESS)
