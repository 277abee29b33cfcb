"""Holding a key for the bare tissue, and dragging Compare's line."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence, QShortcut  # type: ignore[attr-defined]
from qtpy.QtWidgets import QApplication, QWidget

from ..session.state import DockState
from .display import Display
from .roles import SWIPED_VIEWS

BARE_KEY = "H"
_GRAB_PIXELS = 14  # A press within this many screen pixels takes hold of the line.


class BareKey(QObject):
    def __init__(self, owner: QWidget, display: Display) -> None:
        super().__init__(owner)
        self._display = display
        shortcut = QShortcut(QKeySequence(BARE_KEY), owner)
        shortcut.setContext(Qt.ShortcutContext.WindowShortcut)
        shortcut.activated.connect(self._press)

    def _press(self) -> None:
        self._display.is_bare = True
        if application := QApplication.instance():  # A shortcut is not told of the key's release.
            application.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        is_released = event.type() == QEvent.Type.KeyRelease and not event.isAutoRepeat()
        has_lost_focus = event.type() == QEvent.Type.WindowDeactivate
        if not (is_released or has_lost_focus):
            return False
        if application := QApplication.instance():
            application.removeEventFilter(self)
            self._display.is_bare = False
        return False


def swipe_dragger(display: Display, state: DockState) -> Any:
    def drag(viewer: Any, event: Any) -> Iterator[None]:
        if display.view not in SWIPED_VIEWS or state.snapshot is None:
            return
        grid = state.snapshot.ranges.analysis.survey.grid
        camera = viewer.scene.camera
        width_um = grid.shape[1] * grid.pixel_um[1]
        if abs(event.position[-1] - display.swipe * width_um) * camera.zoom > _GRAB_PIXELS:
            return
        camera.mouse_pan = False
        yield
        while event.type == "mouse_move":
            display.swipe = float(np.clip(event.position[-1] / width_um, 0, 1))
            yield
        camera.mouse_pan = True

    return drag
