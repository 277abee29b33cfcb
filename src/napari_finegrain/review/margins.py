"""How far each class's share of one core may be from the truth."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..analysis.overturned import is_sure, surveyed_classes
from ..core.arrays import Array
from ..core.modes import Mode
from ..core.windows import Window
from ..uncertainty.share_intervals import LEAST_CORES, class_doubts, lean
from .reviewer import Review

_STRIP_ROWS = 32
_MOST_PIXELS = 2**18  # a slide's doubt is taken from a sample

Areas = dict[str, float | None]


class ShareDoubt(NamedTuple):
    """For each class, as shares of the tissue that counts. What a pathologist has marked adds nothing."""

    by_scan: dict[Mode | None, Array]  # each scan's part of the mean doubt; None is the survey
    lean: Array
    suspected: Array  # the change, if the sure tissue that was not re-scanned is as wrong as that which was


def share_margins(review: Review, areas: dict[str, Areas | None]) -> dict[str, Any]:
    """In points of the reviewed areas: half of each 90% interval, and from the share to its centre."""
    analysis = review.case.analysis
    case = review.case
    reviewed = areas["reviewed"] or {}
    model = analysis.model
    why = ""
    if analysis.verdict.unfamiliar:
        why = "the alarm was raised"
    elif not any(reviewed.values()):
        why = "no tissue has a class"
    elif model.card.added_classes or case.marks.added_classes:
        why = "a class was added after the model was calibrated"
    elif any(card.reach is None for card in model.card.modes):
        why = f"the model was not calibrated on {LEAST_CORES} held-out cores that are mostly annotated"
    if why:
        return {"points": None, "why_none": why}
    doubt = share_doubt(review, areas)
    surveyed = model.card.modes[analysis.survey.start].reach
    reaches = np.array([model.reach(mode) if mode else surveyed for mode in doubt.by_scan])
    # Errors cancel less in a smaller piece of tissue than those that the reach was fitted on.
    smallness = max(1, model.card.held_out_tissue / np.count_nonzero(analysis.tissue))
    variances = smallness * (reaches**2 * [*doubt.by_scan.values()]).sum(axis=0)
    margins = np.sqrt(variances) + np.abs(doubt.suspected) / 2
    return {
        "points": dict(zip(reviewed, (100 * margins).tolist(), strict=True)),
        "centre_offset": dict(
            zip(reviewed, (100 * (doubt.lean + doubt.suspected / 2)).tolist(), strict=True)
        ),
        "why_none": "",
    }


def share_doubt(review: Review, areas: dict[str, Areas | None]) -> ShareDoubt:
    analysis = review.case.analysis
    marks = review.case.marks
    answers = review.current.rescans
    step = math.ceil(math.sqrt(analysis.tissue.size / _MOST_PIXELS))
    fine = analysis.model.hi.scale
    few = np.s_[::step, ::step]
    middles = (slice(fine // 2, None, step * fine),) * 2
    tissue = analysis.tissue[few]
    counted = tissue & (marks.excluded[middles] == 0 if marks.excluded else True)
    unmarked = counted & (marks.classes[middles] == 0 if marks.classes else True)
    total = max(1, int(np.count_nonzero(counted)))
    scans = answers.modes[few] if answers else np.uint8(0)
    strips = []
    for strip in Window.whole(analysis.shape).tiles(_STRIP_ROWS * step, analysis.shape[1]):
        strips.append(review.current.probabilities(strip, step))
        analysis.release()
    probabilities = np.concatenate(strips, axis=1)

    by_scan: dict[Mode | None, Array] = {}
    for key, mode in {0: None, **(answers.scans if answers else {})}.items():
        by_scan[mode] = (
            by_scan.get(mode, 0) + class_doubts(probabilities[:, unmarked & (scans == key)]) / total
        )

    mapped = np.array([area or 0 for area in (areas["fused" if answers else "survey"] or {}).values()])
    own_lean = lean(mapped / max(mapped.sum(), 1e-12), probabilities[:, tissue].mean(axis=1, dtype=float))

    unchecked = surveyed_classes(analysis, *few)[unmarked & (scans == 0) & is_sure(analysis, *few)]
    moved = np.bincount(unchecked, minlength=len(mapped))[:, None] / total * review.current.surprises
    return ShareDoubt(
        by_scan, own_lean * np.count_nonzero(unmarked) / total, moved.sum(axis=0) - moved.sum(axis=1)
    )
