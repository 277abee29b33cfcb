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
_USUAL = (0, 100)  # of a contrast slider, in percent of the band's own range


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
        self._choices: dict[int, tuple[list[Band], list[Any]]] = {}  # the bands and contrasts of each kind
        self.contrasts: list[Any]
        self.bands = [QComboBox() for _ in MIX_COLOURS]
        self.contrasts = [QRangeSlider(Qt.Orientation.Horizontal) for _ in MIX_COLOURS]
        self._swatches = [
            button("", partial(self._ask_colour, k), "Its colour") for k in range(len(MIX_COLOURS))
        ]
        self._rows = []
        for swatch, band, contrast in zip(self._swatches, self.bands, self.contrasts, strict=True):
            swatch.setFixedWidth(62)
            shrinkable(band, 105)
            band.activated.connect(self._choose)
            contrast.setRange(-20, 200)
            contrast.setValue(_USUAL)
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
            self._tissue, look = snapshot.tissue, self._views.tissue.look(snapshot)
            self.kind.setCurrentIndex(isinstance(look, BandMix))
            self._offer([channel.band for channel in look.channels])

    def _offer(self, chosen: list[Band]) -> None:
        assert self._tissue is not None
        is_mix = bool(self.kind.currentIndex())
        bands = self._tissue.bands
        for k, box in enumerate(self.bands):
            box.clear()
            box.addItems([*map(band_name, bands), *(["none"] if is_mix and k else [])])
            box.setCurrentIndex(bands.index(chosen[k]) if k < len(chosen) else box.count() - 1)
            self._rows[k].setVisible(is_mix or k < len(_DYES))
            self._swatches[k].setText("" if is_mix or k >= len(_DYES) else _DYES[k])
            self._swatches[k].setStyleSheet(
                f"background: {self._colours[k]};" if is_mix else "background: none;"
            )

    def _choose_kind(self, is_mix: int) -> None:
        assert self._tissue is not None
        bands = self._tissue.bands
        usual = list(bands[: len(self.bands)] if is_mix else infrared_dyes(bands) or (bands * 2)[:2])
        chosen, contrasts = self._choices.get(is_mix, (usual, [_USUAL] * len(self.contrasts)))
        for contrast, value in zip(self.contrasts, contrasts, strict=True):
            contrast.blockSignals(True)
            contrast.setValue(value)
            contrast.blockSignals(False)
        self._offer(chosen if set(chosen) <= set(bands) else usual)
        self._choose()

    def _ask_colour(self, k: int) -> None:
        if (
            self.kind.currentIndex()
            and (colour := QColorDialog.getColor(QColor(self._colours[k]), self)).isValid()
        ):
            self._colours[k] = colour.name()
            self._swatches[k].setStyleSheet(f"background: {colour.name()};")
            self._choose()

    def _choose(self, _: Any = None) -> None:
        if (tissue := self._tissue) is None:
            return
        chosen = {
            k: tissue.bands[box.currentIndex()]
            for k, box in enumerate(self.bands)
            if box.currentIndex() < len(tissue.bands)
        }
        self._choices[self.kind.currentIndex()] = (
            list(chosen.values()),
            [own.value() for own in self.contrasts],
        )
        look: BandMix | VirtualStain
        if self.kind.currentIndex():
            mix = tissue.band_mix(list(chosen.values()))
            channels = zip(chosen, mix.channels, strict=True)
            look = replace(
                mix,
                channels=tuple(
                    replace(self._stretched(k, own), colour=self._colours[k]) for k, own in channels
                ),
            )
        else:
            look = tissue.virtual_stain(chosen[0], chosen[1])
            look = replace(
                look, nuclei=self._stretched(0, look.nuclei), protein=self._stretched(1, look.protein)
            )
        self._views.display.look = look
        self._views.display.prefers_stain = False

    def _stretched(self, k: int, channel: Channel) -> Channel:
        low, high = self.contrasts[k].value()
        span = (channel.high - channel.low) / 100
        return replace(channel, low=channel.low + low * span, high=channel.low + max(high, low + 1) * span)
