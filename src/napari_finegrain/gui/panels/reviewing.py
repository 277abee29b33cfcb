"""The pathologist's turn: regions that need a human, painting, corrections and the tissue mask."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from magicgui.widgets import ComboBox, FloatSpinBox, LineEdit
from qtpy.QtCore import QTimer
from qtpy.QtGui import QKeySequence, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QWidget

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ...report.sentences import cost_sentence
from ...review.edits import ALWAYS, NEVER, Edits
from ...session.controller import Controller
from ..background import window_tasks
from ..views import Views
from ..widgets import ALARM, Table, Text, button, column, form, heading, row

if TYPE_CHECKING:
    from ...analysis.current import CurrentState
    from ...review.worklist import Finding

_MARGIN_PIXELS = 12


class ReviewPanel(QWidget):
    def __init__(self, views: Views, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._views, self._controller, self.tasks = views, controller, window_tasks()
        self._findings: list[Finding] = []
        self._listed: CurrentState | None = None
        self.list, self.whole, self.plan_state = Table(150), Text(style=ALARM), Text()
        self.list.setObjectName("worklist")
        self.list.itemSelectionChanged.connect(self._visit)
        self.tissue_class = ComboBox(label="Class", choices=self._classes)
        self.reason = LineEdit(label="Reason", tooltip="Why it is excluded, such as: fold")
        self.level = FloatSpinBox(
            label="Bare slide under", min=0, max=10, step=0.001, tooltip="Absorbance at Amide I"
        )
        self._forms = form(self.tissue_class), form(self.reason), form(self.level)
        self._core = button("Exclude the core", self._toggle_core, name="exclude_core")
        steps = [
            button(text, partial(self._step, by), f"Or press {key}", text.lower())
            for text, by, key in (("Previous", -1, "Page Up"), ("Next", 1, "Page Down"))
        ]
        for own, key in zip(steps, ("PgUp", "PgDown"), strict=True):
            QShortcut(QKeySequence(key), self).activated.connect(own.click)
        self._mask = QWidget()
        column(
            self._mask,
            heading("Tissue mask"),
            row(
                self._forms[2].native,
                button("Apply", lambda: controller.set_tissue(self.level.value), name="apply_level"),
                stretch=0,
            ),
            row(
                button(
                    "Add",
                    partial(self._brush, "Tissue mask", "mask", 1),
                    "Paint tissue that the mask dropped",
                ),
                button("Remove", partial(self._brush, "Tissue mask", "mask", 0), "Paint bare slide"),
                button("Use painting", self._apply_mask, "Analyse again with the painted mask", "apply_mask"),
                button("Reset", lambda: controller.set_tissue(None), "Back to the model's mask"),
            ),
        )
        column(
            self,
            heading("Regions that need you"),
            self.whole,
            self.list,
            row(*steps),
            row(
                self._forms[0].native,
                button(
                    "Set class",
                    self._set_class,
                    "Your class for the selected region. It is kept apart from the model's.",
                    "set_class",
                ),
                stretch=0,
            ),
            row(
                self._forms[1].native,
                button(
                    "Exclude",
                    self._exclude,
                    "Leave the selected region out of the reviewed areas and the plan",
                    "exclude",
                ),
                stretch=0,
            ),
            row(button("Undo for this region", self._restore, name="restore"), self._core),
            heading("Paint the plan"),
            row(
                button(
                    "Always re-scan",
                    partial(self._brush, "Plan", "paint", ALWAYS),
                    "Then paint on the image",
                    "paint_always",
                ),
                button(
                    "Never re-scan",
                    partial(self._brush, "Plan", "paint", NEVER),
                    "Then paint on the image",
                    "paint_never",
                ),
                button(
                    "Erase",
                    partial(self._brush, "Plan", "paint", 0),
                    "Then paint on the image",
                    "paint_erase",
                ),
            ),
            Text("[ and ] change the brush's size. Hold the space bar to move the image."),
            self.plan_state,
            self._mask,
            margin=4,
        ).addStretch()
        controller.state.on("snapshot", self._follow)
        self._follow()

    def showEvent(self, event: Any) -> None:
        self._follow()

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous():
            QTimer.singleShot(0, partial(self._views.canvas.remove, "finding"))

    def _classes(self, _: object = None) -> list[tuple[str, int]]:
        case = self._state.case
        return [(entry.name, entry.value) for entry in case.analysis.model.classes] if case else []

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        self.setEnabled(snapshot is not None)
        if snapshot is None or not self.isVisible():
            return
        from ...review import worklist

        review = snapshot.review
        self.plan_state.setText(" ".join([cost_sentence(snapshot.summary), *review.plan.notes]))
        self.tissue_class.reset_choices()
        self._core.setText("Take the core back in" if review.case.edits.core_excluded else "Exclude the core")
        level = review.case.analysis.model.card.tissue_level
        self._mask.setVisible(level is not None)
        self.level.value = self.level.value or level or 0
        mostly = "Most of this stack is unfamiliar, so there is no list. Check the scan and the model."
        self.whole.setText(mostly if worklist.is_mostly_unfamiliar(review) else "")
        if not snapshot.exact and self._listed and self._listed.analysis is review.case.analysis:
            self._fill()  # until the simulated re-scans are in
        elif review.current is not self._listed:
            self.tasks.cancel()
            self.tasks.run("list", lambda _: worklist.findings(review), partial(self._take, review.current))
        else:
            self._fill()

    def _take(self, current: "CurrentState", findings: list["Finding"]) -> None:
        self._listed, self._findings = current, findings
        self.list.setRowCount(0)
        self._fill()

    def _fill(self) -> None:
        assert self._state.case is not None
        edits = self._state.case.edits
        names = {value: name for name, value in self._classes()}

        def verdict(finding: "Finding") -> str:
            excluded, own = (
                0 if m is None else m[finding.window.slices()][finding.inside].max()
                for m in (edits.excluded, edits.classes)
            )
            return f"excluded: {edits.reasons[excluded - 1]}" if excluded else names.get(own, "")

        if self._state.snapshot and self._state.snapshot.review.case.analysis is self._state.case.analysis:
            rows = [[each.category.meaning, f"{each.area_mm2:.4f}", verdict(each)] for each in self._findings]
            self.list.fill(
                ["Why", "mm²", "Your verdict"],
                rows,
                [each.category.colour for each in self._findings],
                wide=2,
            )

    def _selected(self) -> Array | None:
        position, case = self.list.position(), self._state.case
        current = (
            case
            and self._state.snapshot
            and self._state.snapshot.review.case.analysis is case.analysis
            and not self.tasks.busy
        )
        return (
            self._findings[position].mask(case.analysis.shape)
            if position is not None and case and current
            else None
        )

    def _step(self, by: int) -> None:
        if self._findings:
            self.list.selectRow((max(self.list.currentRow(), -1 if by > 0 else 0) + by) % len(self._findings))

    def _visit(self) -> None:
        if (mask := self._selected()) is not None:
            top, left, bottom, right = self._findings[self.list.position() or 0].window
            self._views.layers.put_finding(mask)
            self._views.look_at_pixels(
                [top - _MARGIN_PIXELS, left - _MARGIN_PIXELS, bottom + _MARGIN_PIXELS, right + _MARGIN_PIXELS]
            )

    def _change(self, how: Callable[[Edits, Array], Edits]) -> None:
        if (mask := self._selected()) is None or self._state.case is None:
            self._controller.report(FinegrainError("Select a region in the list first."))
        else:
            self._controller.edit(how(self._state.case.edits, mask))

    def _typed_reason(self) -> str | None:
        if not (reason := str(self.reason.value).strip()):
            self._controller.report(FinegrainError("Type the reason for excluding it first."))
        return reason or None

    def _set_class(self) -> None:
        self._change(lambda edits, mask: edits.with_class(mask, self.tissue_class.value))

    def _exclude(self) -> None:
        if reason := self._typed_reason():
            self._change(lambda edits, mask: edits.with_exclusion(mask, reason))

    def _restore(self) -> None:
        self._change(lambda edits, mask: edits.with_class(mask, 0).with_exclusion(mask, None))

    def _toggle_core(self) -> None:
        if case := self._state.case:
            reason = "" if case.edits.core_excluded else self._typed_reason()
            if reason is not None:
                self._controller.edit(replace(case.edits, core_excluded=reason))

    def _brush(self, view: str, role: str, value: int) -> None:
        self._views.show(view)
        if role == "paint":
            self._views.layers.put_paint()
        if (layer := self._views.select(role)) is not None:
            layer.visible = True
            layer.selected_label, layer.mode = value or 1, "paint" if value else "erase"

    def _apply_mask(self) -> None:
        if (layer := self._views.canvas.get("mask")) is not None:
            self._controller.set_tissue(layer.data > 0)
