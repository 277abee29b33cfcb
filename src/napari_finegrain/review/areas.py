"""Areas in mm², of each class and of what is set aside."""

from typing import Any

import numpy as np

from ..alarm.verdict import MISSING
from ..core.arrays import Array, enlarge
from ..core.scratch import release
from ..core.windows import Window
from ..model.caveats import proven_classes
from ..uncertainty.thresholds import Category
from .reviewer import Review


def class_areas(review: Review) -> dict[str, dict[str, float | None] | None]:
    """The reviewed map is the fused one, or else the survey's, with the pathologist's classes and exclusions.

    Flagged tissue counts in none of the three, unless the pathologist has given it a class. A class that the
    model is not known to find has None in place of zero.
    """
    analysis, edits, flagged = review.case.analysis, review.case.edits, review.set_aside
    model, pixel = analysis.model, analysis.survey.grid.pixel_mm2
    left_out, any_flagged = edits.left_out(analysis.shape), flagged.any()

    def areas(classes: Array, edited: bool) -> dict[str, float | None]:
        scale, counts = len(classes) // analysis.shape[0], np.zeros(len(model.classes))
        for strip in Window.whole(analysis.shape).strips(2**23 // scale**2):
            values, where = classes[strip.slices(scale)], strip.slices()
            if any_flagged:
                values = values * ~enlarge(flagged[where], scale)
            if edited and edits.classes is not None:
                own = enlarge(edits.classes[where] * analysis.tissue[where], scale)
                values = np.where(own > 0, own, values)
            if edited:
                values = values * ~enlarge(left_out[where], scale)
            counts += [np.count_nonzero(values == value) for value in model.class_values]
            release(classes)
        proven = proven_classes(model, analysis.survey.start)
        return {
            entry.name: float(count * pixel / scale**2) if count or is_proven else None
            for entry, count, is_proven in zip(model.classes, counts, proven, strict=True)
        }

    survey = areas(analysis.classes, False)
    fused = areas(review.fused.classes, False) if review.fused else None
    best = review.fused.classes if review.fused else analysis.classes
    return {"survey": survey, "fused": fused, "reviewed": areas(best, True) if edits.any else fused or survey}


def other_areas(review: Review) -> dict[str, float]:
    analysis, edits = review.case.analysis, review.case.edits
    tissue = int(np.count_nonzero(analysis.tissue))
    missing = analysis.verdict.where == MISSING
    counts: dict[str, Any] = {
        "tissue": tissue,
        "unfamiliar": review.current.counts[Category.UE],
        "flagged": np.count_nonzero(analysis.flagged),
        "missing": np.count_nonzero(missing),
        "excluded": np.count_nonzero(edits.left_out(analysis.shape) & analysis.tissue),
        "masked": np.count_nonzero(analysis.survey.measured & ~missing) - tissue,
        "relabelled": 0 if edits.classes is None else np.count_nonzero(edits.classes * analysis.tissue),
    }
    return {name: float(count * analysis.survey.grid.pixel_mm2) for name, count in counts.items()}
