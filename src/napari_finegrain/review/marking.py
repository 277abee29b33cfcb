"""The pathologist's verdicts on a stretch of tissue, each recorded with who gave it and when."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import ndimage

from ..core import sources
from ..core.arrays import Array
from ..core.sources import Source
from ..core.sparse_map import Stroke
from ..core.windows import Window
from .marks import Marks

if TYPE_CHECKING:
    from .case import Case

_MOST_PATCH_SIDE = 3000  # HI pixels


@dataclass(frozen=True)
class Judgement:
    kind: Literal["class", "confirm", "exclude", "erase"]
    value: int = 0  # of the class
    reason: str = ""  # for excluding


def marked(case: Case, answer: Source, where: Stroke, verdict: Judgement, author: str) -> Marks:
    """`answer` is the model's map on the HI grid. A verdict replaces any earlier one there."""
    names = {entry.value: entry.name for entry in case.classes}
    words = {
        "class": f"set to {names.get(verdict.value)}",
        "confirm": "confirmed the model",
        "exclude": f"excluded: {verdict.reason}",
        "erase": "erased marks",
    }
    blank = case.no_marks
    where = where.trimmed()
    marks = case.marks.with_exclusion(blank, where, verdict.reason if verdict.kind == "exclude" else None)
    marks = marks.with_class(blank, where, answer if verdict.kind == "confirm" else verdict.value)
    if marks.digest == case.marks.digest:
        return case.marks
    box_um = case.analysis.survey.grid.to_um(np.divide(where.window, blank.scale))
    return marks.recorded(author, words[verdict.kind], tuple(box_um.round(1).tolist()))


def patch_at(shown: Source, shape: tuple[int, int], row: int, col: int) -> Stroke:
    """All of one class that is joined to this HI pixel, as far as a screen's worth around it."""
    window = Window(row, col, row + 1, col + 1).grown(_MOST_PATCH_SIDE // 2, shape)
    values = shown(*window.slices())
    at = row - window.top, col - window.left
    patches, _ = ndimage.label(values == values[at])
    return Stroke((patches == patches[at]) & (values > 0), window.top, window.left).trimmed()


def reviewed_source(case: Case, answer: Source, set_aside: Array) -> Source:
    """On the HI grid: the model's `answer` with the pathologist's classes, and without what they excluded
    or, unless they gave it a class, what is `set_aside` on the LI grid."""
    marks = case.marks
    analysis = case.analysis
    scale = case.analysis.model.hi.scale
    tissue, flagged = (
        sources.coarse(sources.of(own), analysis.shape, scale) for own in (analysis.tissue, set_aside)
    )
    any_flagged = set_aside.any()

    def source(rows: slice, cols: slice) -> Array:
        values = answer(rows, cols)
        if marks.core_excluded:
            return np.zeros_like(values)
        if any_flagged:
            values = values * ~flagged(rows, cols)
        if marks.classes and (own := marks.classes[rows, cols]).any():
            values = np.where((own > 0) & tissue(rows, cols), own, values)
        if marks.excluded:
            values = values * (marks.excluded[rows, cols] == 0)
        return values

    return source
