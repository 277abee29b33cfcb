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
    """Return the case's marks with this verdict, which replaces any earlier one there.

    `answer` is the model's map on the HI grid.
    """
    names = {tissue_class.value: tissue_class.name for tissue_class in case.classes}
    words = {
        "class": f"set to {names.get(verdict.value)}",
        "confirm": "confirmed the model",
        "exclude": f"excluded: {verdict.reason}",
        "erase": "erased marks",
    }
    blank = case.no_marks
    where = where.trimmed()
    reason = verdict.reason if verdict.kind == "exclude" else None
    marks = case.marks.with_exclusion(blank, where, reason)
    new_class = answer if verdict.kind == "confirm" else verdict.value
    marks = marks.with_class(blank, where, new_class)
    if marks.digest == case.marks.digest:
        return case.marks
    box_um = case.analysis.survey.grid.to_um(np.divide(where.window, blank.scale))
    return marks.recorded(author, words[verdict.kind], tuple(box_um.round(1).tolist()))


def patch_at(shown: Source, shape: tuple[int, int], row: int, col: int) -> Stroke:
    """Return all of one class that is joined to this HI pixel, as far as a screen's worth around it."""
    window = Window(row, col, row + 1, col + 1).grown(_MOST_PATCH_SIDE // 2, shape)
    values = shown(*window.slices())
    clicked = row - window.top, col - window.left
    patches, _ = ndimage.label(values == values[clicked])
    mask = (patches == patches[clicked]) & (values > 0)
    return Stroke(mask, window.top, window.left).trimmed()


def reviewed_source(case: Case, answer: Source, set_aside: Array) -> Source:
    """Return the model's `answer` with the pathologist's classes, on the HI grid.

    What they excluded is left out. So is what is `set_aside` on the LI grid, unless they gave it a class.
    """
    marks = case.marks
    analysis = case.analysis
    scale = case.analysis.model.hi.scale
    tissue = sources.coarse(sources.of(analysis.tissue), analysis.shape, scale)
    flagged = sources.coarse(sources.of(set_aside), analysis.shape, scale)
    any_flagged = set_aside.any()

    def source(rows: slice, cols: slice) -> Array:
        values = answer(rows, cols)
        if marks.core_excluded:
            return np.zeros_like(values)
        if any_flagged:
            values = values * ~flagged(rows, cols)
        if marks.classes:
            marked_classes = marks.classes[rows, cols]
            if marked_classes.any():
                values = np.where((marked_classes > 0) & tissue(rows, cols), marked_classes, values)
        if marks.excluded:
            values = values * (marks.excluded[rows, cols] == 0)
        return values

    return source
