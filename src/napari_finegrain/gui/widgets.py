"""Small building blocks of the panels. Users' text is always shown as plain text."""

import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from magicgui.widgets import Container, Widget
from qtpy.QtCore import QEvent, QObject, Qt, QUrl
from qtpy.QtGui import QColor, QDesktopServices, QIcon, QPixmap
from qtpy.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QMenu,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from ..io.stain_names import STAIN_SUFFIXES
from ..session import memory
from ..session.tasks import TaskQueue

ALARM = "background: #AA3377; color: white; font-weight: bold; padding: 6px; border-radius: 3px;"
PROBLEM = "background: #FFE0D0; color: #5A1A00; padding: 6px; border-radius: 3px;"
NOTE = "background: #FFF4D6; color: #403000; padding: 4px; border-radius: 3px;"
ACCENT = "#3399DD"
_ROW_HEIGHT = 18  # A table's row is this many screen pixels high.


class Text(QLabel):
    """This label wraps its text, and hides while it is empty."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setMinimumWidth(1)  # A long path must not widen the dock.
        self.setStyleSheet(style)
        self.setText(text)

    def setText(self, text: str | None) -> None:
        super().setText(text or "")
        if not text or self.parent() is not None:
            self.setVisible(bool(text))


class Line(QLabel):
    """This label is always one line high, so that nothing moves when its text changes."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setStyleSheet(style)
        self.setText(text)

    def setText(self, text: str | None) -> None:
        super().setText(" ".join((text or "").split()))
        tooltip(self, self.text())


def menu_button(
    title: str, tip: str, actions: Mapping[str, Callable[[], object]], name: str = ""
) -> QPushButton:
    chooser = QPushButton(title)
    chooser.setObjectName(name)
    menu = QMenu(chooser)
    for text, action in actions.items():
        menu.addAction(text, action)
    chooser.setMenu(menu)
    tooltip(chooser, tip)
    return chooser


def heading(text: str) -> QLabel:
    return Text(text, "font-weight: bold; margin-top: 6px;")


def tooltip(widget: Any, text: str) -> None:
    widget.setToolTip(f"<p>{html.escape(text)}</p>")


