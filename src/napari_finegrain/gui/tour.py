"""The sample's tour: five steps, each of which sets a view and points at what to look at."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from qtpy.QtWidgets import QWidget

from .. import sample
from ..core import sources
from ..core.arrays import Array
from ..core.modes import richness
from ..report.textures import Key, LabelMap, line_scale, ring
from ..session.state import DockState
from ..uncertainty.thresholds import Category
from .gestures import BARE_KEY
from .views import Views
from .widgets import ACCENT, Line, Text, button, column, row

if TYPE_CHECKING:
    from ..review.reviewer import Review

_MALIGNANT = 2
_RING_RADIUS = 5.5  # This is in LI pixels.


class Step(NamedTuple):
    view: str
    text: str
    place: Callable[[Review], Array]  # The ring goes in the widest part of this mask.
    control: str = ""
    on_stain: bool = True


STEPS = (
    Step(
        "Diagnosis",
        "The outlines are the model's classes, over a simulated H&E of the section. "
        f"Hold {BARE_KEY} to judge the ringed tumour without them.",
        lambda review: review.case.analysis.classes == _MALIGNANT,
    ),
    Step(
        "Tissue",
        "No stain is needed: this picture is computed from the infrared scan. The ring is on a fold in the "
        "section. The list above the image switches back to the stain.",
        lambda review: review.case.analysis.eu > np.nanquantile(review.case.analysis.eu, 0.97),
        on_stain=False,
    ),
    Step(
        "Doubt in the survey",
        "From More maps, the survey's doubt: stripes where a better scan will settle it, dots where not "
        "(ringed: cautery), and a grid unfamiliar tissue. Drag the τ_AU line, and watch what lights up.",
        lambda review: review.sorting.categories == Category.UAI,
        "tau_au",
    ),
    Step(
        "Plan",
        "Each frame is a re-scan: cheap and coarse over most tissue, and rich only where that pays, "
        "as in the ring. Together they take a fiftieth of a full scan's time. Drag the budget's point.",
        lambda review: _richest_rescans(review),
        "budget",
    ),
    Step(
        "Compare",
        "Left of the line is the survey alone, and right of it the result with simulated re-scans. Drag the "
        "line across the ring. Then open your own survey, or press Train.",
        lambda review: review.fused.changed if review.fused else review.plan.modes > 0,
    ),
)


class Tour(QWidget):
    def __init__(self, views: Views, state: DockState, reveal: Callable[[str], None]) -> None:
        super().__init__()
        self._views = views
        self._state = state
        self._reveal = reveal
        self._step = 0
        self.setObjectName("tour")
        self.text = Text(style=f"border: 2px solid {ACCENT}; border-radius: 3px; padding: 3px;")
        self._count = Line()
        self._back = button("Back", lambda: self.go(self._step - 1), name="tour_back")
        self._next = button("Next", lambda: self.go(self._step + 1), name="tour_next")
        skip = button("Skip", self.end, name="tour_skip")
        buttons = row(self._count, skip, self._back, self._next, stretch=0)
        column(self, self.text, buttons)
        self.hide()
        views.layers.updated.connect(self._follow)
        views.display.events.view.connect(self._update_visibility, max_args=0)

    def go(self, number: int) -> None:
        snapshot = self._state.snapshot
        if snapshot is None or number >= len(STEPS):
            self.end()
            return
        self._step = number
        step = STEPS[number]
        self._count.setText(f"Step {number + 1} of {len(STEPS)}")
        self.text.setText(step.text)
        self._back.setEnabled(number > 0)
        self._next.setText("Next" if number + 1 < len(STEPS) else "Finish")
        self.show()
        self._views.display.prefers_stain = step.on_stain
        self._views.show(step.view)
        self._ring(snapshot.review, step.place(snapshot.review))
        if step.control:
            self._reveal(step.control)

    def end(self) -> None:
        self.hide()
        self._views.canvas.remove("pointer")

    def _follow(self, is_new: bool) -> None:
        assert self._state.snapshot is not None
        if is_new and self._state.snapshot.review.case.analysis.survey.stack.path == sample.LI:
            self.go(0)
        elif is_new:
            self.end()

    def _ring(self, review: Review, mask: Array) -> None:
        from scipy import ndimage

        analysis = review.case.analysis
        depth = ndimage.gaussian_filter(mask.astype(np.float32), 2)
        centre_row, centre_col = np.add(np.unravel_index(depth.argmax(), depth.shape), 0.5)
        scale = line_scale(analysis.shape, analysis.model.hi.scale)

        def source(rows: slice, cols: slice) -> Array:
            down = sources.centres(rows, analysis.shape[0], scale)
            across = sources.centres(cols, analysis.shape[1], scale)
            return ring(down - centre_row, across - centre_col, _RING_RADIUS, 0.45)

        pointer = LabelMap(source, {1: Key("", "#000000"), 2: Key("", "#FFFFFF")}, scale)
        self._views.canvas.put_map("pointer", pointer, analysis.survey.grid)
        self._update_visibility()

    def _update_visibility(self) -> None:
        if (layer := self._views.canvas.get("pointer")) is not None:
            layer.visible = self._views.current == STEPS[self._step].view


def _richest_rescans(review: Review) -> Array:
    """Return a mask of where the plan uses its richest kind of scan."""
    scans = review.plan.scans
    richest = max(scans, key=lambda key: richness(scans[key]), default=0)
    return np.asarray(review.plan.modes == richest)
