"""The tools and verdicts for marking tissue: a named button and a key for each."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from qtpy.QtCore import Qt, Signal  # type: ignore[attr-defined]
from qtpy.QtGui import QKeySequence, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QGridLayout, QLineEdit, QPushButton, QSlider, QWidget

from ...core.classes import TissueClass
from ...core.sparse_map import Stroke
from ...review.marking import Judgement
from ..brush import Brush
from ..canvas import Pair
from ..widgets import ACCENT, button, column, row, swatch, tooltip

_STYLE = f"QPushButton {{ padding: 3px 2px; }} QPushButton:checked {{ background: {ACCENT}; color: white; }}"
_TOOLS = {
    "brush": ("Brush", "B", "Drag to paint. Hold the space bar to move the image."),
    "polygon": ("Polygon", "P", "Click each corner, and double-click the last"),
    "patch": ("Patch", "F", "Click to mark all of one class that is joined to that point"),
}
_VERDICTS = {
    "confirm": ("Model is right", "R", "#FFFFFF"),
    "exclude": ("Exclude", "X", "#333333"),
    "erase": ("Erase", "E", "#999999"),
}
_KEYED_CLASSES = 9


class Palette(QWidget):
    drawn = Signal(object, object)  # a stroke, and its verdict
    pointed = Signal(int, int, object)  # the row and column of a patch, and its verdict
    pressed = Signal(object)  # a verdict, while no tool is in hand
    taken = Signal(str)  # a tool
    class_named = Signal(str)
    stepped = Signal(bool)  # True for undo, and False for redo

    def __init__(self, brush: Brush, name: str, no_tool: tuple[str, str], *, can_exclude: bool) -> None:
        """`no_tool` is the caption and tip of the button that puts the tools down."""
        super().__init__()
        self._brush = brush
        self._name = name
        self._grid: tuple[tuple[int, ...], Pair] | None = None
        self._classes: tuple[TissueClass, ...] = ()
        self._keys: list[QShortcut] = []
        self.tool = "none"
        self._chosen = Judgement("confirm")
        tools = {"none": (no_tool[0], "M", no_tool[1]), **_TOOLS}
        self._tools = {
            tool: self._button(text, key, partial(self.take, tool), tool, tip)
            for tool, (text, key, tip) in tools.items()
        }
        self._verdicts: dict[Judgement, QPushButton] = {}
        for kind in ("confirm", "exclude", "erase") if can_exclude else ("confirm", "erase"):
            verdict = Judgement(kind)
            (text, key, _) = _VERDICTS[kind]
            self._verdicts[verdict] = self._button(
                f"{text} ({key})", key, partial(self.choose, verdict), kind
            )
        for number in range(1, _KEYED_CLASSES + 1):
            self._key(str(number), partial(self._choose_numbered, number))
        self.width_slider = QSlider(Qt.Orientation.Horizontal)
        self.width_slider.setRange(1, 120)
        self.width_slider.setValue(16)
        self.width_slider.valueChanged.connect(self._arm)
        tooltip(self.width_slider, "The brush's width")
        self.undo = self._button("Undo", "Ctrl+Z", partial(self.stepped.emit, True), "undo")
        self.redo = self._button("Redo", "Ctrl+Shift+Z", partial(self.stepped.emit, False), "redo")
        self.new_class = QLineEdit()
        self.new_class.setObjectName(f"{name}_new_class")
        self.new_class.setPlaceholderText("New class, then Enter")
        self.new_class.returnPressed.connect(self._name_class)
        self._class_grid = QGridLayout(classes := QWidget())
        self._class_grid.setContentsMargins(0, 0, 0, 0)
        self._class_grid.setSpacing(3)
        for own in (self.undo, self.redo):
            own.setCheckable(False)
        column(
            self,
            row(*self._tools.values(), self.width_slider, stretch=len(tools)),
            classes,
            row(*self._verdicts.values()),
            row(self.new_class, self.undo, self.redo, stretch=0),
        )
        brush.owner_changed.connect(self._follow_owner)
        self._follow_owner()

    def offer(self, classes: Sequence[TissueClass], shape: tuple[int, ...], pixel_um: Pair) -> None:
        """For a map of this shape."""
        if (tuple(classes), (shape, pixel_um)) == (self._classes, self._grid):
            return
        is_one_more = tuple(classes[:-1]) == self._classes and (shape, pixel_um) == self._grid
        self._classes = tuple(classes)
        self._grid = (shape, pixel_um)
        for verdict in [own for own in self._verdicts if own.kind == "class"]:
            self._verdicts.pop(verdict).setParent(None)
        for position, entry in enumerate(classes):
            verdict = Judgement("class", entry.value)
            key = f"{position + 1} " if position < _KEYED_CLASSES else ""
            own = self._button(
                key + entry.name.replace("&", "&&"),
                "",
                partial(self.choose, verdict),
                f"class_{position + 1}",
                entry.name,
            )
            own.setIcon(swatch(entry.colour))
            own.setStyleSheet(_STYLE + "QPushButton { text-align: left; font-size: 8pt; }")
            self._class_grid.addWidget(own, *divmod(position, 2))
            self._verdicts[verdict] = own
        if classes and (is_one_more or self._chosen not in self._verdicts or self._chosen.kind == "confirm"):
            self._chosen = Judgement("class", classes[-1 if is_one_more else 0].value)
        self._arm()

    def take(self, tool: str) -> None:
        self._brush.claim(self)
        self.tool = tool
        self.taken.emit(tool)
        self._arm()

    def choose(self, verdict: Judgement) -> None:
        self._brush.claim(self)
        self._chosen = verdict
        if self.tool == "none":
            self.pressed.emit(verdict)
        self._arm()

    def _arm(self) -> None:
        for tool, own in self._tools.items():
            own.setChecked(tool == self.tool)
        for verdict, own in self._verdicts.items():
            own.setChecked(self.tool != "none" and verdict == self._chosen)
        if self._brush.owner is not self:
            return
        if self.tool == "none" or self._grid is None:
            self._brush.put_down()
            return
        colours = {entry.value: entry.colour for entry in self._classes}
        colour = colours.get(self._chosen.value) or _VERDICTS[self._chosen.kind][2]
        width = 1 if self.tool == "patch" else self.width_slider.value()
        self._brush.pick_up(
            *self._grid, "polygon" if self.tool == "polygon" else "paint", colour, width, self._take_stroke
        )

    def _take_stroke(self, stroke: Stroke) -> None:
        if self.tool == "patch":
            down, across = (np.argwhere(stroke.mask)[0] * stroke.step + stroke.step // 2).tolist()
            assert self._grid is not None
            self.pointed.emit(
                min(stroke.top + down, self._grid[0][0] - 1),
                min(stroke.left + across, self._grid[0][1] - 1),
                self._chosen,
            )
        else:
            self.drawn.emit(stroke, self._chosen)

    def _choose_numbered(self, number: int) -> None:
        if number <= len(self._classes):
            self.choose(Judgement("class", self._classes[number - 1].value))

    def _name_class(self) -> None:
        name = self.new_class.text()
        self.new_class.clear()
        self.new_class.clearFocus()  # so that the keys work again
        self.class_named.emit(name)

    def _button(
        self, text: str, key: str, action: Callable[[], object], name: str, tip: str = ""
    ) -> QPushButton:
        own = button(
            text, action, f"{tip or text} ({key})" if key and "(" not in text else tip, f"{self._name}_{name}"
        )
        own.setCheckable(True)
        own.setStyleSheet(_STYLE)
        if key:
            self._key(key, own.click)
        return own

    def _key(self, key: str, action: Callable[[], object]) -> None:
        self._keys.append(shortcut := QShortcut(QKeySequence(key), self))
        shortcut.activated.connect(action)

    def _follow_owner(self) -> None:
        is_mine = self._brush.owner is self
        for shortcut in self._keys:
            shortcut.setEnabled(is_mine)
        if not is_mine:
            self.tool = "none"
            self._arm()
