"""Painting the plan, mending the tissue mask, and leaving a whole core out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from magicgui.widgets import FloatSpinBox
from qtpy.QtWidgets import QWidget

from ...core.errors import FinegrainError
from ...report.sentences import cost_sentence
from ...review.marks import ALWAYS, NEVER
from ...session.controller import Controller
from ..views import Views
from ..widgets import Text, button, column, form, heading, row


class MaskPanel(QWidget):
    def __init__(
        self, views: Views, controller: Controller, reason: Callable[[], str], put_down: Callable[[], None]
    ) -> None:
        super().__init__()
        self._views = views
        self._controller = controller
        self._state = controller.state
        self._reason = reason
        self._put_down = put_down
        self.plan_state = Text()
        self._mask_controls = QWidget()
        self.level = FloatSpinBox(
            label="Bare slide under", min=0, max=10, step=0.001, tooltip="Absorbance at Amide I"
        )
        self._form = form(self.level)
        self._exclude_button = button(
            "Exclude the core", self._toggle_core, "For the reason typed above", "exclude_core"
        )
        apply = button("Apply", lambda: controller.set_tissue(self.level.value), name="apply_level")
        column(
            self._mask_controls,
            heading("Tissue mask"),
            row(self._form.native, apply, stretch=0),
            row(
                button(
                    "Add",
                    partial(self._take_brush, "Tissue mask", "mask", 1),
                    "Paint tissue that the mask dropped",
                ),
                button("Remove", partial(self._take_brush, "Tissue mask", "mask", 0), "Paint bare slide"),
                button("Use painting", self._apply_mask, "Analyse again with the painted mask", "apply_mask"),
                button("Reset", lambda: controller.set_tissue(None), "Back to the model's mask"),
            ),
        )
        brushes = []
        for text, value, name in (
            ("Always re-scan", ALWAYS, "paint_always"),
            ("Never re-scan", NEVER, "paint_never"),
            ("Erase", 0, "paint_erase"),
        ):
            take_brush = partial(self._take_brush, "Plan", "paint", value)
            brushes.append(button(text, take_brush, "Then paint on the image", name))
        column(
            self,
            self._exclude_button,
            self._mask_controls,
            heading("Paint the plan"),
            row(*brushes),
            Text("[ and ] change this brush's size."),
            self.plan_state,
        )
        self._state.on("snapshot", self._follow)
        self._follow()

    def _follow(self) -> None:
        if (snapshot := self._state.snapshot) is None:
            return
        review = snapshot.review
        self.plan_state.setText(" ".join([cost_sentence(snapshot.summary), *review.plan.notes]))
        self._exclude_button.setText(
            "Take the core back in" if review.case.marks.core_excluded else "Exclude the core"
        )
        level = review.case.analysis.model.card.tissue_level
        self._mask_controls.setVisible(level is not None)
        if not self.level.value:
            self.level.value = level or 0

    def _toggle_core(self) -> None:
        if (case := self._state.case) is None:
            return
        if case.marks.core_excluded:
            self._controller.edit(replace(case.marks, core_excluded=""), "took the core back in")
        elif reason := self._reason():
            self._controller.edit(replace(case.marks, core_excluded=reason), f"excluded the core: {reason}")
        else:
            self._controller.report(FinegrainError("Type the reason for excluding it first."))

    def _take_brush(self, view: str, role: str, value: int) -> None:
        self._put_down()
        self._views.show(view)
        if role == "paint":
            self._views.layers.put_paint()
        if (layer := self._views.select(role)) is not None:
            layer.visible = True
            layer.selected_label = value or 1
            layer.mode = "paint" if value else "erase"

    def _apply_mask(self) -> None:
        if (layer := self._views.canvas.get("mask")) is not None:
            self._controller.set_tissue(layer.data > 0)
