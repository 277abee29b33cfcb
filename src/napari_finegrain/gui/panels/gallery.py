"""A study at a glance: its cores laid out like the array, and each patient's measure with its interval."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QKeySequence, QPainter, QPixmap, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QComboBox, QDialog, QLineEdit, QTableWidget, QTableWidgetItem, QWidget

from ...report.array_layout import places_on_slides
from ...report.measures import CALL_COLOURS
from ...session.studies import ListedStudy
from ...store.names import THUMBNAIL
from ..plots import GREY, Plot
from ..widgets import NOTE, Table, Text, button, column, row, tooltip

if TYPE_CHECKING:
    from ...report.study_summary import MeasureRow, StudySummary

_TILE = 72


class Gallery(QDialog):
    def __init__(
        self, parent: QWidget, open_core: Callable[[int], None], define: Callable[[str], None]
    ) -> None:
        super().__init__(parent)
        self._open_core = open_core
        self._ranked = list[int]()
        self._study: ListedStudy | None = None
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

    def show_study(self, listed: ListedStudy) -> None:
        self._study = listed
        study = listed.summary
        self.setWindowTitle(f"The study in {listed.folder.name}")
        self._offer_measures(study)
        self.typed.setText("; ".join(study.typed_measures))
        self._ranked = [study.cores.index(core) for core in study.needing_eyes]
        rows = [
            [core.title, core.patient, "ALARM" if core.raised_the_alarm else round(100 * core.unjudged, 1)]
            for core in study.needing_eyes
        ]
        self.ranking.blockSignals(True)
        self.ranking.fill(["Needs a pathologist", "Patient", "Unjudged, %"], rows)
        self.ranking.blockSignals(False)
        self._draw()

    def _offer_measures(self, study: StudySummary) -> None:
        """Show a measure that was just typed, or else one with a cut-off, or else the same as before."""
        shown = self.measure.currentText()
        names = [measure.name for measure in study.measures]
        earlier = {self.measure.itemText(position) for position in range(self.measure.count())}
        new = [name for name in names if earlier and name not in earlier]
        with_cut_off = [measure.name for measure in study.measures if measure.cut_off is not None]
        if new:
            shown = new[0]
        elif with_cut_off and shown not in with_cut_off:
            shown = with_cut_off[0]
        self.measure.clear()
        self.measure.addItems(names)
        self.measure.setCurrentText(shown)

    def _draw(self, _: object = None) -> None:
        assert self._study is not None
        study = self._study.summary
        measure = next(
            (measure for measure in study.measures if measure.name == self.measure.currentText()), None
        )
        core_rows = [core_row for core_row in study.core_rows if core_row.measure == measure]
        self._draw_cores(study, core_rows)
        self._draw_patients(study.patients_by_value(measure) if measure else [])
        sources = dict.fromkeys(
            word for core_row in core_rows for word in core_row.source.split("; ") if word
        )
        sentences = [
            f"These figures rest on: {', '.join(sources)}.",
            study.incomplete_sentence,
            *study.caveats,
        ]
        self.source.setText(" ".join(filter(None, sentences)))

    def _draw_cores(self, study: StudySummary, core_rows: list[MeasureRow]) -> None:
        places = places_on_slides([(core.slide, core.name) for core in study.cores])
        self._positions = {place: position for position, place in enumerate(places)}
        measured = {core_row.group.cores[0]: core_row for core_row in core_rows}
        highest = max((core_row.estimate.value or 0 for core_row in core_rows), default=0) or 1
        self.cores.blockSignals(True)
        current = self.cores.currentRow(), self.cores.currentColumn()
        self.cores.clear()
        self.cores.setRowCount(1 + max(down for down, _ in places))
        self.cores.setColumnCount(1 + max(across for _, across in places))
        for core, place in zip(study.cores, places, strict=True):
            core_row = measured.get(core)
            value = core_row.estimate.value if core_row else None
            words: str = core.status if value is None else f"{value:.3g}"
            if core.raised_the_alarm:
                words = "ALARM"
            picture = QPixmap(str(core.folder / THUMBNAIL)) if core.summary else QPixmap()
            item = QTableWidgetItem(
                _tile(picture, core.title, words, None if value is None else value / highest), ""
            )
            tooltip(
                item,
                f"{core.title}, patient {core.patient or 'unknown'}: {core_row.words if core_row else words}",
            )
            self.cores.setItem(*place, item)
        self.cores.setCurrentCell(*current)
        self.cores.blockSignals(False)

    def _draw_patients(self, rows: list[MeasureRow]) -> None:
        """The rows come by rising value, and those with none come last."""
        unit = rows[0].measure.unit if rows else ""
        cells = [
            [
                patient.group.who,
                patient.words,
                patient.call,
                f"{len(patient.group.counted)} of {len(patient.group.cores)}",
            ]
            for patient in rows
        ]
        self.patients.fill(["Patient", f"{unit} (90%)", "Call", "Cores"], cells)
        for position, patient in enumerate(rows):
            if patient.group.not_counted and (item := self.patients.item(position, 3)):
                tooltip(item, patient.group.not_counted)
        self.bars.clear()
        known = [patient for patient in rows if patient.estimate.value is not None]
        if not known:
            return
        values, lows, highs = np.array([patient.estimate for patient in known], float).T
        places = np.arange(len(known))
        colours = [CALL_COLOURS[patient.call] for patient in known]
        self.bars.addItem(pg.BarGraphItem(x=places, height=values, width=0.8, brushes=colours, pen=None))
        above = np.nan_to_num(highs - values)
        below = np.nan_to_num(values - lows)
        pen = pg.mkPen("#E69F00", width=2)
        self.bars.addItem(pg.ErrorBarItem(x=places, y=values, top=above, bottom=below, beam=0.4, pen=pen))
        if (cut_off := rows[0].measure.cut_off) is not None:
            self.bars.addLine(y=cut_off, pen=pg.mkPen(GREY, style=Qt.PenStyle.DashLine))
        self.bars.getAxis("bottom").setTicks([[], list(enumerate(patient.group.who for patient in known))])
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
