"""Small building blocks of the panels. Users' text is always shown as plain text."""

import html
from collections.abc import Callable, Mapping, Sequence
from itertools import count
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


class Text(QLabel):
    """Wraps, and hides while it is empty."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setMinimumWidth(1)  # a long path must not widen the dock
        self.setStyleSheet(style)
        self.setText(text)

    def setText(self, text: str | None) -> None:
        super().setText(text or "")
        if not text or self.parent() is not None:
            self.setVisible(bool(text))


class Line(QLabel):
    """Always one line high, so that nothing moves when its text changes."""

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
    widget.setMinimumWidth(40)  # a long caption must not widen the dock
    widget.clicked.connect(lambda: action())
    if tip:
        tooltip(widget, tip)
    return widget


def row(*widgets: QWidget, stretch: int | None = None) -> QWidget:
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(3)
    for k, widget in enumerate(widgets):
        layout.addWidget(widget, int(k == stretch))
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
    """It never widens the dock, and scrolling the panel past it does not change its value."""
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
    """At a dock's foot, as tall as what it holds, so that a message moves none of the controls above."""

    def __init__(self, *widgets: QWidget) -> None:
        super().__init__()
        self._held = QWidget()
        column(self._held, *widgets).setSpacing(2)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(self._held)

    def event(self, event: Any) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize) and (dock := self.parentWidget()):
            wanted = self._held.heightForWidth(self.contentsRect().width())
            wanted = max(wanted, self._held.minimumSizeHint().height()) + 2 * self.frameWidth()
            self.setFixedHeight(min(wanted, dock.height() // 2))
        return super().event(event)


def swatch(colour: str) -> QIcon:
    picture = QPixmap(12, 12)
    picture.fill(QColor(colour))
    return QIcon(picture)


class Table(QTableWidget):
    """Read-only. With no `height`, it is as tall as its rows."""

    def __init__(self, height: int | None = None) -> None:
        super().__init__()
        self._fits = height is None
        self.setFixedHeight(height or 0)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(
            QAbstractItemView.SelectionMode.NoSelection
            if self._fits
            else QAbstractItemView.SelectionMode.SingleSelection
        )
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
        rows_header.setDefaultSectionSize(18)
        self.header.setMinimumSectionSize(24)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        if self._fits:
            self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def fill(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[object]],
        colours: Sequence[str] = (),
        wide: int = 0,
    ) -> None:
        """Numbers sort as numbers. Each row's first cell knows its position in `rows`."""
        sorting = self.isSortingEnabled()
        self.setSortingEnabled(False)
        self.setColumnCount(len(header))
        self.setHorizontalHeaderLabels(header)
        self.setRowCount(len(rows))
        for r, cells in enumerate(rows):
            for c, cell in enumerate(cells):
                item = QTableWidgetItem()
                item.setData(Qt.ItemDataRole.DisplayRole, cell)
                item.setData(Qt.ItemDataRole.UserRole, r)
                tooltip(item, str(cell))
                if c == 0 and colours:
                    item.setIcon(swatch(colours[r]))
                self.setItem(r, c, item)
        # Qt's own fit leaves room for a sort arrow in every column, which a narrow dock cannot spare.
        for c, title in enumerate(header):
            texts = [title, *(str(cells[c]) for cells in rows[:100])]
            icon = 20 if c == 0 and colours else 0
            self.header.setSectionResizeMode(c, QHeaderView.ResizeMode.Interactive)
            self.setColumnWidth(c, max(map(self.fontMetrics().horizontalAdvance, texts)) + 12 + icon)
        self.header.setSectionResizeMode(wide, QHeaderView.ResizeMode.Stretch)
        self.setSortingEnabled(sorting)
        if self._fits:
            self.setFixedHeight(self.header.sizeHint().height() + 18 * len(rows) + 4 if rows else 0)

    def position(self, shown_row: int | None = None) -> int | None:
        """Among the rows as they were given, of this row or of the selected one."""
        item = self.item(self.currentRow() if shown_row is None else shown_row, 0)
        return None if item is None else int(item.data(Qt.ItemDataRole.UserRole))


class ProgressRow(QWidget):
    """A queue's progress and its Cancel button. It keeps its room, so that nothing jumps under the mouse."""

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
    """`kind` is file, files, folder or new. Empty if the user cancels."""
    start = str(suggestion or memory.recall("folder") or Path.home())
    if kind == "files":
        names = QFileDialog.getOpenFileNames(parent, title, start, patterns)[0]
    elif kind == "folder":
        names = [QFileDialog.getExistingDirectory(parent, title, start)]
    else:
        names = [
            (QFileDialog.getSaveFileName if kind == "new" else QFileDialog.getOpenFileName)(
                parent, title, start, patterns
            )[0]
        ]
    paths = [Path(name) for name in names if name]
    if paths:
        memory.remember("folder", paths[0].parent)
    return paths


def stain_patterns() -> str:
    return f"Stains ({' '.join(f'*{suffix}' for suffix in STAIN_SUFFIXES)});;All files (*)"


def scan_patterns() -> str:
    from ..io.images import IMAGE_SUFFIXES

    return (
        "Scans and reviews (summary.json "
        f"{' '.join(f'*{suffix}' for suffix in IMAGE_SUFFIXES)});;All files (*)"
    )


def unused_model_file(folder: Path, stem: str = "model") -> Path:
    names = (folder / f"{stem}{f'-{k}' if k > 1 else ''}.finegrain" for k in count(1))
    return next(
        path for path in names if not path.exists() and not path.with_name(f"{path.stem}-training").exists()
    )


def open_page(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path.absolute())))
