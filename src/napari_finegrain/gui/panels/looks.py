"""Choosing how the scan is shown as tissue: the virtual H&E's two bands, or a mix of coloured ones."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QComboBox, QWidget
from superqt import QRangeSlider

from ...core.bands import Band, band_name
from ...session.state import DockState
from ...stain.rendering import MIX_COLOURS, BandMix, Channel, VirtualStain, infrared_dyes
from ..views import Views
from ..widgets import button, column, heading, row, shrinkable, tooltip

if TYPE_CHECKING:
    from ...report.tissue import TissuePicture

_KINDS = ("Virtual H&E, computed", "False colour, from named bands")
_DYES = ("Nuclei", "Protein")
_DEFAULT_CONTRAST = (0, 100)  # A contrast slider is in percent of the band's own range.


class LookPanel(QWidget):
    def __init__(self, views: Views, state: DockState) -> None:
        super().__init__()
        self._views = views
        self._state = state
        self._tissue: TissuePicture | None = None
        self.kind = QComboBox()
        self.kind.setObjectName("look")
        self.kind.addItems(_KINDS)
        self.kind.activated.connect(self._choose_kind)
        self._colours = list(MIX_COLOURS)
        # These are the bands and contrasts that were last chosen for each kind.
        self._choices: dict[int, tuple[list[Band], list[Any]]] = {}
        self.bands = [QComboBox() for _ in MIX_COLOURS]
        self.contrasts: list[Any] = [QRangeSlider(Qt.Orientation.Horizontal) for _ in MIX_COLOURS]
        self._swatches = [
            button("", partial(self._ask_colour, index), "Its colour") for index in range(len(MIX_COLOURS))
        ]
        self._rows = []
        for swatch, band, contrast in zip(self._swatches, self.bands, self.contrasts, strict=True):
            swatch.setFixedWidth(62)
            shrinkable(band, 105)
            band.activated.connect(self._choose)
            contrast.setRange(-20, 200)
            contrast.setValue(_DEFAULT_CONTRAST)
            contrast.valueChanged.connect(self._choose)
            tooltip(contrast, "The values that show as nothing, and in full")
            self._rows.append(row(swatch, band, contrast, stretch=2))
        column(self, heading("Tissue, computed from the scan"), self.kind, *self._rows)
        state.on("snapshot", self._follow)
        self._follow()

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        self.setEnabled(snapshot is not None)
        if snapshot is not None and snapshot.tissue is not self._tissue:
            self._tissue = snapshot.tissue
            look = self._views.tissue.look(snapshot)
            self.kind.setCurrentIndex(isinstance(look, BandMix))
            self._offer([channel.band for channel in look.channels])

    def _offer(self, chosen: list[Band]) -> None:
        assert self._tissue is not None
        is_mix = bool(self.kind.currentIndex())
        bands = self._tissue.bands
        for index, box in enumerate(self.bands):
            box.clear()
            names = [band_name(band) for band in bands]
            if is_mix and index > 0:
                names.append("none")
            box.addItems(names)
            if index < len(chosen):
                box.setCurrentIndex(bands.index(chosen[index]))
            else:
                box.setCurrentIndex(box.count() - 1)
            self._rows[index].setVisible(is_mix or index < len(_DYES))
            swatch = self._swatches[index]
            if is_mix:
                swatch.setText("")
                swatch.setStyleSheet(f"background: {self._colours[index]};")
            else:
                swatch.setText(_DYES[index] if index < len(_DYES) else "")
                swatch.setStyleSheet("background: none;")

    def _choose_kind(self, is_mix: int) -> None:
        assert self._tissue is not None
        bands = self._tissue.bands
        if is_mix:
            default_bands = list(bands[: len(self.bands)])
        else:
            first_two = (bands * 2)[:2]  # A scan's only band serves twice.
            default_bands = list(infrared_dyes(bands) or first_two)
        default_contrasts = [_DEFAULT_CONTRAST] * len(self.contrasts)
        chosen, contrasts = self._choices.get(is_mix, (default_bands, default_contrasts))
        for contrast, value in zip(self.contrasts, contrasts, strict=True):
            contrast.blockSignals(True)
            contrast.setValue(value)
            contrast.blockSignals(False)
        self._offer(chosen if set(chosen) <= set(bands) else default_bands)
        self._choose()

    def _ask_colour(self, index: int) -> None:
        is_mix = bool(self.kind.currentIndex())
        if not is_mix:
            return
        colour = QColorDialog.getColor(QColor(self._colours[index]), self)
        if colour.isValid():
            self._colours[index] = colour.name()
            self._swatches[index].setStyleSheet(f"background: {colour.name()};")
            self._choose()

    def _choose(self, _: Any = None) -> None:
        if (tissue := self._tissue) is None:
            return
        chosen = {
            index: tissue.bands[box.currentIndex()]
            for index, box in enumerate(self.bands)
            if box.currentIndex() < len(tissue.bands)
        }
        contrasts = [slider.value() for slider in self.contrasts]
        self._choices[self.kind.currentIndex()] = (list(chosen.values()), contrasts)
        is_mix = bool(self.kind.currentIndex())
        look: BandMix | VirtualStain
        if is_mix:
            mix = tissue.band_mix(list(chosen.values()))
            channels = tuple(
                replace(self._stretched(index, channel), colour=self._colours[index])
                for index, channel in zip(chosen, mix.channels, strict=True)
            )
            look = replace(mix, channels=channels)
        else:
            stain = tissue.virtual_stain(chosen[0], chosen[1])
            nuclei = self._stretched(0, stain.nuclei)
            protein = self._stretched(1, stain.protein)
            look = replace(stain, nuclei=nuclei, protein=protein)
        self._views.display.look = look
        self._views.display.prefers_stain = False

    def _stretched(self, index: int, channel: Channel) -> Channel:
        """Return the channel with the range that this row's contrast slider gives it."""
        low, high = self.contrasts[index].value()
        high = max(high, low + 1)
        one_percent = (channel.high - channel.low) / 100
        return replace(channel, low=channel.low + low * one_percent, high=channel.low + high * one_percent)
