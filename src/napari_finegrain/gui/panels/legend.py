"""The legend of whatever is in view."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtGui import QBrush, QColor, QLinearGradient, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QLabel, QScrollArea, QWidget
from superqt import QFlowLayout

from ...report.textures import Key
from ..widgets import row

_SIDE = 14
_MOST_LINES = 3
_BRUSHES = {
    "outline": Qt.BrushStyle.SolidPattern,
    "stripes": Qt.BrushStyle.BDiagPattern,
    "dots": Qt.BrushStyle.Dense6Pattern,
    "grid": Qt.BrushStyle.CrossPattern,
}
Ramp = tuple[str, str, tuple[str, ...]]


class LegendBar(QScrollArea):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("legend")
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidgetResizable(True)
        self.setFixedHeight(self.fontMetrics().height() + 9)
        self.keys: list[Key] = []
        self._ramp: Ramp | None = None

    def show_keys(self, keys: Sequence[Key], ramp: Ramp | None) -> None:
        if (list(keys), ramp) == (self.keys, self._ramp):
            return
        self.keys = list(keys)
        self._ramp = ramp
        held = QWidget()
        flow = QFlowLayout(held)
        flow.setContentsMargins(0, 2, 0, 0)
        flow.setHorizontalSpacing(14)
        flow.setVerticalSpacing(0)
        if ramp:
            flow.addWidget(row(_words(ramp[0]), _picture(_gradient(ramp[2])), _words(ramp[1])))
        for key in keys:
            flow.addWidget(row(_picture(_swatch(key)), _words(key.name)))
        self.setWidget(held)
        held.show()

    def make_room(self) -> None:
        """For a model with many classes. Other legends scroll, so that no view moves the image."""
        held = self.widget()
        line = self.fontMetrics().height()
        wanted = held.heightForWidth(self.width()) + 4 if held and self.isVisible() else 0
        self.setFixedHeight(min(max(wanted, line + 9), _MOST_LINES * (line + 4)))


def _words(text: str) -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label


def _picture(pixmap: QPixmap) -> QLabel:
    label = QLabel()
    label.setPixmap(pixmap)
    return label


def _swatch(key: Key) -> QPixmap:
    picture = QPixmap(_SIDE, _SIDE)
    colour = QColor("#888888" if key.texture == "none" else key.colour[:7])
    picture.fill(Qt.GlobalColor.transparent)
    painter = QPainter(picture)
    painter.setPen(
        QPen(QColor("#888888"), 1)
        if key.texture == "outline"
        else QPen(colour, 5 if key.texture == "frame" else 1)
    )
    painter.setBrush(QBrush(colour, _BRUSHES.get(key.texture, Qt.BrushStyle.NoBrush)))
    painter.drawRect(0, 0, _SIDE - 1, _SIDE - 1)
    painter.end()
    return picture


def _gradient(colours: Sequence[str]) -> QPixmap:
    picture = QPixmap(8 * _SIDE, _SIDE)
    gradient = QLinearGradient(0, 0, 8 * _SIDE, 0)
    picture.fill(QColor("white"))
    for position, colour in enumerate(colours):
        gradient.setColorAt(position / (len(colours) - 1), QColor(f"#{colour[7:] or 'FF'}{colour[1:7]}"))
    painter = QPainter(picture)
    painter.fillRect(picture.rect(), gradient)
    painter.end()
    return picture
