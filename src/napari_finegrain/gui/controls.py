"""The live controls: a threshold dragged across its histogram, and the budget dragged along the forecast."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QDoubleSpinBox, QWidget

from .plots import GREY, Plot
from .widgets import ACCENT, Text, button, column, row, shrinkable, tooltip

if TYPE_CHECKING:
    from ..planning.forecast import Forecast
    from .shown import Histogram

_HANDLE = "#E69F00"
_LEAST_PERCENT = 0.01


class _Control(QWidget):
    """A number that can be dragged, typed or set. `valueChanged` is for changes by the user or a script."""

    valueChanged = Signal(float)

    def __init__(self, name: str, title: str, tip: str, plot: Plot, most: float, *beside: QWidget) -> None:
        super().__init__()
        self.setObjectName(name)
        self._value, self._most, self._per_unit = 0.0, most, 1.0
        self.plot, self.box = plot, QDoubleSpinBox()
        self.box.setKeyboardTracking(False)
        self.box.setDecimals(3)
        self.box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.box.setStyleSheet("padding: 1px; min-width: 0px;")
        shrinkable(self.box, 80 if name == "budget" else 62)
        self.box.valueChanged.connect(lambda typed: self.setValue(typed / self._per_unit))
        self.column = column(self, row(Text(title), self.box, *beside, stretch=0), plot)
        self.column.setSpacing(0)
        tooltip(self, tip)
        plot.scene().sigMouseClicked.connect(lambda event: self._drag_to(plot.clicked_x(event)))

    def value(self) -> float:
        return self._value

    def minimum(self) -> float:
        return 0.0

    def maximum(self) -> float:
        return self._most

    def setValue(self, value: float) -> None:
        self.display(min(max(float(value), 0.0), self._most))
        self.valueChanged.emit(self._value)

    def display(self, value: float) -> None:
        self._value = value
        self.box.blockSignals(True)
        self.box.setRange(0, max(self._most, value) * self._per_unit)
        self.box.setValue(value * self._per_unit)
        self.box.blockSignals(False)
        self._place_handle()

    def _place_handle(self) -> None:
        raise NotImplementedError

    def _drag_to(self, x: float) -> None:
        raise NotImplementedError


class ThresholdControl(_Control):
    def __init__(self, name: str, title: str, tip: str, reset: Callable[[], None]) -> None:
        tip += " Blue is this stack, and grey is familiar tissue. Drag the line, or type a value."
        resetter = button("Reset", reset, "Back to the model's calibrated value", f"reset_{name}")
        super().__init__(name, title, tip, Plot(50), 1.0, resetter)
        self._shown_up_to = 1.0
        self._familiar, self._own = (
            self.plot.plot([0, 1], [0], stepMode="center", fillLevel=0, brush=brush, pen=None)
            for brush in ((*GREY, 120), ACCENT + "a0")
        )
        self.line = pg.InfiniteLine(
            movable=True, pen=pg.mkPen(_HANDLE, width=3), hoverPen=pg.mkPen(_HANDLE, width=5)
        )
        self.line.sigDragged.connect(lambda: self._drag_to(self.line.value()))
        self.plot.addItem(self.line)

    def set_histogram(self, histogram: "Histogram") -> None:
        self._shown_up_to = float(histogram.edges[-1])
        self._most = histogram.most
        self._familiar.setData(histogram.edges, histogram.familiar)
        self._own.setData(histogram.edges, histogram.own)
        self.plot.setXRange(0, self._shown_up_to, padding=0.03)
        self.line.setBounds((0, self._shown_up_to))
        self.box.setSingleStep(10 ** math.floor(math.log10(self._shown_up_to / 50)))

    def setValue(self, value: float) -> None:
        if self.objectName() != "tau_au":  # EU and DRUE have no upper end
            self._most = max(self._most, value)
        super().setValue(value)

    def _place_handle(self) -> None:
        self.line.setValue(self._value)

    def _drag_to(self, x: float) -> None:
        self.setValue(round(min(x, self._shown_up_to), 3))


class BudgetControl(_Control):
    """In percent of a full HI scan, on a logarithmic axis. With an instrument it displays minutes."""

    def __init__(self) -> None:
        tip = (
            "How much re-scanning to allow. The curves are forecasts, not measurements: the points gained in "
            "accuracy (blue, with its interval) and in certain tissue (dashed). "
            "Drag the point, or type a value."
        )
        super().__init__("budget", "Budget, and the forecast gain", tip, Plot(104, left_axis=True), 100.0)
        self._curve = np.log10([_LEAST_PERCENT, 100]), np.zeros(2)
        self._low, self._high = self.plot.plot(pen=None), self.plot.plot(pen=None)
        self.plot.addItem(pg.FillBetweenItem(self._low, self._high, brush=ACCENT + "40"))
        self._certainty = self.plot.plot(pen=pg.mkPen(GREY, width=1.5, dash=(3, 2)))
        self._accuracy = self.plot.plot(pen=pg.mkPen(ACCENT, width=2))
        self.point = pg.TargetItem(size=14, symbol="o", pen=_HANDLE, brush=_HANDLE, hoverBrush="#F0E442")
        self.point.sigPositionChanged.connect(self._dragged)
        self._placing = False
        self.plot.addItem(self.point)
        self.plot.setXRange(math.log10(_LEAST_PERCENT), 2, padding=0.05)
        self.plot.plotItem.getAxis("left").setWidth(26)
        self.column.addWidget(
            Text("Points gained: accuracy (blue), certain tissue (dashed)", "font-size: 8pt;")
        )
        self.set_minutes(None)

    def set_minutes(self, full_minutes: float | None) -> None:
        self._per_unit, unit = (1.0, "%") if full_minutes is None else (full_minutes / 100, " min")
        self.box.setSuffix(unit)
        self.box.setDecimals(2 if full_minutes is None else 1)
        self.box.setSingleStep(0.1 if full_minutes is None else 1)
        shift = math.log10(self._per_unit)
        powers = range(math.ceil(math.log10(_LEAST_PERCENT) + shift), math.floor(2 + shift) + 1)
        self.plot.plotItem.getAxis("bottom").setTicks([[(k - shift, f"{10.0**k:g}{unit}") for k in powers]])
        self.display(self._value)

    def set_forecast(self, forecast: "Forecast") -> None:
        x = np.linspace(math.log10(_LEAST_PERCENT), 2, 120)
        accuracy, certainty = (
            np.interp(10**x, forecast.percents, each)
            for each in (forecast.accuracy_gains, forecast.certainty_gains)
        )
        low, high = forecast.interval(accuracy)
        for curve, gains in (
            (self._accuracy, accuracy),
            (self._certainty, certainty),
            (self._low, low.clip(0)),
            (self._high, high),
        ):
            curve.setData(x, 100 * gains)
        self.plot.setYRange(0, max(1, 100 * high.max(), 100 * certainty.max()), padding=0.1)
        self._curve = x, 100 * accuracy
        self._place_handle()

    def _place_handle(self) -> None:
        x = math.log10(min(max(self._value, _LEAST_PERCENT), 100))
        self._placing = True
        self.point.setPos(x, float(np.interp(x, *self._curve)))
        self._placing = False

    def _dragged(self, point: Any) -> None:
        if not self._placing:
            self._drag_to(point.pos().x())

    def _drag_to(self, x: float) -> None:
        typed = float(f"{10 ** min(x, 2) * self._per_unit:.2g}")
        self.setValue(0 if x < math.log10(_LEAST_PERCENT) else typed / self._per_unit)
