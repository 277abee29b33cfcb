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
    """A control holds a number that can be dragged, typed or set.

    `valueChanged` is emitted for changes by the user or a script.
    """

    valueChanged = Signal(float)

    def __init__(self, name: str, title: str, tip: str, maximum: float, *beside: QWidget) -> None:
        super().__init__()
        self.setObjectName(name)
        self._value = 0.0
        self._maximum = maximum
        self._display_factor = 1.0  # The box shows the value times this.
        self.plot: Any = None
        self._usual_title = title
        self._title = Line(title)
        self.box = QDoubleSpinBox()
        self.box.setKeyboardTracking(False)
        self.box.setDecimals(3)
        self.box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.box.setStyleSheet("padding: 1px; min-width: 0px;")
        shrinkable(self.box, 62 if beside else 80)
        self.box.valueChanged.connect(lambda typed: self.setValue(typed / self._display_factor))
        self._column = column(self, row(self._title, self.box, *beside, stretch=0))
        self._column.setSpacing(0)
        tooltip(self, tip)

    def value(self) -> float:
        return self._value

    def minimum(self) -> float:
        return 0.0

    def maximum(self) -> float:
        return self._maximum

    def setValue(self, value: float) -> None:
        self.display(min(max(float(value), 0.0), self._maximum))
        self.valueChanged.emit(self._value)

    def display(self, value: float) -> None:
        self._value = value
        self.box.blockSignals(True)
        self.box.setRange(0, max(self._maximum, value) * self._display_factor)
        self.box.setValue(value * self._display_factor)
        self.box.blockSignals(False)
        if self.plot is not None:
            self.plot.place(value)


class ThresholdControl(_Control):
    def __init__(self, name: str, title: str, tip: str, reset: Callable[[], None]) -> None:
        tip += " Blue is this stack, and grey is familiar tissue. Drag the line, or type a value."
        resetter = button("Reset", reset, "Back to the model's calibrated value", f"reset_{name}")
        super().__init__(name, title, tip, 1.0, resetter)

    def mark_idle(self, is_idle: bool) -> None:
        if is_idle:
            symbol = self._usual_title.split()[-1].strip("()")  # The title ends in one, such as (τ_AU).
            self._title.setText(f"{symbol}: not in use")
        else:
            self._title.setText(self._usual_title)

    def set_histogram(self, histogram: Histogram) -> None:
        from .handles import HistogramPlot

        if self.plot is None:
            self.plot = HistogramPlot(self.setValue)
            self._column.addWidget(self.plot)
        self._maximum = histogram.most
        self.plot.draw(histogram)
        self.box.setSingleStep(10 ** math.floor(math.log10(histogram.edges[-1] / 50)))

    def setValue(self, value: float) -> None:
        if self.objectName() != "tau_au":  # EU and DRUE have no upper end.
            self._maximum = max(self._maximum, value)
        super().setValue(value)


class BudgetControl(_Control):
    """The value is in percent of a full HI scan. With an instrument, it is displayed in minutes."""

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
        self.box.blockSignals(True)
        if full_minutes is None:
            unit = "%"
            self._display_factor = 1.0
            self.box.setDecimals(2)
            self.box.setSingleStep(0.1)
        else:
            unit = " min"
            self._display_factor = full_minutes / 100
            self.box.setDecimals(1)
            self.box.setSingleStep(1)
        self.box.setSuffix(unit)
        self.plot.draw(forecast, self._display_factor, unit)
        self.display(self._value)

    def _drag_to(self, percent: float) -> None:
        """Set the budget, rounded to two significant digits in the displayed unit."""
        displayed = float(f"{percent * self._display_factor:.2g}")
        self.setValue(displayed / self._display_factor)
