"""The docks for a study and for training. Their panels belong to the main dock, and outlive these."""

from functools import partial
from typing import Any

from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QWidget

from .dock import PLUGIN, WIDTH
from .panels.messages import Messages
from .widgets import Notices, button, column, scrolling


class _SideDock(QWidget):
    panel_name: str

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        _, main = viewer.window.add_plugin_dock_widget(PLUGIN, "Inspect")
        panel = main.panel(self.panel_name)
        self.area = scrolling(panel)
        notices = Notices(Messages(main.controller, main.open_training))
        layout = column(self, self.area, notices, margin=2)
        self._footer = getattr(panel, "footer", None)
        if self._footer:
            layout.addWidget(self._footer)
        leave = partial(main.show_tab, "Inspect")
        layout.addWidget(button("Back to the core", leave, name=f"leave_{self.panel_name.lower()}"))
        self.setMinimumWidth(WIDTH)
        main.side_docks.append(self)
        self._main = main

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its widget's parent away.
        is_closed = event.type() == QEvent.Type.ParentChange and self.parent() is None
        if is_closed and self in self._main.side_docks:
            self.area.takeWidget()  # The panel outlives the dock, so that a batch or a training goes on.
            if self._footer:
                self._footer.setParent(None)
            self._main.side_docks.remove(self)
        return super().event(event)


class StudyDock(_SideDock):
    panel_name = "Study"


class TrainDock(_SideDock):
    panel_name = "Train"
