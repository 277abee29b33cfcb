"""The legend of whatever is in view."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtGui import QBrush, QColor, QLinearGradient, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QLabel, QScrollArea, QWidget
from superqt import QFlowLayout

from ...report.textures import Key
from ..widgets import row

_SWATCH_SIDE = 14
_MAX_LINES = 3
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
        content = QWidget()
        flow = QFlowLayout(content)
        flow.setContentsMargins(0, 2, 0, 0)
        flow.setHorizontalSpacing(14)
        flow.setVerticalSpacing(0)
        if ramp:
            low, high, colours = ramp
            flow.addWidget(row(_text_label(low), _picture_label(_gradient(colours)), _text_label(high)))
        for key in keys:
            flow.addWidget(row(_picture_label(_swatch(key)), _text_label(key.name)))
        self.setWidget(content)
        content.show()

    def make_room(self) -> None:
        """Grow to fit the legend of a model with many classes.

        Other legends scroll, so that no view moves the image.
        """
        content = self.widget()
        line_height = self.fontMetrics().height()
        wanted = content.heightForWidth(self.width()) + 4 if content and self.isVisible() else 0
        self.setFixedHeight(min(max(wanted, line_height + 9), _MAX_LINES * (line_height + 4)))


def _text_label(text: str) -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label


def _picture_label(pixmap: QPixmap) -> QLabel:
    label = QLabel()
    label.setPixmap(pixmap)
    return label


def _swatch(key: Key) -> QPixmap:
    picture = QPixmap(_SWATCH_SIDE, _SWATCH_SIDE)
    colour = QColor("#888888" if key.texture == "none" else key.colour[:7])
    picture.fill(Qt.GlobalColor.transparent)
    painter = QPainter(picture)
    if key.texture == "outline":
        painter.setPen(QPen(QColor("#888888"), 1))
    elif key.texture == "frame":
        painter.setPen(QPen(colour, 5))
    else:
        painter.setPen(QPen(colour, 1))
    painter.setBrush(QBrush(colour, _BRUSHES.get(key.texture, Qt.BrushStyle.NoBrush)))
    painter.drawRect(0, 0, _SWATCH_SIDE - 1, _SWATCH_SIDE - 1)
    painter.end()
    return picture


def _gradient(colours: Sequence[str]) -> QPixmap:
    picture = QPixmap(8 * _SWATCH_SIDE, _SWATCH_SIDE)
    gradient = QLinearGradient(0, 0, 8 * _SWATCH_SIDE, 0)
    picture.fill(QColor("white"))
    for position, colour in enumerate(colours):
        # Our colours have their alpha last, and Qt wants it first.
        rgb = colour[1:7]
        alpha = colour[7:] or "FF"
        gradient.setColorAt(position / (len(colours) - 1), QColor(f"#{alpha}{rgb}"))
    painter = QPainter(picture)
    painter.fillRect(picture.rect(), gradient)
    painter.end()
    return picture
