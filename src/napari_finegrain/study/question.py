"""Scanning for the question: the shared budget goes to the patients who are undecided, or least sure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..planning.sharing import GainCurve
from ..report.measures import Estimate, Measure, Summary, estimate, measures_of
from ..review.areas import class_areas
from ..review.margins import share_margins
from ..review.reviewer import Review, gain_curve_in

SPOT_CHECKS = 3  # in each core
_SHARPNESS = 4  # a patient twice their interval's reach from the cut-off counts a seventeenth


class CoreStatus(NamedTuple):
    """What a core would do with more, and what is known of its classes now."""

    demand: GainCurve
    patient: str
    summary: Summary  # as much of one as `estimate` reads


def status_of(review: Review) -> CoreStatus:
    areas = class_areas(review)
    summary = {"areas_mm2": areas, "share_margins": share_margins(review, areas)}
    return CoreStatus(gain_curve_in(review), review.case.patient, summary)


def asked_measures(classes: Sequence[str], typed: Sequence[str]) -> list[Measure]:
    """Those with a cut-off; else the user's own; else every class."""
    measures = measures_of(classes, typed)
    own = [measure for measure in measures if measure.name not in classes]
    return [measure for measure in measures if measure.cut_off is not None] or own or measures


def demands_for(
    question: Sequence[Measure], standings: Sequence[CoreStatus | None]
) -> list[GainCurve | None]:
    """With no question, every pixel counts alike."""
    if not question:
        return [own and own.demand for own in standings]
    owners = [own.patient or k if own else k for k, own in enumerate(standings)]
    summaries = defaultdict[str | int, list[Summary]](list)
    for owner, own in zip(owners, standings, strict=True):
        summaries[owner] += [own.summary] if own else []
    weights = {owner: _weight(question, own) for owner, own in summaries.items()}
    return [own and own.demand.weighted(weights[owner]) for owner, own in zip(owners, standings, strict=True)]


def _weight(question: Sequence[Measure], summaries: Sequence[Summary]) -> float:
    """Of one of a patient's pixels, which counts for more where they have little tissue."""
    area = sum(own or 0 for summary in summaries for own in summary["areas_mm2"]["reviewed"].values())
    return max(_need(measure, estimate(measure, summaries)) for measure in question) / area if area else 0


def _need(measure: Measure, found: Estimate) -> float:
    """From 0 to 1. With no interval, nothing is settled."""
    if found.value is None or found.low is None or found.high is None:
        return 1
    if measure.cut_off is None:
        return (found.high - found.low) / (max(found.high, 1e-9) if measure.per else 100)
    reach = found.value - found.low if measure.cut_off < found.value else found.high - found.value
    return 1 / (1 + (abs(found.value - measure.cut_off) / max(reach, 1e-9)) ** _SHARPNESS)
