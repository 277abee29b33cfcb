"""A plot that suits both of napari's themes, and lets the panel scroll under the mouse."""

from typing import Any

import pyqtgraph as pg

GREY = (140, 140, 140)


class Plot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, height: int, *, left_axis: bool = False) -> None:
        super().__init__(background=None, enableMenu=False)
        self.setFixedHeight(height)
        self.setMinimumWidth(100)
        self.setStyleSheet("background: transparent; border: none; padding: 0px;")
        self.setAntialiasing(True)
        self.plotItem.setMouseEnabled(False, False)
        self.plotItem.hideButtons()
        self.plotItem.showAxis("left", left_axis)
        for side in ("left", "bottom"):
            axis = self.plotItem.getAxis(side)
            axis.setPen(GREY)
            axis.setTextPen(GREY)
            axis.enableAutoSIPrefix(False)

    def wheelEvent(self, event: Any) -> None:
        event.ignore()

    def clicked_x(self, event: Any) -> float:
        return float(self.plotItem.vb.mapSceneToView(event.scenePos()).x())
