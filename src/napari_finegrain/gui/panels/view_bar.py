"""The bar above the tissue: which core, which view, its legend, and what the last move changed."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QCheckBox, QComboBox, QDockWidget, QPushButton, QSizePolicy, QSlider, QWidget

from ...session.controller import Controller
from ..gestures import BARE_KEY, BareKey
from ..highlight import Highlight
from ..roles import MAIN_VIEWS, SWIPED_VIEWS, VIEWS
from ..views import Views
from ..widgets import ACCENT, Line, button, column, row, shrinkable, tooltip
from .legend import LegendBar

_MORE = "More maps"
_CHECKED = (
    f"QPushButton {{ padding: 3px 5px; }} QPushButton:checked {{ background: {ACCENT}; color: white; }}"
)
_NAPARI_PANELS = ("layer controls", "layer list")


class ViewBar(QWidget):
    def __init__(self, views: Views, highlight: Highlight, controller: Controller) -> None:
        super().__init__()
        self._views = views
        self._highlight = highlight
        self._state = controller.state
        display = views.display
        self.name = Line("No core is open", "font-weight: bold;")
        self.line = Line()
        self.legend = LegendBar()
        self._model: object = None
        self.name.setObjectName("core_name")
        self.line.setObjectName("change")
        self._buttons = {name: self._view_button(number, name) for number, name in enumerate(MAIN_VIEWS, 1)}
        self.more = _choice("more_views", 215, "The scores behind the categories, and other maps")
        self.more.setMaxVisibleItems(len(VIEWS))
        self.more.textActivated.connect(lambda name: views.show(name) if name != _MORE else None)
        self.beneath = _choice("beneath", 165, "What lies under the maps. The Tissue tab has more.")
        self.beneath.activated.connect(lambda index: setattr(display, "prefers_stain", index == 1))
        self.opacity = _slider("opacity", 80, display.opacity, "How strongly the maps cover the tissue")
        self.opacity.valueChanged.connect(lambda value: setattr(display, "opacity", value / 100))
        self.swipe = _slider("swipe", 160, display.swipe, "Or drag the line itself")
        self.swipe.valueChanged.connect(lambda value: setattr(display, "swipe", value / 100))
        self._differences = button(
            "Differences", self._toggle_differences, "Only what the re-scans changed", "differences"
        )
        self._differences.setCheckable(True)
        self._differences.setStyleSheet(_CHECKED.replace("3px", "1px"))
        self._comparing = row(self.swipe, self._differences)
        fill = QCheckBox("Fill")
        fill.setObjectName("fill")
        fill.setChecked(display.is_filled)
        fill.toggled.connect(lambda value: setattr(display, "is_filled", value))
        tooltip(fill, "Without it, only outlines and textures show")
        bare = QPushButton(f"Hold {BARE_KEY}: no maps")
        bare.setObjectName("bare")
        bare.pressed.connect(lambda: setattr(display, "is_bare", True))
        bare.released.connect(lambda: setattr(display, "is_bare", False))
        BareKey(self, display)
        self._controls = row(*self._buttons.values(), self.more, self.beneath, self.opacity, fill, bare)
        panels = button(
            "Layers", self._toggle_napari_panels, "Show or hide napari's own list of layers", "layers"
        )
        keys = row(self.legend, self._comparing, stretch=0)
        self._comparing.setFixedHeight(self.legend.height())
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        top_row = row(self.name, self._controls, panels, stretch=0)
        layout = column(self, top_row, keys, self.line, margin=3)
        layout.setSpacing(1)
        views.changed.connect(self._follow)
        highlight.changed.connect(self._follow)
        self._follow()

    def _toggle_napari_panels(self) -> None:
        panels = napari_panels(self)
        shown = any(panel.isVisible() for panel in panels)
        for panel in panels:
            panel.setVisible(not shown)

    def _toggle_differences(self) -> None:
        self._views.show("Compare" if self._views.current == "Differences" else "Differences")

    def _view_button(self, number: int, name: str) -> QPushButton:
        view_button = button(
            name,
            partial(self._views.show, name),
            f"{MAIN_VIEWS[name]} (Alt+{number})",
            f"view_{name.lower()}",
        )
        view_button.setCheckable(True)
        view_button.setStyleSheet(_CHECKED)
        shortcut = QShortcut(QKeySequence(f"Alt+{number}"), self)
        shortcut.setContext(Qt.ShortcutContext.WindowShortcut)
        shortcut.activated.connect(view_button.click)
        return view_button

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        views = self._views
        self._controls.setEnabled(snapshot is not None or views.painting is not None)
        is_comparing = views.current in (*SWIPED_VIEWS, "Differences")
        self._comparing.setVisible(snapshot is not None and views.painting is None and is_comparing)
        self.more.setEnabled(snapshot is not None)
        self.beneath.setEnabled(views.painting is None)
        if snapshot is None or views.painting is not None:
            self.name.setText(f"Painting {views.painting}" if views.painting else "No core is open")
            self.legend.show_keys(views.caption.keys, views.caption.ramp)
            self.line.setText("")
            for name, view_button in self._buttons.items():
                view_button.setChecked(False)
                view_button.setEnabled(views.can_show(name))
            _offer(self.more, [_MORE], _MORE)
            return
        case = snapshot.review.case
        self.name.setText(f"{case.title}, patient {case.patient}" if case.patient else case.title)
        for name, view_button in self._buttons.items():
            view_button.setChecked(name == views.current)
            view_button.setEnabled(views.can_show(name))
        self._differences.setChecked(views.current == "Differences")
        self._differences.setEnabled(views.current in ("Compare", "Differences"))
        self.swipe.setEnabled(views.current in SWIPED_VIEWS)
        self.swipe.blockSignals(True)
        self.swipe.setValue(round(100 * views.display.swipe))
        self.swipe.blockSignals(False)
        more_views = [name for name in VIEWS if name not in MAIN_VIEWS and views.can_show(name)]
        _offer(self.more, [_MORE, *more_views], views.current if views.current in more_views else _MORE)
        computed = views.tissue.look(snapshot).title.split(",")[0]
        beneath = [computed]
        if case.stain and case.stain.can_lie_under_maps:
            beneath.append("The stain")
        _offer(self.beneath, beneath, "The stain" if views.is_on_stain else computed)
        self.legend.show_keys([*views.caption.keys, *self._highlight.keys], views.caption.ramp)
        if views.current == "Diagnosis" and case.analysis.model is not self._model:
            self._model = case.analysis.model
            self.legend.make_room()
        self.line.setText(self._highlight.sentence)


def napari_panels(widget: QWidget) -> list[QDockWidget]:
    window = widget.window()
    if not window:
        return []
    return [dock for dock in window.findChildren(QDockWidget) if dock.objectName() in _NAPARI_PANELS]


def _choice(name: str, width: int, tip: str) -> QComboBox:
    box = QComboBox()
    box.setObjectName(name)
    shrinkable(box, width)
    tooltip(box, tip)
    return box


def _offer(box: Any, choices: list[str], chosen: str) -> None:
    if choices != [box.itemText(index) for index in range(box.count())]:
        box.clear()
        box.addItems(choices)
        box.view().setMinimumWidth(box.view().sizeHintForColumn(0) + 24)
    box.setCurrentText(chosen)


def _slider(name: str, width: int, share: float, tip: str) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setObjectName(name)
    slider.setRange(0, 100)
    slider.setValue(round(100 * share))
    slider.setFixedWidth(width)
    tooltip(slider, tip)
    return slider
