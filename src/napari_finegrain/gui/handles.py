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

_HANDLE = "#E69F00"
_LEAST_PERCENT = 0.01


class HistogramPlot(Plot):
    def __init__(self, moved: Callable[[float], None]) -> None:
        super().__init__(44)
        self._top = 1.0
        self._familiar, self._own = (
            self.plot([0, 1], [0], stepMode="center", fillLevel=0, brush=brush, pen=None)
            for brush in ((*GREY, 120), ACCENT + "a0")
        )
        pens = {"pen": pg.mkPen(_HANDLE, width=3), "hoverPen": pg.mkPen(_HANDLE, width=5)}
        self._line = pg.InfiniteLine(movable=True, **pens)
        self.addItem(self._line)
        self._line.sigDragged.connect(lambda: moved(round(self._line.value(), 3)))
        self.scene().sigMouseClicked.connect(lambda e: moved(round(min(self.clicked_x(e), self._top), 3)))

    def draw(self, histogram: Histogram) -> None:
        self._top = float(histogram.edges[-1])
        self._familiar.setData(histogram.edges, histogram.familiar)
        self._own.setData(histogram.edges, histogram.own)
        self.setXRange(0, self._top, padding=0.03)
        self._line.setBounds((0, self._top))

    def place(self, value: float) -> None:
        self._line.setValue(value)


class ForecastPlot(Plot):
    """Against the logarithm of the budget in percent, since most of the gain comes in the first few."""

    def __init__(self, moved: Callable[[float], None]) -> None:
        super().__init__(104, left_axis=True)
        self._moved = moved
        self._placing = False
        self._x = np.linspace(math.log10(_LEAST_PERCENT), 2, 120)
        self._y: Any = np.zeros_like(self._x)
        self._low = self.plot(pen=None)
        self._high = self.plot(pen=None)
        self.addItem(pg.FillBetweenItem(self._low, self._high, brush=ACCENT + "40"))
        self._certainty = self.plot(pen=pg.mkPen(GREY, width=1.5, dash=(3, 2)))
        self._accuracy = self.plot(pen=pg.mkPen(ACCENT, width=2))
        self.point = pg.TargetItem(size=14, symbol="o", pen=_HANDLE, brush=_HANDLE, hoverBrush="#F0E442")
        self.addItem(self.point)
        self.point.sigPositionChanged.connect(lambda point: self._drag_to(point.pos().x()))
        self.scene().sigMouseClicked.connect(lambda event: self._drag_to(self.clicked_x(event)))
        self.setXRange(self._x[0], self._x[-1], padding=0.05)
        self.plotItem.getAxis("left").setWidth(26)

    def draw(self, forecast: Forecast, per_percent: float, unit: str) -> None:
        accuracy, certainty = (
            np.interp(10**self._x, forecast.percents, each)
            for each in (forecast.accuracy_gains, forecast.certainty_gains)
        )
        low, high = forecast.interval(accuracy)
        curves = self._accuracy, self._certainty, self._low, self._high
        for curve, gains in zip(curves, (accuracy, certainty, low.clip(0), high), strict=True):
            curve.setData(self._x, 100 * gains)
        self.setYRange(0, max(1, 100 * high.max(), 100 * certainty.max()), padding=0.16)
        self._y = 100 * accuracy
        shift = math.log10(per_percent)
        powers = range(math.ceil(self._x[0] + shift), math.floor(self._x[-1] + shift) + 1)
        self.plotItem.getAxis("bottom").setTicks([[(k - shift, f"{10.0**k:g}{unit}") for k in powers]])

    def place(self, percent: float) -> None:
        x = math.log10(min(max(percent, _LEAST_PERCENT), 100))
        self._placing = True
        self.point.setPos(x, float(np.interp(x, self._x, self._y)))
        self._placing = False

    def _drag_to(self, x: float) -> None:
        if not self._placing:
            self._moved(0 if x < self._x[0] else 10 ** min(x, 2))
