"""How far each class's share of one core may be from the truth."""

import math
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..uncertainty.share_intervals import LEAST_CORES, LEAST_DOUBT, breadth
from .reviewer import Review

_MOST_PIXELS = 2**20  # a slide's doubt is taken from a sample


def share_margins(review: Review, areas: dict[str, float | None]) -> dict[str, Any]:
    """Half of each class's 90% interval, in points of the reviewed `areas`; or why there is none."""
    analysis, case = review.case.analysis, review.case
    model, total = analysis.model, sum(area or 0 for area in areas.values())
    why = ""
    if analysis.verdict.unfamiliar:
        why = "the alarm was raised"
    elif not total:
        why = "no tissue has a class"
    elif model.card.added_classes or case.edits.added_classes:
        why = "a class was added after the model was calibrated"
    elif any(card.share_reach is None for card in model.card.modes):
        why = f"the model was not calibrated on {LEAST_CORES} held-out cores that are mostly annotated"
    if why:
        return {"points": None, "why_none": why}
    shares = np.array([area or 0 for area in areas.values()]) / total
    reach = np.array([card.share_reach for card in model.card.modes])
    points = 100 * breadth(shares) * (_doubt_by_mode(review) @ reach)
    return {"points": dict(zip(areas, points.tolist(), strict=True)), "why_none": ""}


def _doubt_by_mode(review: Review) -> Array:
    """Each mode's part of the counted tissue's mean AU. What a pathologist has marked has none."""
    analysis, edits, answers = review.case.analysis, review.case.edits, review.current.rescans
    model, step = analysis.model, math.ceil(math.sqrt(analysis.tissue.size / _MOST_PIXELS))
    few, fine = np.s_[::step, ::step], model.hi.scale
    middles = (slice(fine // 2, None, step * fine),) * 2
    counted = analysis.tissue[few] & (edits.excluded[middles] == 0 if edits.excluded else True)
    is_open = counted & (edits.classes[middles] == 0 if edits.classes else True)
    au, scans = np.nan_to_num(review.current.au[few]), answers.modes[few] if answers else np.uint8(0)
    doubts = np.zeros(len(model.modes))
    doubts[analysis.survey.start] = np.sum(au[is_open & (scans == 0)] + LEAST_DOUBT)
    for key, mode in answers.scans.items() if answers else ():
        assert answers is not None
        own = answers.unstretched(au[is_open & (scans == key)], model.rescan_card(mode))
        doubts[model.nearest_mode(mode)] += np.sum(own + LEAST_DOUBT)
    return doubts / max(1, int(np.count_nonzero(counted)))
