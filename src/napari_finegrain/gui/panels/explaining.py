"""Why the pixel under the cursor has its category."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QWidget
from superqt.utils import qthrottled

from ...core.bands import band_name
from ...session.controller import Controller
from ..plots import GREY, Plot
from ..widgets import Table, Text, column, heading

if TYPE_CHECKING:
    from ...review.case import Case

_HINT = "Point at the tissue to see why it has its category."


class ExplainPanel(QWidget):
    def __init__(self, viewer: Any, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._viewer = viewer
        self._controller = controller
        self._point_um: tuple[float, float] | None = None
        self.title = heading("")
        self.sentence = Text(_HINT)
        self.sentence.setObjectName("explanation")
        self.spectrum = Plot(130, left_axis=True)
        self.probabilities = Table()
        self.scores = Table()
        caption = Text("This pixel's survey bands (thick) against each class's mean")
        column(
            self, self.title, self.sentence, self.probabilities, self.scores, caption, self.spectrum, margin=4
        ).addStretch()
        self._throttled = qthrottled(self._follow, 60, parent=self)
        viewer.cursor.events.position.connect(self._moved)
        controller.state.on("snapshot", self._follow)

    def point_at(self, y_um: float, x_um: float) -> None:
        self._point_um = y_um, x_um
        self._throttled()

    def _moved(self, _: object = None) -> None:
        self.point_at(*self._viewer.cursor.position[-2:])

    def showEvent(self, event: Any) -> None:
        self._follow()

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        if snapshot is None or self._point_um is None or not self.isVisible():
            return
        from ...review.explain import explain

        analysis = snapshot.review.case.analysis
        row, col = np.floor(np.divide(self._point_um, analysis.survey.grid.pixel_um)).astype(int).tolist()
        explanation = explain(snapshot.review, row, col)
        if explanation is None:
            return  # The last pixel stays, so that the mouse can leave the image to read it.
        model = analysis.model
        category = explanation.category
        y_um, x_um = self._point_um
        self.title.setText(f"{category.meaning} ({category.name}), at {x_um:.0f}, {y_um:.0f} µm")
        self.sentence.setText(_mark_sentence(snapshot.review.case, row, col) + explanation.sentence)
        rows = [
            [tissue_class.name, f"{probability:.0%}"]
            for tissue_class, probability in zip(model.classes, explanation.probabilities, strict=True)
        ]
        colours = [tissue_class.colour for tissue_class in model.classes]
        self.probabilities.fill(["Class", "Probability"], rows, colours)
        rows = [
            [name, f"{value:.3g}", "≥" if value >= limit else "<", f"{limit:.3g}"]
            for name, (value, limit) in explanation.scores.items()
        ]
        self.scores.fill(["Score", "Here", "", "Threshold"], rows)
        self.spectrum.clear()
        for tissue_class, means in zip(model.classes, model.card.spectra, strict=True):
            self.spectrum.plot(np.array(means, float), pen=pg.mkPen(tissue_class.colour, width=1.5))
        self.spectrum.plot(
            explanation.spectrum, pen=pg.mkPen(GREY, width=4), symbol="o", symbolSize=6, symbolBrush=GREY
        )
        ticks = list(enumerate(map(band_name, model.li.bands)))
        self.spectrum.plotItem.getAxis("bottom").setTicks([ticks])
        self.spectrum.setXRange(0, len(explanation.spectrum) - 1, padding=0.1)


def _mark_sentence(case: Case, row: int, col: int) -> str:
    """Return a sentence on how the user has marked this pixel, or nothing if it is unmarked."""
    marks = case.marks.maps
    if "excluded" in marks and marks["excluded"][row, col]:
        return "You have excluded it. "
    if "classes" in marks:
        names = {tissue_class.value: tissue_class.name for tissue_class in case.classes}
        value = marks["classes"][row, col]
        if value in names:
            return f"You have marked it as {names[value]}. "
    return ""
