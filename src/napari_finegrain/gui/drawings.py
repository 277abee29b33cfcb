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

_LIGHT, _STRONG = "40", "D0"  # a fill's alpha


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
        source = diagnosis_source(
            snapshot.summary.model_copy(update={"fused_from": rescans if live.fused else None})
        )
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
        return Drawing(view, LabelMap(lambda r, c: live.survey_doubt.source(r, c) == Category.UE, {1: key}))
    if view == "What the re-scans brought" and snapshot.outcomes is not None:
        from ..review.rescan_status import RescanOutcome

        legend = {each.value: Key(each.meaning, each.colour) for each in RescanOutcome}
        return Drawing(f"What the {rescans} brought", LabelMap(sources.of(snapshot.outcomes), legend))
    return Drawing(view)


def as_lines(own: LabelMap, analysis: Analysis, *, fill: str, divider: float | None) -> LabelMap:
    """As one layer: outlines and textures, a light fill if no other layer has one, and a swipe's line."""
    scale = line_scale(analysis.shape, analysis.model.hi.scale)
    count = len(own.legend)
    fine = own.on(analysis.shape, scale)
    width = analysis.shape[1] * scale
    legend = dict(enumerate(own.legend.values(), 1))
    legend |= {k + count: key._replace(colour=key.colour[:7] + (fill or _LIGHT)) for k, key in legend.items()}
    legend |= {
        2 * count + 1: Key("Drag this line", "#000000"),
        2 * count + 2: Key("Drag this line", "#FFFFFF"),
    }
    numbers = np.zeros(max([255, *own.legend]) + 1, np.min_scalar_type(2 * count + 2))
    numbers[list(own.legend)] = range(1, count + 1)

    is_framed = any(key.texture == "frame" for key in own.legend.values())

    def source(rows: slice, cols: slice) -> Array:
        values = numbers.take(fine(rows, cols))
        top, left = ((span.start or 0) // (span.step or 1) for span in (rows, cols))
        drawn = textured(values, dict(list(legend.items())[:count]), top, left)
        if is_framed:  # closed where they reach the edge
            drawn[:2] = values[:2]
            drawn[-2:] = values[-2:]
            drawn[:, :2] = values[:, :2]
            drawn[:, -2:] = values[:, -2:]
        if fill:
            drawn = np.where((drawn == 0) & (values > 0), values + count, drawn)
        if divider is not None:
            gaps = np.abs(np.arange(*cols.indices(width)) - divider * width)
            drawn[:, gaps < 3 * (cols.step or 1)] = 2 * count + 1
            drawn[:, gaps < (cols.step or 1)] = 2 * count + 2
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
    found = snapshot.summary.agreement
    share = f"; they agree on {found.fused or found.survey:.0%}" if found and live.is_exact else ""
    errors = maps.where_they_differ(drawn, live.diagnosis, analysis.shape)
    return Drawing(f"The annotation's class where the model has another{share}", errors, fill=_STRONG)
