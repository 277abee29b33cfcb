"""Picking bands on a plot of each class's mean spectrum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from magicgui.widgets import LineEdit, RadioButtons
from qtpy.QtWidgets import QWidget

from ...core.arrays import Array
from ...core.bands import Band, band_name, band_names, find_band, parse_bands
from ...core.classes import TissueClass
from ..plots import GREY, Plot
from ..widgets import ACCENT, Text, column, row


class BandPicker(QWidget):
    """A click adds the nearest band to the chosen field, or takes it out."""

    def __init__(self, hi: LineEdit, li: LineEdit) -> None:
        super().__init__()
        self._fields = {"HI": hi, "LI": li}
        self._bands = list[Band]()
        self._positions = np.zeros(0)
        self._lines: list[Any] = []
        self.plot = Plot(130)
        self.which = RadioButtons(choices=["HI", "LI"], orientation="horizontal")
        self.which.value = "HI"
        self.plot.plotItem.setMouseEnabled(True, False)
        self.plot.scene().sigMouseClicked.connect(lambda event: self.toggle(self.plot.clicked_x(event)))
        column(self, row(Text("A click picks a band for"), self.which.native, stretch=0), self.plot)
        for field in (hi, li):
            field.changed.connect(self._draw_chosen)
        self.hide()

    def show_spectra(self, bands: Sequence[Band], means: Mapping[TissueClass, Array]) -> None:
        are_named = any(isinstance(band, str) for band in bands)
        self._bands = list(bands)
        self._positions = np.array(range(len(bands)) if are_named else bands, float)
        self.plot.clear()
        order = np.argsort(self._positions)
        for tissue_class, mean in means.items():
            self.plot.plot(self._positions[order], mean[order], pen=pg.mkPen(tissue_class.colour, width=1.5))
        ticks = [list(enumerate(map(band_name, bands)))] if are_named else None
        self.plot.plotItem.getAxis("bottom").setTicks(ticks)
        self._draw_chosen()
        self.show()

    def toggle(self, x: float) -> None:
        field = self._fields[self.which.value]
        nearest = int(np.abs(self._positions - x).argmin())
        chosen = list(parse_bands(field.value))
        index = find_band(self._bands[nearest], chosen)
        if index is None:
            chosen.append(self._bands[nearest])
        else:
            del chosen[index]
        field.value = band_names(chosen)

    def _draw_chosen(self, _: object = None) -> None:
        for line in self._lines:
            self.plot.removeItem(line)
        pens = {"HI": pg.mkPen(GREY, width=1), "LI": pg.mkPen(ACCENT, width=3)}
        lines = []
        for name, field in self._fields.items():
            for band in parse_bands(field.value):
                index = find_band(band, self._bands)
                if index is not None:
                    lines.append(pg.InfiniteLine(self._positions[index], pen=pens[name]))
        self._lines = lines
        for line in self._lines:
            self.plot.addItem(line)
