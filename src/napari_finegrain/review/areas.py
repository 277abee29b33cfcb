"""Areas in mm², of each class and of what is set aside."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..alarm.verdict import MISSING
from ..core import sources
from ..core.arrays import Array, enlarge
from ..core.classes import TissueClass
from ..core.scratch import release
from ..core.sources import Source
from ..core.windows import Window
from ..model.caveats import proven_classes
from ..uncertainty.thresholds import Category
from .marking import reviewed_source
from .reviewer import Review


def class_areas(review: Review) -> dict[str, dict[str, float | None] | None]:
    """The reviewed map is the fused one, or else the survey's, with the pathologist's classes and exclusions.

    Flagged tissue counts in none of the three, unless the pathologist has given it a class. A class that the
    model is not known to find has None in place of zero.
    """
    case = review.case
    analysis = review.case.analysis
    flagged = review.set_aside
    model = analysis.model
    scale = analysis.model.hi.scale
    any_flagged = flagged.any()

    def counted(source: Source, own_scale: int, windows: Iterable[Window], unflagged: bool) -> Array:
        counts = np.zeros(len(case.classes))
        for window in windows:
            values = source(*window.slices(own_scale))
            if unflagged and any_flagged:
                values = values * ~enlarge(flagged[window.slices()], own_scale)
            counts += [np.count_nonzero(values == entry.value) for entry in case.classes]
            release(review.fused.classes if review.fused else None)
        return counts / own_scale**2

    def whole(classes: Array) -> Array:
        own_scale = len(classes) // analysis.shape[0]
        return counted(
            sources.of(classes), own_scale, Window.whole(analysis.shape).strips(2**23 // own_scale**2), True
        )

    def areas(counts: Array, classes: Sequence[TissueClass]) -> dict[str, float | None]:
        proven = [*proven_classes(model, analysis.survey.start), *[True] * len(case.marks.added_classes)]
        return {
            entry.name: float(count * analysis.survey.grid.pixel_mm2) if count or is_proven else None
            for entry, count, is_proven in zip(classes, counts.round(6), proven, strict=False)
        }

    survey = whole(analysis.classes)
    best = whole(review.fused.classes) if review.fused else survey
    # Only the marked tiles are counted again.
    keys = {
        key
        for marked_pixels in (case.marks.classes, case.marks.excluded)
        if marked_pixels
        for key in marked_pixels.tiles
    }
    tiles = [case.no_marks.window_of(key) for key in keys]
    answer = model_source(review)
    change = counted(reviewed_source(case, answer, flagged), scale, tiles, False) - counted(
        answer, scale, tiles, True
    )
    return {
        "survey": areas(survey, model.classes),
        "fused": areas(best, model.classes) if review.fused else None,
        "reviewed": areas((best + change) * (not case.marks.core_excluded), case.classes),
    }


def model_source(review: Review) -> Source:
    """On the HI grid: the fused map, or else the survey's."""
    analysis = review.case.analysis
    if review.fused:
        return sources.of(review.fused.classes)
    return sources.coarse(sources.of(analysis.classes), analysis.shape, analysis.model.hi.scale)


def other_areas(review: Review) -> dict[str, float]:
    analysis = review.case.analysis
    marks = review.case.marks
    tissue = int(np.count_nonzero(analysis.tissue))
    missing = analysis.verdict.where == MISSING
    counts: dict[str, Any] = {
        "tissue": tissue,
        "unfamiliar": review.current.counts[Category.UE],
        "flagged": np.count_nonzero(analysis.flagged),
        "missing": np.count_nonzero(missing),
        "excluded": tissue
        if marks.core_excluded
        else marks.excluded.area(analysis.tissue)
        if marks.excluded
        else 0,
        "masked": np.count_nonzero(analysis.survey.measured & ~missing) - tissue,
        "relabelled": marks.classes.area(analysis.tissue) if marks.classes else 0,
    }
    return {name: float(count * analysis.survey.grid.pixel_mm2) for name, count in counts.items()}


def unjudged_shares(review: Review) -> dict[str, float]:
    """Of the tissue: what needs a pathologist, and has no mark yet."""
    marks = review.case.marks
    total = max(1, sum(review.current.counts.values()))
    shares = {}
    for category in (Category.UAI, Category.UE):
        marked_pixels = [own for own in (marks.classes, marks.excluded) if own]
        judged = sum(own.area(review.current.categories == category.value) for own in marked_pixels)
        shares[category.name] = (
            0 if marks.core_excluded else max(0, review.current.counts[category] - judged) / total
        )
    return shares
