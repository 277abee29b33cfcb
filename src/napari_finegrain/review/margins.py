"""How far each class's share of one core may be from the truth."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..analysis.overturned import is_sure, surveyed_classes
from ..core.arrays import Array
from ..core.modes import Mode
from ..core.windows import Window
from ..uncertainty.share_intervals import LEAST_CORES, centre_offset, class_doubts
from .reviewer import Review

_STRIP_ROWS = 32
_MOST_PIXELS = 2**18  # a slide's doubt is taken from a sample

Areas = dict[str, float | None]


class ShareDoubt(NamedTuple):
    """Each field holds a share of the tissue that counts, for each class. Marked tissue adds nothing."""

    by_scan: dict[Mode | None, Array]  # each scan's part of the mean doubt; None is the survey
    centre_offset: Array
    suspected: Array  # the change, if the sure tissue that was not re-scanned is as wrong as that which was


def share_margins(review: Review, areas: dict[str, Areas | None]) -> dict[str, Any]:
    """Return half the width of each class's 90% interval, and the offset from its share to the centre.

    Both are in percentage points of the reviewed areas. If there is no interval, `why_none` says why.
    """
    analysis = review.case.analysis
    case = review.case
    reviewed = areas["reviewed"] or {}
    model = analysis.model
    why_none = ""
    if analysis.verdict.unfamiliar:
        why_none = "the alarm was raised"
    elif not any(reviewed.values()):
        why_none = "no tissue has a class"
    elif model.card.added_classes or case.marks.added_classes:
        why_none = "a class was added after the model was calibrated"
    elif any(card.reach is None for card in model.card.modes):
        why_none = f"the model was not calibrated on {LEAST_CORES} held-out cores that are mostly annotated"
    if why_none:
        return {"points": None, "why_none": why_none}
    doubt = share_doubt(review, areas)
    survey_interval_scale = model.card.modes[analysis.survey.start].reach
    interval_scales = np.array(
        [model.reach(mode) if mode else survey_interval_scale for mode in doubt.by_scan]
    )
    # Errors cancel less in a smaller piece of tissue than those that the intervals were fitted on.
    size_penalty = max(1, model.card.held_out_tissue / np.count_nonzero(analysis.tissue))
    scan_doubts = np.array(list(doubt.by_scan.values()))
    variances = size_penalty * (interval_scales**2 * scan_doubts).sum(axis=0)
    margins = np.sqrt(variances) + np.abs(doubt.suspected) / 2
    centre_offsets = doubt.centre_offset + doubt.suspected / 2
    return {
        "points": dict(zip(reviewed, (100 * margins).tolist(), strict=True)),
        "centre_offset": dict(zip(reviewed, (100 * centre_offsets).tolist(), strict=True)),
        "why_none": "",
    }


def share_doubt(review: Review, areas: dict[str, Areas | None]) -> ShareDoubt:
    analysis = review.case.analysis
    marks = review.case.marks
    rescans = review.current.rescans
    step = math.ceil(math.sqrt(analysis.tissue.size / _MOST_PIXELS))
    hi_scale = analysis.model.hi.scale
    sampled = np.s_[::step, ::step]
    middles = slice(hi_scale // 2, None, step * hi_scale)  # of the sampled pixels, on the HI grid
    tissue = analysis.tissue[sampled]
    counted = tissue
    if marks.excluded:
        counted = counted & (marks.excluded[middles, middles] == 0)
    unmarked = counted
    if marks.classes:
        unmarked = unmarked & (marks.classes[middles, middles] == 0)
    total = max(1, int(np.count_nonzero(counted)))
    scans = rescans.modes[sampled] if rescans else np.uint8(0)
    strips = []
    for strip in Window.whole(analysis.shape).tiles(_STRIP_ROWS * step, analysis.shape[1]):
        strips.append(review.current.probabilities(strip, step))
        analysis.release()
    probabilities = np.concatenate(strips, axis=1)

    modes: dict[int, Mode | None] = {0: None}
    if rescans:
        modes.update(rescans.scans)
    by_scan: dict[Mode | None, Array] = {}
    for key, mode in modes.items():
        doubts = class_doubts(probabilities[:, unmarked & (scans == key)])
        by_scan[mode] = by_scan.get(mode, 0) + doubts / total

    model_areas = areas["fused" if rescans else "survey"] or {}
    mapped = np.array([area or 0 for area in model_areas.values()])
    mapped_shares = mapped / max(mapped.sum(), 1e-12)
    expected_shares = probabilities[:, tissue].mean(axis=1, dtype=float)
    centre_offsets = centre_offset(mapped_shares, expected_shares) * np.count_nonzero(unmarked) / total

    is_unchecked = unmarked & (scans == 0) & is_sure(analysis, *sampled)
    unchecked_classes = surveyed_classes(analysis, *sampled)[is_unchecked]
    unchecked_shares = np.bincount(unchecked_classes, minlength=len(mapped)) / total
    moved = unchecked_shares[:, None] * review.current.surprises  # (from class, to class)
    suspected = moved.sum(axis=0) - moved.sum(axis=1)
    return ShareDoubt(by_scan, centre_offsets, suspected)
