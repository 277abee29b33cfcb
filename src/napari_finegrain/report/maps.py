"""A review's maps with their legends, the same in the dock, the report and the outlines for QuPath."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..alarm.verdict import ALARM_LEGEND
from ..core import sources
from ..core.arrays import Array, winner
from ..core.classes import TissueClass
from ..core.modes import Mode, richness
from ..core.sparse_map import SparseMap
from ..core.windows import Window
from ..review.marks import ALWAYS, NEVER, Marks
from ..uncertainty.thresholds import Category
from .textures import Key, LabelMap, Legend, Texture

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..review.reviewer import Review

_DOUBT_TEXTURES: dict[Category, Texture] = {
    Category.C: "none",
    Category.UAR: "stripes",
    Category.UAI: "dots",
    Category.UE: "grid",
}
DOUBT = {
    category.value: Key(category.meaning, category.colour, texture)
    for category, texture in _DOUBT_TEXTURES.items()
}
ALARM = {value: Key(name, colour, "stripes") for value, (name, colour) in ALARM_LEGEND.items()}
PAINTING = {ALWAYS: Key("Always re-scan", "#EE3377"), NEVER: Key("Never re-scan", "#000000")}


def legend_of(classes: Sequence[TissueClass]) -> Legend:
    return {entry.value: Key(entry.name, entry.colour) for entry in classes}


def class_legend(analysis: Analysis) -> Legend:
    return legend_of(analysis.model.classes)


def exclusion_legend(marks: Marks) -> Legend:
    return {value: Key(f"Excluded: {reason}", "#333333") for value, reason in enumerate(marks.reasons, 1)}


def plan_legend_of(review: Review, offered: Mapping[int, Mode] | None = None) -> Legend:
    """Return the legend of the plan's scans. `offered` adds the modes that a preview may show."""
    from ..planning.plan_legend import mode_colours, scan_label

    analysis = review.case.analysis
    modes = {**(offered or {}), **review.plan.scans}
    colours = mode_colours(analysis, modes) | mode_colours(analysis, review.plan.scans)
    return {
        key: Key(scan_label(analysis, mode), colours[key], "frame")
        for key, mode in sorted(modes.items(), key=lambda pair: richness(pair[1]))
    }


def survey_map(analysis: Analysis) -> LabelMap:
    return LabelMap(sources.of(analysis.classes), class_legend(analysis))


def model_map(review: Review) -> LabelMap:
    """Return the fused map, or else the survey's."""
    analysis = review.case.analysis
    if review.fused is None:
        return survey_map(analysis)
    return LabelMap(sources.of(review.fused.classes), class_legend(analysis), analysis.model.hi.scale)


def final_map(review: Review, from_model: LabelMap | None = None) -> LabelMap:
    """Return what the areas count: with the pathologist's classes, and less what is excluded or flagged."""
    from ..review.marking import reviewed_source

    from_model = from_model or model_map(review)
    case = review.case
    if not (case.marks.any or review.set_aside.any()):
        return from_model
    scale = case.analysis.model.hi.scale
    source = reviewed_source(case, from_model.on(case.analysis.shape, scale), review.set_aside)
    return LabelMap(source, legend_of(case.classes), scale)


def marks_map(marks: SparseMap, legend: Legend) -> LabelMap:
    return LabelMap(marks.source, legend, marks.scale)


def doubt_map(review: Review) -> LabelMap:
    return LabelMap(sources.of(review.current.categories), DOUBT)


def plan_map(review: Review) -> LabelMap:
    return LabelMap(sources.of(review.plan.modes), plan_legend_of(review))


def smooth_survey_map(analysis: Analysis, fused: LabelMap, rescanned: Array) -> LabelMap:
    """Return the survey's answer drawn as fusion draws it, so the two differ only where a re-scan spoke."""
    from ..analysis.maps import to_float32

    shape = analysis.shape
    scale = fused.scale
    survey_scale = analysis.survey.scale
    where = sources.coarse(sources.of(rescanned & analysis.tissue), shape, scale)
    blocks = survey_map(analysis).on(shape, scale)

    def smooth(rows: slice, cols: slice) -> Array:
        down = sources.centres(rows, shape[0], scale)
        across = sources.centres(cols, shape[1], scale)
        window = Window(int(down[0]), int(across[0]), int(down[-1]), int(across[-1])).grown(3, shape)
        chances = to_float32(analysis.probabilities[:, *window.slices(survey_scale)])
        chances = analysis.model.rescan_networks.for_interpolation(chances)
        fine = sources.interpolated(
            chances, (down - window.top) * survey_scale, (across - window.left) * survey_scale
        )
        return np.asarray(analysis.model.class_values[winner(fine)])

    def source(rows: slice, cols: slice) -> Array:
        inside = where(rows, cols)
        if not inside.any():
            return fused.source(rows, cols)
        survey = blocks if (rows.step or 1) >= scale else smooth
        return np.where(inside, survey(rows, cols), fused.source(rows, cols))

    return LabelMap(source, fused.legend, scale)


def where_they_differ(shown: LabelMap, other: LabelMap, shape: tuple[int, int]) -> LabelMap:
    """Return the first map's classes, only where the second has another."""
    scale = max(shown.scale, other.scale)
    first = shown.on(shape, scale)
    second = other.on(shape, scale)

    def source(rows: slice, cols: slice) -> Array:
        shown_classes = first(rows, cols)
        other_classes = second(rows, cols)
        return np.asarray(shown_classes * ((shown_classes != other_classes) & (other_classes > 0)))

    return LabelMap(source, shown.legend, scale)
