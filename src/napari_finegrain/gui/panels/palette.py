"""The tools and judgements for marking tissue: a named button and a key for each."""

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
# Each tool has a caption, a key and a tip.
_TOOLS = {
    "brush": ("Brush", "B", "Drag to paint. Hold the space bar to move the image."),
    "polygon": ("Polygon", "P", "Click each corner, and double-click the last"),
    "patch": ("Patch", "F", "Click to mark all of one class that is joined to that point"),
}
# Each judgement that is not a class has a caption, a key and a colour for the brush.
_JUDGEMENTS = {
    "confirm": ("Model is right", "R", "#FFFFFF"),
    "exclude": ("Exclude", "X", "#333333"),
    "erase": ("Erase", "E", "#999999"),
}
_KEYED_CLASSES = 9  # The first classes have the keys 1 to 9.


class Palette(QWidget):
    drawn = Signal(object, object)  # It carries a stroke and its judgement.
    pointed = Signal(int, int, object)  # It carries the row and column of a patch, and its judgement.
    pressed = Signal(object)  # It carries a judgement that was chosen with no tool in hand.
    taken = Signal(str)  # It carries a tool's name.
    class_named = Signal(str)
    stepped = Signal(bool)  # It is True for undo, and False for redo.

    def __init__(self, brush: Brush, name: str, no_tool: tuple[str, str], *, can_exclude: bool) -> None:
        """`no_tool` is the caption and tip of the button that puts the tools down."""
        super().__init__()
        self._brush = brush
        self._name = name
        self._grid: tuple[tuple[int, ...], Pair] | None = None
        self._classes: tuple[TissueClass, ...] = ()
        self._shortcuts: list[QShortcut] = []
        self.tool = "none"
        self._chosen = Judgement("confirm")
        no_tool_caption, no_tool_tip = no_tool
        tools = {"none": (no_tool_caption, "M", no_tool_tip), **_TOOLS}
        self._tool_buttons = {
            tool: self._button(text, key, partial(self.take, tool), tool, tip)
            for tool, (text, key, tip) in tools.items()
        }
        self._judgement_buttons: dict[Judgement, QPushButton] = {}
        for kind in ("confirm", "exclude", "erase"):
            if kind == "exclude" and not can_exclude:
                continue
            judgement = Judgement(kind)
            text, key, _ = _JUDGEMENTS[kind]
            self._judgement_buttons[judgement] = self._button(
                f"{text} ({key})", key, partial(self.choose, judgement), kind
            )
        for number in range(1, _KEYED_CLASSES + 1):
            self._add_shortcut(str(number), partial(self._choose_numbered, number))
        self.width_slider = QSlider(Qt.Orientation.Horizontal)
        self.width_slider.setRange(1, 120)
        self.width_slider.setValue(16)
        self.width_slider.valueChanged.connect(self._apply_choice)
        tooltip(self.width_slider, "The brush's width")
        self.undo = self._button("Undo", "Ctrl+Z", partial(self.stepped.emit, True), "undo")
        self.redo = self._button("Redo", "Ctrl+Shift+Z", partial(self.stepped.emit, False), "redo")
        self.new_class = QLineEdit()
        self.new_class.setObjectName(f"{name}_new_class")
        self.new_class.setPlaceholderText("New class, then Enter")
        self.new_class.returnPressed.connect(self._name_class)
        classes = QWidget()
        self._class_grid = QGridLayout(classes)
        self._class_grid.setContentsMargins(0, 0, 0, 0)
        self._class_grid.setSpacing(3)
        self.undo.setCheckable(False)
        self.redo.setCheckable(False)
        column(
            self,
            row(*self._tool_buttons.values(), self.width_slider, stretch=len(tools)),
            classes,
            row(*self._judgement_buttons.values()),
            row(self.new_class, self.undo, self.redo, stretch=0),
        )
        brush.owner_changed.connect(self._follow_owner)
        self._follow_owner()

    def offer(self, classes: Sequence[TissueClass], shape: tuple[int, ...], pixel_um: Pair) -> None:
        """Offer these classes for marking a map of this shape."""
        if (tuple(classes), (shape, pixel_um)) == (self._classes, self._grid):
            return
        is_one_more = tuple(classes[:-1]) == self._classes and (shape, pixel_um) == self._grid
        self._classes = tuple(classes)
        self._grid = (shape, pixel_um)
        for judgement in list(self._judgement_buttons):
            if judgement.kind == "class":
                self._judgement_buttons.pop(judgement).setParent(None)
        for position, tissue_class in enumerate(classes):
            self._add_class_button(position, tissue_class)
        needs_a_class = self._chosen not in self._judgement_buttons or self._chosen.kind == "confirm"
        if classes and is_one_more:
            self._chosen = Judgement("class", classes[-1].value)
        elif classes and needs_a_class:
            self._chosen = Judgement("class", classes[0].value)
        self._apply_choice()

    def _add_class_button(self, position: int, tissue_class: TissueClass) -> None:
        judgement = Judgement("class", tissue_class.value)
        number = position + 1
        caption = tissue_class.name.replace("&", "&&")
        if number <= _KEYED_CLASSES:
            caption = f"{number} {caption}"
        choose = partial(self.choose, judgement)
        class_button = self._button(caption, "", choose, f"class_{number}", tissue_class.name)
        class_button.setIcon(swatch(tissue_class.colour))
        class_button.setStyleSheet(_STYLE + "QPushButton { text-align: left; font-size: 8pt; }")
        grid_row, grid_col = divmod(position, 2)
        self._class_grid.addWidget(class_button, grid_row, grid_col)
        self._judgement_buttons[judgement] = class_button

    def take(self, tool: str) -> None:
        self._brush.claim(self)
        self.tool = tool
        self.taken.emit(tool)
        self._apply_choice()

    def choose(self, judgement: Judgement) -> None:
        self._brush.claim(self)
        self._chosen = judgement
        if self.tool == "none":
            self.pressed.emit(judgement)
        self._apply_choice()

    def _apply_choice(self) -> None:
        """Check the buttons of the chosen tool and judgement, and set the brush to match."""
        for tool, tool_button in self._tool_buttons.items():
            tool_button.setChecked(tool == self.tool)
        for judgement, judgement_button in self._judgement_buttons.items():
            judgement_button.setChecked(self.tool != "none" and judgement == self._chosen)
        if self._brush.owner is not self:
            return
        if self.tool == "none" or self._grid is None:
            self._brush.put_down()
            return
        colours = {tissue_class.value: tissue_class.colour for tissue_class in self._classes}
        colour = colours.get(self._chosen.value)
        if not colour:
            _, _, colour = _JUDGEMENTS[self._chosen.kind]
        width = 1 if self.tool == "patch" else self.width_slider.value()
        mode = "polygon" if self.tool == "polygon" else "paint"
        shape, pixel_um = self._grid
        self._brush.pick_up(shape, pixel_um, mode, colour, width, self._take_stroke)

    def _take_stroke(self, stroke: Stroke) -> None:
        if self.tool == "patch":
            assert self._grid is not None
            shape, _ = self._grid
            # The click is at the centre of the stroke's first pixel.
            first_pixel = np.argwhere(stroke.mask)[0]
            down, across = (first_pixel * stroke.step + stroke.step // 2).tolist()
            y = min(stroke.top + down, shape[0] - 1)
            x = min(stroke.left + across, shape[1] - 1)
            self.pointed.emit(y, x, self._chosen)
        else:
            self.drawn.emit(stroke, self._chosen)

    def _choose_numbered(self, number: int) -> None:
        if number <= len(self._classes):
            self.choose(Judgement("class", self._classes[number - 1].value))

    def _name_class(self) -> None:
        name = self.new_class.text()
        self.new_class.clear()
        self.new_class.clearFocus()  # The keys do not work while the field has the focus.
        self.class_named.emit(name)

    def _button(
        self, text: str, key: str, action: Callable[[], object], name: str, tip: str = ""
    ) -> QPushButton:
        if key and "(" not in text:
            tip = f"{tip or text} ({key})"
        new_button = button(text, action, tip, f"{self._name}_{name}")
        new_button.setCheckable(True)
        new_button.setStyleSheet(_STYLE)
        if key:
            self._add_shortcut(key, new_button.click)
        return new_button

    def _add_shortcut(self, key: str, action: Callable[[], object]) -> None:
        shortcut = QShortcut(QKeySequence(key), self)
        self._shortcuts.append(shortcut)
        shortcut.activated.connect(action)

    def _follow_owner(self) -> None:
        is_mine = self._brush.owner is self
        for shortcut in self._shortcuts:
            shortcut.setEnabled(is_mine)
        if not is_mine:
            self.tool = "none"
            self._apply_choice()
