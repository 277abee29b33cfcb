"""One set of landmarks for a remounted slide, picked in any of its cores."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QDialog, QWidget

from ...core.errors import FinegrainError
from ...scan.stage import Landmark, fit_landmarks, stage_of
from ...session.state import DockState
from ..widgets import PROBLEM, Table, Text, button, column, row

_HEADER = ("At the survey: x", "y", "Today: x", "y")
_ROWS = 6


class SlideLandmarks(QDialog):
    def __init__(
        self,
        parent: QWidget,
        viewer: Any,
        state: DockState,
        by_slide: Mapping[str, Sequence[Landmark]],
        use: Callable[[list[Landmark], str], None],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Landmarks for the whole slide")
        self._viewer = viewer
        self._state = state
        self._use = use
        self.table = Table(150)
        self.problem = Text(style=PROBLEM)
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.AllEditTriggers)
        self.table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectItems)
        self._by_slide = by_slide
        self.slide = QComboBox()
        for name in by_slide:
            self.slide.addItem(f"Slide {name}" if name else "The slide with no name", name)
        if state.case and state.case.order:
            self.slide.setCurrentIndex(max(0, self.slide.findData(state.case.order.slide)))
        self.slide.currentIndexChanged.connect(self._fill)
        self._fill()
        hint = Text(
            "Open a core, press Pick, and click a feature that you can find again. Do so in three or more "
            "cores that lie far apart. Then type where the stage finds each today, in µm."
        )
        buttons = row(
            button("Pick", self._pick, name="pick_slide_landmark"),
            button("Cancel", self.reject),
            button(
                "Use for the whole slide",
                self._finish,
                "With no rows, they are cleared",
                "use_slide_landmarks",
            ),
        )
        column(self, hint, self.slide, self.table, self.problem, buttons, margin=8)
        self.slide.setVisible(len(by_slide) > 1)
        self.finished.connect(self._stop_picking)
        self.resize(460, 260)

    def _fill(self, _: object = None) -> None:
        landmarks = self._by_slide[self.slide.currentData()]
        rows = [[f"{length:.10g}" for length in (x, y, now_x, now_y)] for y, x, now_y, now_x in landmarks]
        blank_rows = [[""] * len(_HEADER)] * max(1, _ROWS - len(rows))
        self.table.fill(_HEADER, rows + blank_rows)
        self.table.header.setSectionResizeMode(self.table.header.ResizeMode.Stretch)

    def _cells(self, row_number: int) -> list[Any]:
        return [self.table.item(row_number, col) for col in range(len(_HEADER))]

    def _pick(self) -> None:
        self._stop_picking()
        self.problem.setText("" if self._state.case else "Open one of the study's cores first.")
        if self._state.case:
            self._viewer.mouse_drag_callbacks.append(self._picked)

    def _stop_picking(self, _: object = None) -> None:
        if self._picked in self._viewer.mouse_drag_callbacks:
            self._viewer.mouse_drag_callbacks.remove(self._picked)

    def _picked(self, _: Any, event: Any) -> None:
        self._stop_picking()
        case = self._state.case
        rows = map(self._cells, range(self.table.rowCount()))
        if case and case.order and case.order.slide != self.slide.currentData():
            self.problem.setText(f"{case.name} is on another slide. Open one of this slide's cores.")
        elif case and (cells := next((line for line in rows if not line[0].text()), None)):
            instrument = case.settings.instrument
            stage = stage_of(case.analysis.survey.stack, instrument.directions if instrument else None)
            y, x = stage.to_stage(np.array(event.position[-2:]))
            cells[0].setText(f"{x:.1f}")
            cells[1].setText(f"{y:.1f}")
            self.raise_()

    def _finish(self) -> None:
        rows = [[cell.text().strip() for cell in self._cells(k)] for k in range(self.table.rowCount())]
        try:
            points = [[float(text.replace("−", "-")) for text in cells] for cells in rows if any(cells)]
            landmarks = [(y, x, now_y, now_x) for x, y, now_x, now_y in points]
            if landmarks:
                fit_landmarks(landmarks)
        except ValueError:
            self.problem.setText("Each landmark needs four numbers of µm, such as -1250.5")
        except FinegrainError as error:
            self.problem.setText(str(error))
        else:
            self._use(landmarks, self.slide.currentData())
            self.accept()
