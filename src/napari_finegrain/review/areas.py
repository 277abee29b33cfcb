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
from ..core.sparse_map import SparseMap
from ..core.windows import Window
from ..model.caveats import proven_classes
from ..uncertainty.thresholds import Category
from .marking import reviewed_source
from .marks import Marks
from .reviewer import Review


def class_areas(review: Review) -> dict[str, dict[str, float | None] | None]:
    """Return each class's area in the survey's map, the fused map and the reviewed map.

    The reviewed map is the fused one, or else the survey's, with the pathologist's classes and exclusions.
    Flagged tissue counts in none of the three, unless the pathologist has given it a class. A class that the
    model is not known to find has None in place of zero.
    """
    case = review.case
    analysis = review.case.analysis
    flagged = review.set_aside
    model = analysis.model
    hi_scale = analysis.model.hi.scale
    any_flagged = flagged.any()

    def counted(source: Source, map_scale: int, windows: Iterable[Window], skip_flagged: bool) -> Array:
        counts = np.zeros(len(case.classes))
        for window in windows:
            values = source(*window.slices(map_scale))
            if skip_flagged and any_flagged:
                values = values * ~enlarge(flagged[window.slices()], map_scale)
            counts += [np.count_nonzero(values == tissue_class.value) for tissue_class in case.classes]
            release(review.fused.classes if review.fused else None)
        return counts / map_scale**2

    def whole(classes: Array) -> Array:
        map_scale = len(classes) // analysis.shape[0]
        strips = Window.whole(analysis.shape).strips(2**23 // map_scale**2)
        return counted(sources.of(classes), map_scale, strips, skip_flagged=True)

    def areas(counts: Array, classes: Sequence[TissueClass]) -> dict[str, float | None]:
        proven = list(proven_classes(model, analysis.survey.start))
        proven += [True] * len(case.marks.added_classes)
        pixel_mm2 = analysis.survey.grid.pixel_mm2
        return {
            tissue_class.name: float(count * pixel_mm2) if count or is_proven else None
            for tissue_class, count, is_proven in zip(classes, counts.round(6), proven, strict=False)
        }

    survey = whole(analysis.classes)
    best = survey
    if fused := review.fused:
        # Counting a slide's takes seconds, and marks do not change it.
        kind = "without flagged" if any_flagged else "all"
        if kind not in fused.areas:
            fused.areas[kind] = whole(fused.classes)[: len(model.classes)].tolist()
        best = np.pad(fused.areas[kind], (0, len(case.marks.added_classes)))
    # Only the marked tiles are counted again.
    keys = {key for mark_map in _mark_maps(case.marks) for key in mark_map.tiles}
    tiles = [case.no_marks.window_of(key) for key in keys]
    answer = model_source(review)
    with_marks = counted(reviewed_source(case, answer, flagged), hi_scale, tiles, skip_flagged=False)
    without_marks = counted(answer, hi_scale, tiles, skip_flagged=True)
    reviewed = best + (with_marks - without_marks)
    if case.marks.core_excluded:
        reviewed = np.zeros_like(reviewed)
    return {
        "survey": areas(survey, model.classes),
        "fused": areas(best, model.classes) if review.fused else None,
        "reviewed": areas(reviewed, case.classes),
    }


def _mark_maps(marks: Marks) -> list[SparseMap]:
    """Return the maps of classes and of exclusions, leaving out either if it is empty."""
    return [mark_map for mark_map in (marks.classes, marks.excluded) if mark_map]


def model_source(review: Review) -> Source:
    """Return the fused map, or else the survey's, on the HI grid."""
    analysis = review.case.analysis
    if review.fused:
        return sources.of(review.fused.classes)
    return sources.coarse(sources.of(analysis.classes), analysis.shape, analysis.model.hi.scale)


def other_areas(review: Review) -> dict[str, float]:
    analysis = review.case.analysis
    marks = review.case.marks
    tissue = int(np.count_nonzero(analysis.tissue))
    missing = analysis.verdict.where == MISSING
    excluded: float = 0
    if marks.core_excluded:
        excluded = tissue
    elif marks.excluded:
        excluded = marks.excluded.area(analysis.tissue)
    counts: dict[str, Any] = {
        "tissue": tissue,
        "unfamiliar": review.current.counts[Category.UE],
        "flagged": np.count_nonzero(analysis.flagged),
        "missing": np.count_nonzero(missing),
        "excluded": excluded,
        "masked": np.count_nonzero(analysis.survey.measured & ~missing) - tissue,
        "relabelled": marks.classes.area(analysis.tissue) if marks.classes else 0,
    }
    return {name: float(count * analysis.survey.grid.pixel_mm2) for name, count in counts.items()}


def unjudged_shares(review: Review) -> dict[str, float]:
    """Return the shares of the tissue that need a pathologist and have no mark yet, by category."""
    marks = review.case.marks
    total = max(1, sum(review.current.counts.values()))
    shares = {}
    for category in (Category.UAI, Category.UE):
        judged = sum(
            mark_map.area(review.current.categories == category.value) for mark_map in _mark_maps(marks)
        )
        unjudged = max(0, review.current.counts[category] - judged)
        shares[category.name] = 0 if marks.core_excluded else unjudged / total
    return shares
