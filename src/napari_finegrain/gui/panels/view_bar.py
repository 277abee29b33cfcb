"""The views, on buttons and keys."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QComboBox, QWidget

from ...session.controller import Controller
from ..roles import MAIN_VIEWS, VIEWS
from ..views import Views
from ..widgets import ACCENT, button, column, row, shrinkable, tooltip

_MORE = "More maps"


class ViewBar(QWidget):
    def __init__(self, views: Views, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self._views, self._controller, self._buttons = views, controller, {}
        for number, (name, tip) in enumerate(MAIN_VIEWS.items(), start=1):
            own = self._buttons[name] = button(
                name, partial(views.show, name), f"{tip} (Alt+{number})", f"view_{name.lower()}"
            )
            own.setCheckable(True)
            own.setStyleSheet(
                f"QPushButton {{ padding: 3px 0px; }} QPushButton:checked "
                f"{{ background: {ACCENT}; color: white; }}"
            )
            shortcut = QShortcut(QKeySequence(f"Alt+{number}"), self)
            shortcut.setContext(Qt.ShortcutContext.WindowShortcut)
            shortcut.activated.connect(own.click)
        self.more = QComboBox()
        self.more.setObjectName("more_views")
        self.more.addItems([_MORE, *(name for name in VIEWS if name not in MAIN_VIEWS)])
        self.more.textActivated.connect(lambda name: views.show(name) if name != _MORE else None)
        shrinkable(self.more, 120)
        tooltip(self.more, "The scores behind the categories, and other maps")
        column(self, row(*self._buttons.values()))
        views.changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        snapshot = self._state.snapshot
        for name, own in self._buttons.items():
            own.setChecked(snapshot is not None and name == self._views.current)
            own.setEnabled(
                snapshot is not None and (name != "Compare" or self._views.canvas.get("fused") is not None)
            )
        self.more.setEnabled(snapshot is not None)
        self.more.setCurrentText(_MORE if self._views.current in MAIN_VIEWS else self._views.current)
