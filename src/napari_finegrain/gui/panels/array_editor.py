"""A microarray's names over its slide, to be checked and mended before anything is analysed."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QDialog, QWidget

from ...core.errors import FinegrainError
from ...io.atomic import refuse_to_replace
from ...io.cores_table import Core
from ...microarray.dearray import Dearrayed, named, table_for_slide, write_named
from ...microarray.finding import Found
from ...microarray.lab_map import MappedCore, read_map
from ...microarray.naming import CORNERS, MapOrientation
from ...microarray.overview import Overview
from ..widgets import NOTE, PROBLEM, Text, ask_path, button, column, row

_BLUE = "#0040FF"
_HINT = "Drag a dot to move its core. Double-click a core to remove it, or bare slide to add one."
_LAYOUTS = [
    None,
    *(MapOrientation(corner, is_turned) for is_turned, corner in product((False, True), CORNERS)),
]


class ArrayEditor(QDialog):
    def __init__(
        self,
        parent: QWidget,
        overview: Overview,
        found_cores: Found,
        saved: Callable[[Path], None],
        study: Path | None = None,
    ) -> None:
        """With a `study`, the table goes into that study's folder."""
        super().__init__(parent)
        self._study = study
        self.setWindowTitle(f"The cores of {overview.path.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._overview = overview
        self._radius = found_cores.radius
        self._saved = saved
        self._map: list[MappedCore] | None = None
        self._refusal = ""  # of the last map that was chosen
        self._inputs = [overview.path]
        self._dots = list[Any]()
        self._names = list[Any]()
        self.result_shown: Dearrayed | None = None
        self.slide = pg.PlotWidget(background="w", enableMenu=False)
        self.slide.plotItem.hideAxis("left")
        self.slide.plotItem.hideAxis("bottom")
        self.slide.setAspectLocked()
        self.slide.invertY()
        self.slide.addItem(pg.ImageItem(overview.picture, axisOrder="row-major", levels=(0, 255)))
        self.slide.autoRange()
        self.slide.scene().sigMouseClicked.connect(self._clicked)
        self.first_cell = QComboBox()
        choices = [layout.words if layout else "where the gaps say" for layout in _LAYOUTS]
        self.first_cell.addItems([f"First cell: {words}" for words in choices])
        self.first_cell.currentIndexChanged.connect(self._rename)
        self.notes = Text()
        title = "Save the table…" if overview.is_stain else "Save the table and analyse…"
        self._save = button(title, self._write, name="array_save")
        controls = row(button("The lab's map…", self._ask_map, name="array_map"), self.first_cell, self._save)
        column(self, Text(_HINT), self.slide, self.notes, controls, margin=6).setStretch(1, 1)
        self.resize(900, 700)
        for y, x in found_cores.centres + 0.5:
            self._add(x, y)
        self._rename()

    def _add(self, x: float, y: float) -> None:
        dot = pg.TargetItem((x, y), size=9, symbol="o", pen="w", brush=_BLUE)
        self._dots.append(dot)
        dot.sigPositionChangeFinished.connect(self._rename)
        self.slide.addItem(dot)

    def _clicked(self, event: Any) -> None:
        if event.double():
            point = self.slide.plotItem.vb.mapSceneToView(event.scenePos())
            near = [dot for dot in self._dots if (dot.pos() - point).length() < self._radius]
            if near:
                self._dots.remove(near[0])
                self.slide.removeItem(near[0])
            else:
                self._add(point.x(), point.y())
            self._rename()

    def _ask_map(self) -> None:
        for path in ask_path(self, "The lab's map", patterns="Sheets (*.csv *.xlsx *.tsv *.txt)"):
            try:
                self._map = read_map(path)
                self._refusal = ""
            except FinegrainError as error:
                self._map = None
                self._refusal = f"{error} Until then, no core has a patient."
            self._inputs.append(path)
            self._rename()

    def _rename(self, _: object = None) -> None:
        while self._names:
            self.slide.removeItem(self._names.pop())
        centres = np.reshape([(dot.pos().y(), dot.pos().x()) for dot in self._dots], (-1, 2)) - 0.5
        layout = _LAYOUTS[self.first_cell.currentIndex()]
        self.result_shown = None
        try:
            self.result_shown = named(self._overview, centres, self._radius, self._map, layout)
            self._tell(self._refusal or " ".join(self.result_shown.notes), PROBLEM if self._refusal else NOTE)
        except FinegrainError as error:
            # The command line's option means nothing in this dialog.
            without_option, _, _ = str(error).partition(" (--corner")
            self._tell(without_option.rstrip(".") + ".", PROBLEM)
        self._save.setEnabled(self.result_shown is not None)
        if self.result_shown:
            for core in self.result_shown.cores:
                self._draw_name(core)

    def _draw_name(self, core: Core) -> None:
        if not core.box_um:
            return
        x, y, width, height = np.divide(core.box_um, self._overview.pixel_um)
        name = pg.TextItem(f"{core.name} {core.patient}".strip(), _BLUE, anchor=(0.5, 1.1), fill="#FFFFFFB0")
        name.setPos(x + width / 2, y + height / 2)
        corners_x = x + width * np.array([0, 1, 1, 0, 0])
        corners_y = y + height * np.array([0, 0, 1, 1, 0])
        box = pg.PlotCurveItem(corners_x, corners_y, pen=_BLUE)
        for item in (box, name):
            self._names.append(item)
            self.slide.addItem(item)

    def _tell(self, text: str, style: str) -> None:
        self.notes.setStyleSheet(style)
        self.notes.setText(text)

    def _write(self) -> None:
        assert self.result_shown is not None
        scan = self._overview.path
        slide = scan.name.partition(".")[0]
        suggestion = scan.with_name(f"{slide}-cores.csv")
        if self._study:
            paths = [suggestion]
        else:
            paths = ask_path(self, "Save the cores table", "new", "Tables (*.csv)", suggestion)
        for path in paths:
            cores = self.result_shown.cores
            try:
                if self._study:
                    path = table_for_slide(self._study, slide)
                    cores = tuple(replace(core, slide=slide) for core in cores)
                refuse_to_replace([path], self._inputs)
                write_named(path, self._overview, cores)
            except FinegrainError as error:
                self._tell(str(error), PROBLEM)
                return
            self._saved(path)
            self.close()