def button(text: str, action: Callable[[], object], tip: str = "", name: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setObjectName(name)
    widget.setMinimumWidth(40)  # A long caption must not widen the dock.
    widget.clicked.connect(lambda: action())
    if tip:
        tooltip(widget, tip)
    return widget


def row(*widgets: QWidget, stretch: int | None = None) -> QWidget:
    """Return the widgets side by side. The one at position `stretch` takes the spare width."""
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(3)
    for position, widget in enumerate(widgets):
        layout.addWidget(widget, int(position == stretch))
    return holder


def column(holder: QWidget, *widgets: QWidget, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def form(*fields: Widget) -> Container[Any]:
    container: Container[Any] = Container(widgets=fields)
    container.margins = (0, 0, 0, 0)
    for field in fields:
        shrinkable(field.native)
    return container


class _NoWheel(QObject):
    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False


def shrinkable(widget: QWidget, width: int | None = None) -> None:
    """Keep the widget from widening the dock, and from changing its value when the panel scrolls past."""
    if width is None:
        widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        widget.setMinimumWidth(60)
    else:
        widget.setFixedWidth(width)
    widget.installEventFilter(_NoWheel(widget))
    if isinstance(widget, QComboBox):
        widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)


def scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setWidget(panel)
    return area


class Notices(QScrollArea):
    """This area is as tall as what it holds.

    It lies at a dock's foot, so that a message moves none of the controls above.
    """

    def __init__(self, *widgets: QWidget) -> None:
        super().__init__()
        self._content = QWidget()
        column(self._content, *widgets).setSpacing(2)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(self._content)

    def event(self, event: Any) -> bool:
        may_have_resized = event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize)
        if may_have_resized and (dock := self.parentWidget()):
            height = self._content.heightForWidth(self.contentsRect().width())
            height = max(height, self._content.minimumSizeHint().height()) + 2 * self.frameWidth()
            self.setFixedHeight(min(height, dock.height() // 2))
        return super().event(event)


def swatch(colour: str) -> QIcon:
    picture = QPixmap(12, 12)
    picture.fill(QColor(colour))
    return QIcon(picture)


class Table(QTableWidget):
    """This table is read-only. With no `height`, it is as tall as its rows."""

    def __init__(self, height: int | None = None) -> None:
        super().__init__()
        self._fits_its_rows = height is None
        self.setFixedHeight(height or 0)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        if self._fits_its_rows:
            self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        else:
            self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setStyleSheet(
            "QHeaderView::section { padding: 1px 0px; } QTableView::item { padding: 0px; }"
            "QHeaderView::up-arrow, QHeaderView::down-arrow { width: 0px; }"
        )
        rows_header = self.verticalHeader()
        header = self.horizontalHeader()
        assert rows_header is not None
        assert header is not None
        self.header = header
        rows_header.hide()
        rows_header.setMinimumSectionSize(16)
        rows_header.setDefaultSectionSize(_ROW_HEIGHT)
        self.header.setMinimumSectionSize(24)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        if self._fits_its_rows:
            self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def fill(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[object]],
        colours: Sequence[str] = (),
        wide: int = 0,
    ) -> None:
        """Show these rows, and give the spare width to the column `wide`.

        Numbers sort as numbers. Each row's first cell knows its position in `rows`.
        """
        was_sorting = self.isSortingEnabled()
        self.setSortingEnabled(False)
        self.setColumnCount(len(header))
        self.setHorizontalHeaderLabels(header)
        self.setRowCount(len(rows))
        for position, cells in enumerate(rows):
            for col, cell in enumerate(cells):
                item = QTableWidgetItem()
                item.setData(Qt.ItemDataRole.DisplayRole, cell)
                item.setData(Qt.ItemDataRole.UserRole, position)
                tooltip(item, str(cell))
                if col == 0 and colours:
                    item.setIcon(swatch(colours[position]))
                self.setItem(position, col, item)
        # Qt's own fit leaves room for a sort arrow in every column, which a narrow dock cannot spare.
        for col, title in enumerate(header):
            texts = [title, *(str(cells[col]) for cells in rows[:100])]
            icon_width = 20 if col == 0 and colours else 0
            self.header.setSectionResizeMode(col, QHeaderView.ResizeMode.Interactive)
            text_width = max(map(self.fontMetrics().horizontalAdvance, texts))
            self.setColumnWidth(col, text_width + 12 + icon_width)
        self.header.setSectionResizeMode(wide, QHeaderView.ResizeMode.Stretch)
        self.setSortingEnabled(was_sorting)
        if self._fits_its_rows:
            height = self.header.sizeHint().height() + _ROW_HEIGHT * len(rows) + 4
            self.setFixedHeight(height if rows else 0)

    def position(self, shown_row: int | None = None) -> int | None:
        """Return the position of this row, or of the selected one, among the rows as they were given."""
        item = self.item(self.currentRow() if shown_row is None else shown_row, 0)
        return None if item is None else int(item.data(Qt.ItemDataRole.UserRole))


class ProgressRow(QWidget):
    """This row shows a queue's progress and its Cancel button.

    It keeps its room, so that nothing jumps under the mouse.
    """

    def __init__(self, tasks: TaskQueue, cancel: Callable[[], None], name: str) -> None:
        super().__init__()
        self._tasks = tasks
        self._bar = QProgressBar()
        self._bar.setRange(0, 1000)
        self._cancel = button("Cancel", cancel, name=name)
        column(self, row(self._bar, self._cancel, stretch=0))
        tasks.progressed.connect(self._progress)
        tasks.changed.connect(self._follow)
        self._follow()

    def _progress(self, share: float, stage: str) -> None:
        self._bar.setValue(round(1000 * share))
        self._bar.setFormat(stage)

    def _follow(self) -> None:
        self._cancel.setEnabled(self._tasks.busy)
        self._progress(0, "Working…" if self._tasks.busy else "Ready")


def ask_path(
    parent: QWidget, title: str, kind: str = "file", patterns: str = "", suggestion: Path | None = None
) -> list[Path]:
    """Return the paths that the user chooses, or none on a cancel. `kind` is file, files, folder or new."""
    start = str(suggestion or memory.recall("folder") or Path.home())
    if kind == "files":
        names = QFileDialog.getOpenFileNames(parent, title, start, patterns)[0]
    elif kind == "folder":
        names = [QFileDialog.getExistingDirectory(parent, title, start)]
    elif kind == "new":
        names = [QFileDialog.getSaveFileName(parent, title, start, patterns)[0]]
    else:
        names = [QFileDialog.getOpenFileName(parent, title, start, patterns)[0]]
    paths = [Path(name) for name in names if name]
    if paths:
        memory.remember("folder", paths[0].parent)
    return paths


def stain_patterns() -> str:
    patterns = " ".join(f"*{suffix}" for suffix in STAIN_SUFFIXES)
    return f"Stains ({patterns});;All files (*)"


def scan_patterns() -> str:
    from ..io.images import IMAGE_SUFFIXES

    patterns = " ".join(f"*{suffix}" for suffix in IMAGE_SUFFIXES)
    return f"Scans and reviews (summary.json {patterns});;All files (*)"


def unused_model_file(folder: Path, stem: str = "model") -> Path:
    """Return the first of model, model-2, … that has neither a file nor a training folder."""
    path = folder / f"{stem}.finegrain"
    number = 1
    while path.exists() or path.with_name(f"{path.stem}-training").exists():
        number += 1
        path = folder / f"{stem}-{number}.finegrain"
    return path


def with_model_suffix(path: Path) -> Path:
    if path.suffix == ".finegrain":
        return path
    return path.with_name(f"{path.name}.finegrain")


def open_page(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path.absolute())))
