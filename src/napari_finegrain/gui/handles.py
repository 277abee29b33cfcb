"""The two plots with a handle: a line across a histogram, and a point along the forecast."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyqtgraph as pg

from .plots import GREY, Plot
from .widgets import ACCENT

if TYPE_CHECKING:
    from ..planning.forecast import Forecast
    from ..session.snapshot import Histogram

_HANDLE_COLOUR = "#E69F00"
_MIN_PERCENT = 0.01


class HistogramPlot(Plot):
    def __init__(self, moved: Callable[[float], None]) -> None:
        super().__init__(44)
        self._last_edge = 1.0
        self._familiar = self._add_bars((*GREY, 120))
        self._this_stack = self._add_bars(ACCENT + "a0")
        pens = {"pen": pg.mkPen(_HANDLE_COLOUR, width=3), "hoverPen": pg.mkPen(_HANDLE_COLOUR, width=5)}
        self._line = pg.InfiniteLine(movable=True, **pens)
        self.addItem(self._line)
        self._line.sigDragged.connect(lambda: moved(round(self._line.value(), 3)))
        self.scene().sigMouseClicked.connect(
            lambda event: moved(round(min(self.clicked_x(event), self._last_edge), 3))
        )

    def _add_bars(self, brush: Any) -> Any:
        return self.plot([0, 1], [0], stepMode="center", fillLevel=0, brush=brush, pen=None)

    def draw(self, histogram: Histogram) -> None:
        self._last_edge = float(histogram.edges[-1])
        self._familiar.setData(histogram.edges, histogram.familiar)
        self._this_stack.setData(histogram.edges, histogram.this_scan)
        self.setXRange(0, self._last_edge, padding=0.03)
        self._line.setBounds((0, self._last_edge))

    def place(self, value: float) -> None:
        self._line.setValue(value)


class ForecastPlot(Plot):
    """The x axis is the logarithm of the budget in percent, since most of the gain comes in the first few."""

    def __init__(self, moved: Callable[[float], None]) -> None:
        super().__init__(104, left_axis=True)
        self._moved = moved
        self._placing = False
        self._x = np.linspace(math.log10(_MIN_PERCENT), 2, 120)
        self._y: Any = np.zeros_like(self._x)
        self._low = self.plot(pen=None)
        self._high = self.plot(pen=None)
        self.addItem(pg.FillBetweenItem(self._low, self._high, brush=ACCENT + "40"))
        self._certainty = self.plot(pen=pg.mkPen(GREY, width=1.5, dash=(3, 2)))
        self._accuracy = self.plot(pen=pg.mkPen(ACCENT, width=2))
        self.point = pg.TargetItem(
            size=14, symbol="o", pen=_HANDLE_COLOUR, brush=_HANDLE_COLOUR, hoverBrush="#F0E442"
        )
        self.addItem(self.point)
        self.point.sigPositionChanged.connect(lambda point: self._drag_to(point.pos().x()))
        self.scene().sigMouseClicked.connect(lambda event: self._drag_to(self.clicked_x(event)))
        self.setXRange(self._x[0], self._x[-1], padding=0.05)
        self.plotItem.getAxis("left").setWidth(26)

    def draw(self, forecast: Forecast, per_percent: float, unit: str) -> None:
        percents = 10**self._x
        accuracy = np.interp(percents, forecast.percents, forecast.accuracy_gains)
        certainty = np.interp(percents, forecast.percents, forecast.certainty_gains)
        low, high = forecast.interval(accuracy)
        self._accuracy.setData(self._x, 100 * accuracy)
        self._certainty.setData(self._x, 100 * certainty)
        self._low.setData(self._x, 100 * low.clip(0))
        self._high.setData(self._x, 100 * high)
        self.setYRange(0, max(1, 100 * high.max(), 100 * certainty.max()), padding=0.16)
        self._y = 100 * accuracy
        # The ticks lie at the powers of ten in the displayed unit.
        shift = math.log10(per_percent)
        powers = range(math.ceil(self._x[0] + shift), math.floor(self._x[-1] + shift) + 1)
        ticks = [(power - shift, f"{10.0**power:g}{unit}") for power in powers]
        self.plotItem.getAxis("bottom").setTicks([ticks])

    def place(self, percent: float) -> None:
        x = math.log10(min(max(percent, _MIN_PERCENT), 100))
        self._placing = True
        self.point.setPos(x, float(np.interp(x, self._x, self._y)))
        self._placing = False

    def _drag_to(self, x: float) -> None:
        if not self._placing:
            self._moved(0 if x < self._x[0] else 10 ** min(x, 2))
