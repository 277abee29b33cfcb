"""A study at a glance: its cores laid out like the array, and each patient's measure with its interval."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QKeySequence, QPainter, QPixmap, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QComboBox, QDialog, QLineEdit, QTableWidget, QTableWidgetItem, QWidget

from ...report.array_layout import needing_eyes, places_of
from ...report.measures import CALL_COLOURS, MeasureRow, patients_of
from ...session.batches import ListedBatch
from ...store.names import THUMBNAIL
from ..plots import GREY, Plot
from ..widgets import NOTE, Table, Text, button, column, row, tooltip

_TILE = 72


class Gallery(QDialog):
    def __init__(
        self, parent: QWidget, open_core: Callable[[int], None], define: Callable[[str], None]
    ) -> None:
        super().__init__(parent)
        self._open_core = open_core
        self._ranked = list[int]()
        self._batch: ListedBatch | None = None
        self._positions: dict[tuple[int, int], int] = {}
        self.measure = QComboBox()
        self.typed = QLineEdit()
        self.source = Text(style=NOTE)
        self.measure.activated.connect(self._draw)
        self.typed.setPlaceholderText("More measures and cut-offs, such as: A > 30; ratio = A / B")
        self.typed.returnPressed.connect(lambda: define(self.typed.text()))
        self.cores = QTableWidget()
        self.cores.setIconSize(QSize(_TILE, _TILE))
        self.cores.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.cores.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.cores.setStyleSheet("QTableView::item { padding: 0px; }")
        for header in (self.cores.horizontalHeader(), self.cores.verticalHeader()):
            assert header is not None
            header.hide()
            header.setDefaultSectionSize(_TILE + 8)
        self.cores.currentCellChanged.connect(self._open_current)
        self.bars = Plot(190, left_axis=True)
        self.patients = Table(150)
        self.ranking = Table(130)
        self.ranking.currentCellChanged.connect(self._open_ranked)
        following = button("Next that needs me (N)", self._next, name="gallery_next")
        following.setAutoDefault(False)  # Enter belongs to the measures
        QShortcut(QKeySequence("N"), self).activated.connect(following.click)
        side = QWidget()
        side.setFixedWidth(380)
        column(side, self.bars, self.patients, self.ranking, following).addStretch()
        top = row(self.measure, self.typed, stretch=1)
        column(self, top, row(self.cores, side, stretch=0), self.source, margin=6).setStretch(1, 1)
        self.resize(1000, 640)

    def show_batch(self, batch: ListedBatch) -> None:
        self._batch, chosen = batch, self.measure.currentText()
        self.setWindowTitle(f"The study in {batch.folder.name}")
        names = list(dict.fromkeys(own.measure.name for own in batch.measures))
        earlier = {self.measure.itemText(k) for k in range(self.measure.count())}
        asked = [own.measure.name for own in batch.measures if own.measure.cut_off is not None]
        new = [name for name in names if earlier and name not in earlier]
        self.measure.clear()
        self.measure.addItems(names)
        self.measure.setCurrentText([*new, *([chosen] if chosen in asked else asked), chosen][0])
        self.typed.setText("; ".join(batch.recipe.measures if batch.recipe else ()))
        self._ranked = needing_eyes(batch.rows)
        ranked = [batch.rows[k] for k in self._ranked]
        self.ranking.blockSignals(True)
        self.ranking.fill(
            ["Needs a pathologist", "Patient", "Unjudged, %"],
            [
                [
                    own["core"],
                    own["patient"],
                    "ALARM" if own["unfamiliar"] else round(100 * own["unjudged"], 1),
                ]
                for own in ranked
            ],
        )
        self.ranking.blockSignals(False)
        self._draw()

    def _draw(self, _: object = None) -> None:
        assert self._batch is not None
        rows = [own for own in self._batch.measures if own.measure.name == self.measure.currentText()]
        cores = [own for own in rows if own.core]
        self._draw_cores(self._batch, {own.core: own for own in cores})
        self._draw_patients(patients_of(rows))
        sources = dict.fromkeys(word for own in cores for word in own.source.split("; ") if word)
        caveats = dict.fromkeys(own.get("model_caveats", "") for own in self._batch.rows)
        self.source.setText(
            " ".join([f"These figures rest on: {', '.join(sources)}.", *filter(None, caveats)])
        )

    def _draw_cores(self, batch: ListedBatch, measured: dict[str, MeasureRow]) -> None:
        places = places_of([entry.core for entry in batch.entries])
        self._positions = {place: k for k, place in enumerate(places)}
        self.cores.blockSignals(True)
        current = self.cores.currentRow(), self.cores.currentColumn()
        self.cores.clear()
        self.cores.setRowCount(1 + max(place[0] for place in places))
        self.cores.setColumnCount(1 + max(place[1] for place in places))
        most = max((own.estimate.value or 0 for own in measured.values()), default=0) or 1
        for entry, figures, place in zip(batch.entries, batch.rows, places, strict=True):
            own = measured.get(entry.core)
            value = own.estimate.value if own else None
            has_result = "unjudged" in figures
            words = (
                "ALARM"
                if figures.get("unfamiliar")
                else figures["status"]
                if value is None
                else f"{value:.3g}"
            )
            picture = QPixmap(str(batch.folder / entry.folder / THUMBNAIL)) if has_result else QPixmap()
            item = QTableWidgetItem(
                _tile(picture, entry.core, words, None if value is None else value / most), ""
            )
            tooltip(
                item, f"{entry.core}, patient {entry.patient or 'unknown'}: {own.words if own else words}"
            )
            self.cores.setItem(*place, item)
        self.cores.setCurrentCell(*current)
        self.cores.blockSignals(False)

    def _draw_patients(self, rows: list[MeasureRow]) -> None:
        names = [own.who for own in rows]
        calls = [own.call for own in rows]
        unit = rows[0].measure.unit if rows else ""
        header = ["Patient", f"{unit} (90% interval)", "Call"]
        self.patients.fill(
            header, [[name, own.words, call] for name, own, call in zip(names, rows, calls, strict=True)]
        )
        self.bars.clear()
        if not (known := [own.estimate for own in rows if own.estimate.value is not None]):
            return
        values, lows, highs = np.array(known, float).T
        places = np.arange(len(known))
        colours = [CALL_COLOURS[call] for call in calls[: len(known)]]
        self.bars.addItem(pg.BarGraphItem(x=places, height=values, width=0.8, brushes=colours, pen=None))
        above = np.nan_to_num(highs - values)
        below = np.nan_to_num(values - lows)
        self.bars.addItem(
            pg.ErrorBarItem(
                x=places, y=values, top=above, bottom=below, beam=0.4, pen=pg.mkPen("#E69F00", width=2)
            )
        )
        if (cut_off := rows[0].measure.cut_off) is not None:
            self.bars.addLine(y=cut_off, pen=pg.mkPen(GREY, style=Qt.PenStyle.DashLine))
        self.bars.getAxis("bottom").setTicks([[], list(enumerate(names[: len(known)]))])
        self.bars.setLabel("left", unit)

    def _open_current(self, down: int, across: int, *_: int) -> None:
        if (position := self._positions.get((down, across))) is not None:
            self._open_core(position)

    def _open_ranked(self, shown_row: int, *_: int) -> None:
        if 0 <= shown_row < len(self._ranked):
            self.cores.setCurrentCell(*list(self._positions)[self._ranked[shown_row]])

    def _next(self) -> None:
        if self._ranked:
            self.ranking.setCurrentCell((self.ranking.currentRow() + 1) % len(self._ranked), 0)


def _tile(picture: QPixmap, name: str, words: str, level: float | None) -> QIcon:
    """The frame's colour is the measure, from 0 to the study's highest."""
    tile = QPixmap(_TILE, _TILE)
    tile.fill(pg.mkColor("#DDDDDD") if level is None else pg.colormap.get("viridis").map(level, "qcolor"))
    painter = QPainter(tile)
    inside = tile.rect().adjusted(4, 4, -4, -18)
    if not picture.isNull():
        picture = picture.scaled(
            inside.size(), Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        )
        painter.drawPixmap(inside.center() - picture.rect().center(), picture)
    painter.setPen(pg.mkColor("w" if level is not None and level < 0.6 else "k"))
    font = painter.font()
    font.setPixelSize(10)
    painter.setFont(font)
    caption = painter.fontMetrics().elidedText(f"{name}: {words}", Qt.TextElideMode.ElideLeft, _TILE - 2)
    painter.drawText(tile.rect().adjusted(0, _TILE - 17, 0, 0), Qt.AlignmentFlag.AlignCenter, caption)
    painter.end()
    return QIcon(tile)
