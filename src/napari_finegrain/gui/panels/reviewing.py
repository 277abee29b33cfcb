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
    from ...review.worklist import RegionToReview

_MARGIN_PIXELS = 9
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
        self._findings: list[RegionToReview] = []
        self._listed: CurrentState | None = None
        self.list = Table(112)
        self.whole = Text(style=ALARM)
        self.progress = QProgressBar()
        self.list.setObjectName("worklist")
        self.list.itemSelectionChanged.connect(self._visit)
        self.progress.setObjectName("reviewed")
        self.tools = tools = Palette(brush, "mark", _NO_TOOL, can_exclude=True)
        tools.drawn.connect(lambda stroke, verdict: self.marker.mark(stroke, self._with_reason(verdict)))
        tools.pointed.connect(lambda y, x, verdict: self.marker.mark_patch(y, x, self._with_reason(verdict)))
        tools.pressed.connect(self._judge_region)
        tools.class_named.connect(self.marker.add_class)
        tools.stepped.connect(lambda back: controller.undo(redo=not back))
        tools.taken.connect(self._show_for_marking)
        self.reason = LineEdit(label="Why excluded", value="artefact", tooltip="Such as: fold")
        self.author = LineEdit(label="Your name", value=memory.author(), tooltip="Saved with each mark")
        self.author.native.editingFinished.connect(lambda: memory.remember_author(self.author.value))
        self._form = form(self.reason, self.author)
        steps = []
        for text, by, key, name in (("◀", -1, "PgUp", "previous"), ("▶", 1, "PgDown", "next")):
            steps.append(own := button(text, partial(self._step, by), f"The {name} region ({key})", name))
            QShortcut(QKeySequence(key), self).activated.connect(own.click)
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

    def _with_reason(self, verdict: Judgement) -> Judgement:
        return (
            replace(verdict, reason=str(self.reason.value).strip()) if verdict.kind == "exclude" else verdict
        )

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        self.setEnabled(snapshot is not None)
        if snapshot is None or not self.isVisible():
            return
        from ...review import worklist

        review = snapshot.review
        mostly = "Most of this stack is unfamiliar, so there is no list. Check the scan and the model."
        self.whole.setText(mostly if worklist.is_mostly_unfamiliar(review) else "")
        is_settling = not snapshot.exact and self._listed and self._listed.analysis is review.case.analysis
        if review.current is not self._listed and not is_settling:
            self.tasks.cancel()
            self.tasks.run("list", lambda _: worklist.findings(review), partial(self._take, review.current))
        self._follow_marks()

    def _take(self, current: CurrentState, findings: list[RegionToReview]) -> None:
        was = self._selected()
        self._listed = current
        self._findings = findings
        self.list.setRowCount(0)
        self._follow_marks()
        if was and findings:  # the list follows the plan, and the reader keeps their place in it
            gaps = [np.abs(np.subtract(each.where.window, was.where.window)).sum() for each in findings]
            self.list.selectRow(int(np.argmin(gaps)))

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
        listed = self._findings if self._listed and self._listed.analysis is case.analysis else []
        classes = {entry.value: entry for entry in case.classes}
        rows = []
        for each in listed:
            share, value, reason = each.marked(case.marks)
            verdict = (
                ""
                if share < 0.5
                else "excluded"
                if reason
                else "✓"
                if value == each.value
                else classes[value].name
                if value
                else ""
            )
            rows.append([classes[each.value].name, "unfamiliar" if each.is_unfamiliar else "doubt", verdict])
        self.list.fill(
            ["The model says", "Why", "You say"], rows, [classes[each.value].colour for each in listed]
        )
        self.list.setColumnWidth(2, 66)
        done = sum(bool(own[2]) for own in rows)
        marked = sum(
            own.area(case.analysis.tissue) for own in (case.marks.classes, case.marks.excluded) if own
        )
        self.progress.setRange(0, max(1, len(rows)))
        self.progress.setValue(done)
        self.progress.setFormat(
            f"{done} of {len(rows)}; {marked / max(1, int(case.analysis.tissue.sum())):.1%} of the tissue"
        )

    def _selected(self) -> RegionToReview | None:
        position = self.list.position()
        case = self._state.case
        is_current = case and self._listed and self._listed.analysis is case.analysis
        return (
            self._findings[position]
            if position is not None and is_current and self.list.selectedItems()
            else None
        )

    def _step(self, by: int) -> None:
        if self.list.rowCount():
            self.list.selectRow(
                (max(self.list.currentRow(), -1 if by > 0 else 0) + by) % self.list.rowCount()
            )

    def _visit(self) -> None:
        if (finding := self._selected()) is not None and self._state.case:
            self.tools.take("none")
            self._views.layers.put_finding(finding.where)
            box = np.divide(finding.where.window, self._state.case.no_marks.scale)
            self._views.look_at_pixels(box + _MARGIN_PIXELS * np.array([-1, -1, 1, 1]))

    def _judge_region(self, verdict: Judgement) -> None:
        if (finding := self._selected()) is None:
            self._controller.report(FinegrainError("Select a region in the list, or take a brush, first."))
            return
        before = self._state.case
        self.marker.mark(finding.where, self._with_reason(verdict))
        if self._state.case is not before and verdict.kind != "erase":
            self._step(1)
