"""The pathologist's turn: the regions that need a human, corrections anywhere, and teaching the model."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import LineEdit
from qtpy.QtCore import QTimer
from qtpy.QtGui import QKeySequence, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QProgressBar, QWidget

from ...core.errors import FinegrainError
from ...review.marking import Judgement
from ...session import memory
from ...session.controller import Controller
from ...session.marker import Marker
from ..background import window_tasks
from ..brush import Brush
from ..views import Views
from ..widgets import ALARM, Table, Text, button, column, form, row
from .masks import MaskPanel
from .palette import Palette
from .teaching import TeachPanel

if TYPE_CHECKING:
    from ...analysis.current import CurrentState
    from ...core.classes import TissueClass
    from ...review.case import Case
    from ...review.worklist import RegionToReview

_MARGIN_PIXELS = 9  # This many LI pixels show around a region that is visited.
_NO_TOOL = "Region", "With no tool in hand, a verdict goes to the region that is selected in the list"


class ReviewPanel(QWidget):
    def __init__(self, views: Views, controller: Controller, brush: Brush) -> None:
        super().__init__()
        self._views = views
        self._controller = controller
        self._state = controller.state
        self._brush = brush
        self.marker = Marker(controller)
        self.tasks = window_tasks()
        self._regions: list[RegionToReview] = []
        self._listed_state: CurrentState | None = None
        self.list = Table(112)
        self.whole = Text(style=ALARM)
        self.progress = QProgressBar()
        self.list.setObjectName("worklist")
        self.list.itemSelectionChanged.connect(self._visit)
        self.progress.setObjectName("reviewed")
        tools = Palette(brush, "mark", _NO_TOOL, can_exclude=True)
        self.tools = tools
        tools.drawn.connect(lambda stroke, judgement: self.marker.mark(stroke, self._with_reason(judgement)))
        tools.pointed.connect(
            lambda y, x, judgement: self.marker.mark_patch(y, x, self._with_reason(judgement))
        )
        tools.pressed.connect(self._judge_region)
        tools.class_named.connect(self.marker.add_class)
        tools.stepped.connect(lambda back: controller.undo(redo=not back))
        tools.taken.connect(self._show_for_marking)
        self.reason = LineEdit(label="Why excluded", value="artefact", tooltip="Such as: fold")
        self.author = LineEdit(label="Your name", value=memory.author(), tooltip="Saved with each mark")
        self.author.native.editingFinished.connect(lambda: memory.remember_author(self.author.value))
        self._form = form(self.reason, self.author)
        steps = []
        for text, offset, key, name in (("◀", -1, "PgUp", "previous"), ("▶", 1, "PgDown", "next")):
            step_button = button(text, partial(self._step, offset), f"The {name} region ({key})", name)
            QShortcut(QKeySequence(key), self).activated.connect(step_button.click)
            steps.append(step_button)
        self.masks = MaskPanel(
            views, controller, lambda: str(self.reason.value).strip(), partial(tools.take, "none")
        )
        teaching = TeachPanel(views, self.marker, controller.state)
        widgets = self.list, row(self.progress, *steps, stretch=0), tools, self._form.native, teaching
        column(self, *widgets, self.whole, self.masks, margin=4).addStretch()
        self._state.on("snapshot", self._follow)
        self._state.on("case", self._follow_marks)
        self._follow()

    def showEvent(self, event: Any) -> None:
        if self._views.painting is None:
            self._brush.claim(self.tools)
        self._follow()

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous():
            QTimer.singleShot(0, self._leave)

    def _leave(self) -> None:
        self._views.canvas.remove("finding")
        if self._brush.owner is self.tools:
            self._brush.claim(None)

    def _show_for_marking(self, tool: str) -> None:
        if tool != "none":
            self._views.canvas.remove("finding")
            if self._views.painting or self._views.current not in ("Diagnosis", "Tissue", "Doubt"):
                self._views.show("Diagnosis")

    def _with_reason(self, judgement: Judgement) -> Judgement:
        if judgement.kind == "exclude":
            return replace(judgement, reason=str(self.reason.value).strip())
        return judgement

    def _has_list_for(self, case: Case) -> bool:
        return self._listed_state is not None and self._listed_state.analysis is case.analysis

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        self.setEnabled(snapshot is not None)
        if snapshot is None or not self.isVisible():
            return
        from ...review import worklist

        review = snapshot.review
        warning = "Most of this stack is unfamiliar, so there is no list. Check the scan and the model."
        self.whole.setText(warning if worklist.is_mostly_unfamiliar(review) else "")
        is_settling = not snapshot.exact and self._has_list_for(review.case)
        if review.current is not self._listed_state and not is_settling:
            self.tasks.cancel()
            self.tasks.run("list", lambda _: worklist.findings(review), partial(self._take, review.current))
        self._follow_marks()

    def _take(self, current: CurrentState, regions: list[RegionToReview]) -> None:
        selected = self._selected()
        self._listed_state = current
        self._regions = regions
        self.list.setRowCount(0)
        self._follow_marks()
        if selected and regions:
            # The list follows the plan, so the reader's place in it is kept by choosing the nearest region.
            window = selected.where.window
            distances = [np.abs(np.subtract(region.where.window, window)).sum() for region in regions]
            self.list.selectRow(int(np.argmin(distances)))

    def _follow_marks(self) -> None:
        case = self._state.case
        tools = self.tools
        history = self._controller.history
        if case is None or not self.isVisible():
            return
        grid = case.analysis.survey.grid
        blank = case.no_marks
        tools.offer(case.classes, blank.shape, grid.fine_pixel_um(blank.scale))
        tools.undo.setEnabled(history.can_undo)
        tools.redo.setEnabled(history.can_redo)
        regions = self._regions if self._has_list_for(case) else []
        classes = {tissue_class.value: tissue_class for tissue_class in case.classes}
        rows = []
        colours = []
        answered = 0
        for region in regions:
            why = "unfamiliar" if region.is_unfamiliar else "doubt"
            answer = _answer(region, case, classes)
            rows.append([classes[region.value].name, why, answer])
            colours.append(classes[region.value].colour)
            if answer:
                answered += 1
        self.list.fill(["The model says", "Why", "You say"], rows, colours)
        self.list.setColumnWidth(2, 66)
        tissue = case.analysis.tissue
        marked_area = sum(marks.area(tissue) for marks in (case.marks.classes, case.marks.excluded) if marks)
        marked_share = marked_area / max(1, int(tissue.sum()))
        self.progress.setRange(0, max(1, len(rows)))
        self.progress.setValue(answered)
        self.progress.setFormat(f"{answered} of {len(rows)}; {marked_share:.1%} of the tissue")

    def _selected(self) -> RegionToReview | None:
        position = self.list.position()
        case = self._state.case
        if position is None or not self.list.selectedItems():
            return None
        if case is None or not self._has_list_for(case):
            return None
        return self._regions[position]

    def _step(self, offset: int) -> None:
        if not self.list.rowCount():
            return
        current = self.list.currentRow()  # It is -1 if no row is selected.
        if offset <= 0:
            current = max(current, 0)
        self.list.selectRow((current + offset) % self.list.rowCount())

    def _visit(self) -> None:
        region = self._selected()
        if region is not None and self._state.case:
            self.tools.take("none")
            self._views.layers.put_finding(region.where)
            box = np.divide(region.where.window, self._state.case.no_marks.scale)
            self._views.look_at_pixels(box + _MARGIN_PIXELS * np.array([-1, -1, 1, 1]))

    def _judge_region(self, judgement: Judgement) -> None:
        if (region := self._selected()) is None:
            self._controller.report(FinegrainError("Select a region in the list, or take a brush, first."))
            return
        before = self._state.case
        self.marker.mark(region.where, self._with_reason(judgement))
        if self._state.case is not before and judgement.kind != "erase":
            self._step(1)


def _answer(region: RegionToReview, case: Case, classes: dict[int, TissueClass]) -> str:
    """Return what the pathologist has said of a region, or nothing if less than half of it is marked."""
    share, value, reason = region.marked(case.marks)
    if share < 0.5:
        return ""
    if reason:
        return "excluded"
    if value == region.value:
        return "✓"
    return classes[value].name if value else ""
