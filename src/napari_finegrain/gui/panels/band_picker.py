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
        self._at = np.zeros(0)
        self._lines: list[Any] = []
        self.plot = Plot(130)
        self.which = RadioButtons(choices=["HI", "LI"], orientation="horizontal")
        self.which.value = "HI"
        self.plot.plotItem.setMouseEnabled(True, False)
        self.plot.scene().sigMouseClicked.connect(lambda event: self.toggle(self.plot.clicked_x(event)))
        column(self, row(Text("A click picks a band for"), self.which.native, stretch=0), self.plot)
        for field in (hi, li):
            field.changed.connect(self._mark)
        self.hide()

    def show_spectra(self, bands: Sequence[Band], means: Mapping[TissueClass, Array]) -> None:
        named = any(isinstance(band, str) for band in bands)
        self._bands = list(bands)
        self._at = np.array(range(len(bands)) if named else bands, float)
        self.plot.clear()
        order = np.argsort(self._at)
        for entry, mean in means.items():
            self.plot.plot(self._at[order], mean[order], pen=pg.mkPen(entry.colour, width=1.5))
        self.plot.plotItem.getAxis("bottom").setTicks(
            [list(enumerate(map(band_name, bands)))] if named else None
        )
        self._mark()
        self.show()

    def toggle(self, x: float) -> None:
        field = self._fields[self.which.value]
        nearest = int(np.abs(self._at - x).argmin())
        chosen = list(parse_bands(field.value))
        if (held := find_band(self._bands[nearest], chosen)) is None:
            chosen.append(self._bands[nearest])
        else:
            del chosen[held]
        field.value = band_names(chosen)

    def _mark(self, _: object = None) -> None:
        for line in self._lines:
            self.plot.removeItem(line)
        pens = {"HI": pg.mkPen(GREY, width=1), "LI": pg.mkPen(ACCENT, width=3)}
        found = (
            (name, find_band(band, self._bands))
            for name, field in self._fields.items()
            for band in parse_bands(field.value)
        )
        self._lines = [pg.InfiniteLine(self._at[k], pen=pens[name]) for name, k in found if k is not None]
        for line in self._lines:
            self.plot.addItem(line)
