"""The live controls. Each gets its plot with its first data, so that napari starts without pyqtgraph."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QDoubleSpinBox, QWidget

from .widgets import Line, Text, button, column, row, shrinkable, tooltip

if TYPE_CHECKING:
    from ..planning.forecast import Forecast
    from ..session.snapshot import Histogram


class _Control(QWidget):
    """A number that can be dragged, typed or set. `valueChanged` is for changes by the user or a script."""

    valueChanged = Signal(float)

    def __init__(self, name: str, title: str, tip: str, most: float, *beside: QWidget) -> None:
        super().__init__()
        self.setObjectName(name)
        self._value = 0.0
        self._most = most
        self._per_unit = 1.0
        self.plot: Any = None
        self._words = title
        self._title = Line(title)
        self.box = QDoubleSpinBox()
        self.box.setKeyboardTracking(False)
        self.box.setDecimals(3)
        self.box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.box.setStyleSheet("padding: 1px; min-width: 0px;")
        shrinkable(self.box, 62 if beside else 80)
        self.box.valueChanged.connect(lambda typed: self.setValue(typed / self._per_unit))
        self._column = column(self, row(self._title, self.box, *beside, stretch=0))
        self._column.setSpacing(0)
        tooltip(self, tip)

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
        if self.plot is not None:
            self.plot.place(value)


class ThresholdControl(_Control):
    def __init__(self, name: str, title: str, tip: str, reset: Callable[[], None]) -> None:
        tip += " Blue is this stack, and grey is familiar tissue. Drag the line, or type a value."
        resetter = button("Reset", reset, "Back to the model's calibrated value", f"reset_{name}")
        super().__init__(name, title, tip, 1.0, resetter)

    def mark_idle(self, is_idle: bool) -> None:
        self._title.setText(f"{self._words.split()[-1].strip('()')}: not in use" if is_idle else self._words)

    def set_histogram(self, histogram: Histogram) -> None:
        from .handles import HistogramPlot

        if self.plot is None:
            self.plot = HistogramPlot(self.setValue)
            self._column.addWidget(self.plot)
        self._most = histogram.most
        self.plot.draw(histogram)
        self.box.setSingleStep(10 ** math.floor(math.log10(histogram.edges[-1] / 50)))

    def setValue(self, value: float) -> None:
        if self.objectName() != "tau_au":  # EU and DRUE have no upper end
            self._most = max(self._most, value)
        super().setValue(value)


class BudgetControl(_Control):
    """In percent of a full HI scan. With an instrument it displays minutes."""

    def __init__(self) -> None:
        tip = (
            "How much re-scanning to allow. The curves are forecasts, not measurements, and the band is the "
            "interval for accuracy. Drag the point, or type a value."
        )
        super().__init__("budget", "Budget, and the forecast gain", tip, 100.0)

    def set_forecast(self, forecast: Forecast, full_minutes: float | None) -> None:
        from .handles import ForecastPlot

        if self.plot is None:
            self.plot = ForecastPlot(self._drag_to)
            self._column.addWidget(self.plot)
            self._column.addWidget(
                Text("Points gained: accuracy (blue), certainty (dashed)", "font-size: 8pt;")
            )
        self._per_unit, unit = (1.0, "%") if full_minutes is None else (full_minutes / 100, " min")
        self.box.blockSignals(True)
        self.box.setSuffix(unit)
        self.box.setDecimals(2 if full_minutes is None else 1)
        self.box.setSingleStep(0.1 if full_minutes is None else 1)
        self.plot.draw(forecast, self._per_unit, unit)
        self.display(self._value)

    def _drag_to(self, percent: float) -> None:
        self.setValue(float(f"{percent * self._per_unit:.2g}") / self._per_unit)
