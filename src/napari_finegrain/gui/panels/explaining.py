"""Why the pixel under the cursor has its category."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QWidget
from superqt.utils import qthrottled

from ...core.bands import band_name
from ...session.controller import Controller
from ..plots import GREY, Plot
from ..widgets import Table, Text, column, heading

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
        if (snapshot := self._state.snapshot) is None or self._point_um is None or not self.isVisible():
            return
        from ...review.explain import explain

        analysis = snapshot.review.case.analysis
        row, col = np.floor(np.divide(self._point_um, analysis.survey.grid.pixel_um)).astype(int).tolist()
        if (found := explain(snapshot.review, row, col)) is None:
            return  # the last pixel stays, so that the mouse can leave the image to read it
        model = analysis.model
        self.title.setText(
            f"{found.category.meaning} ({found.category.name}), "
            f"at {self._point_um[1]:.0f}, {self._point_um[0]:.0f} µm"
        )
        case = snapshot.review.case
        marked_pixels = snapshot.review.case.marks.maps
        names = {entry.value: f"You have marked it as {entry.name}. " for entry in case.classes}
        verdict = names.get(marked_pixels["classes"][row, col], "") if "classes" in marked_pixels else ""
        if "excluded" in marked_pixels and marked_pixels["excluded"][row, col]:
            verdict = "You have excluded it. "
        self.sentence.setText(verdict + found.sentence)
        rows = [
            [entry.name, f"{chance:.0%}"]
            for entry, chance in zip(model.classes, found.probabilities, strict=True)
        ]
        self.probabilities.fill(["Class", "Probability"], rows, [entry.colour for entry in model.classes])
        rows = [
            [name, f"{value:.3g}", "≥" if value >= limit else "<", f"{limit:.3g}"]
            for name, (value, limit) in found.scores.items()
        ]
        self.scores.fill(["Score", "Here", "", "Threshold"], rows)
        self.spectrum.clear()
        for entry, means in zip(model.classes, model.card.spectra, strict=True):
            self.spectrum.plot(np.array(means, float), pen=pg.mkPen(entry.colour, width=1.5))
        self.spectrum.plot(
            found.spectrum, pen=pg.mkPen(GREY, width=4), symbol="o", symbolSize=6, symbolBrush=GREY
        )
        self.spectrum.plotItem.getAxis("bottom").setTicks([list(enumerate(map(band_name, model.li.bands)))])
        self.spectrum.setXRange(0, len(found.spectrum) - 1, padding=0.1)
