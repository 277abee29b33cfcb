"""What each view draws over the tissue, with its title."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..core import sources
from ..core.arrays import Array
from ..report import maps
from ..report.sentences import diagnosis_source
from ..report.textures import Key, LabelMap, line_scale, textured
from ..session.preview import LiveMaps
from ..session.state import DockState
from ..uncertainty.thresholds import Category

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..session.snapshot import ReviewSnapshot

# These are a fill's alpha, in hexadecimal.
_LIGHT = "40"
_STRONG = "D0"


@dataclass(frozen=True, eq=False)
class Drawing:
    title: str
    map: LabelMap | None = None
    right_title: str = ""
    fill: str = _LIGHT


def drawing_of(view: str, state: DockState, live: LiveMaps, swipe: float) -> Drawing:
    snapshot = state.snapshot
    assert snapshot is not None
    review = snapshot.review
    analysis = snapshot.ranges.analysis
    if state.case and state.case.analysis is analysis:
        review = replace(review, case=review.case.with_marks(state.case.marks))
    if view == "Before and after teaching" and state.trial:
        swiped = _swiped(state.trial.before, state.trial.after, analysis, swipe)
        return Drawing("Left of the line: before teaching", swiped, "Right: after")
    rescans = "re-scans" if review.case.delivered.patches else "simulated re-scans"
    if view == "Diagnosis":
        fused_from = rescans if live.fused else None
        source = diagnosis_source(snapshot.summary.model_copy(update={"fused_from": fused_from}))
        return Drawing(f"Diagnosis {source}", maps.final_map(review, live.diagnosis))
    if view == "Doubt":
        return Drawing(f"Doubt after {rescans}" if live.current_doubt else "Doubt in the survey", live.doubt)
    if view == "Doubt in the survey":
        return Drawing(view, live.survey_doubt)
    if view == "Plan":
        return Drawing("Re-scan plan", live.plan)
    if view == "Compare":
        swiped = _swiped(_smooth_survey(snapshot, live), live.diagnosis, analysis, swipe)
        return Drawing("Left of the line: survey alone", swiped, f"Right: fused with {rescans}")
    if view == "Differences":
        changed = maps.where_they_differ(live.diagnosis, _smooth_survey(snapshot, live), analysis.shape)
        return Drawing(f"Where the {rescans} changed the class, and to which", changed, fill=_STRONG)
    if view in ("Annotation", "Errors"):
        return _annotation(view, snapshot, live)
    if view == "Doubt (AU)":
        key = maps.DOUBT[Category.UE]._replace(name="Unfamiliar tissue, of which AU says nothing")
        unfamiliar = LabelMap(
            lambda rows, cols: live.survey_doubt.source(rows, cols) == Category.UE, {1: key}
        )
        return Drawing(view, unfamiliar)
    if view == "What the re-scans brought" and snapshot.outcomes is not None:
        from ..review.rescan_status import RescanOutcome

        legend = {outcome.value: Key(outcome.meaning, outcome.colour) for outcome in RescanOutcome}
        return Drawing(f"What the {rescans} brought", LabelMap(sources.of(snapshot.outcomes), legend))
    return Drawing(view)


def as_lines(label_map: LabelMap, analysis: Analysis, *, fill: str, divider: float | None) -> LabelMap:
    """Return a map as one layer of outlines and textures.

    With `fill`, an alpha, its areas are also filled: that is for when no other layer fills them. With
    `divider`, a swipe's line is drawn at that share of the width.
    """
    scale = line_scale(analysis.shape, analysis.model.hi.scale)
    count = len(label_map.legend)
    fine_source = label_map.on(analysis.shape, scale)
    width = analysis.shape[1] * scale
    # The layer's values are those of the lines, then those of the fills, and then the divider's two.
    line_legend = dict(enumerate(label_map.legend.values(), 1))
    legend = dict(line_legend)
    for number, key in line_legend.items():
        legend[number + count] = key._replace(colour=key.colour[:7] + (fill or _LIGHT))
    divider_edge = 2 * count + 1
    divider_middle = 2 * count + 2
    legend[divider_edge] = Key("Drag this line", "#000000")
    legend[divider_middle] = Key("Drag this line", "#FFFFFF")
    numbers = np.zeros(max([255, *label_map.legend]) + 1, np.min_scalar_type(divider_middle))
    numbers[list(label_map.legend)] = range(1, count + 1)

    is_framed = any(key.texture == "frame" for key in label_map.legend.values())

    def source(rows: slice, cols: slice) -> Array:
        values = numbers.take(fine_source(rows, cols))
        row_step = rows.step or 1
        col_step = cols.step or 1
        top = (rows.start or 0) // row_step
        left = (cols.start or 0) // col_step
        drawn = textured(values, line_legend, top, left)
        if is_framed:
            # Frames are closed where they reach the edge.
            drawn[:2] = values[:2]
            drawn[-2:] = values[-2:]
            drawn[:, :2] = values[:, :2]
            drawn[:, -2:] = values[:, -2:]
        if fill:
            drawn = np.where((drawn == 0) & (values > 0), values + count, drawn)
        if divider is not None:
            gaps = np.abs(np.arange(*cols.indices(width)) - divider * width)
            drawn[:, gaps < 3 * col_step] = divider_edge
            drawn[:, gaps < col_step] = divider_middle
        return drawn

    return LabelMap(source, legend, scale)


def _smooth_survey(snapshot: ReviewSnapshot, live: LiveMaps) -> LabelMap:
    analysis = snapshot.ranges.analysis
    fused = snapshot.review.fused
    answers = fused.answers if fused and live.is_exact else None
    rescanned = answers.modes > 0 if answers else analysis.tissue
    return maps.smooth_survey_map(analysis, live.diagnosis, rescanned)


def _swiped(left: LabelMap, right: LabelMap, analysis: Analysis, swipe: float) -> LabelMap:
    width = analysis.shape[1] * right.scale

    def source(rows: slice, cols: slice) -> Array:
        is_left = np.arange(*cols.indices(width)) < swipe * width
        return np.where(is_left, left.source(rows, cols), right.source(rows, cols))

    return replace(right, source=source)


def _annotation(view: str, snapshot: ReviewSnapshot, live: LiveMaps) -> Drawing:
    annotation = snapshot.review.case.annotation
    analysis = snapshot.ranges.analysis
    assert annotation is not None
    drawn = LabelMap(sources.of(annotation.labels), maps.class_legend(analysis), analysis.model.hi.scale)
    if view == "Annotation":
        return Drawing("The annotation", drawn)
    agreement = snapshot.summary.agreement
    share = (
        f"; they agree on {agreement.fused or agreement.survey:.0%}" if agreement and live.is_exact else ""
    )
    errors = maps.where_they_differ(drawn, live.diagnosis, analysis.shape)
    return Drawing(f"The annotation's class where the model has another{share}", errors, fill=_STRONG)
