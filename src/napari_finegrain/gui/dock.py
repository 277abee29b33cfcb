"""The inspection dock: the panels around one controller."""

import atexit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QEventLoop, QTimer
from qtpy.QtWidgets import QScrollArea, QSizePolicy, QTabWidget, QWidget

from ..session.controller import Controller
from ..session.state import DockState
from ..session.tasks import TaskQueue
from ..store.names import is_batch
from .background import window_tasks
from .canvas import Canvas
from .layers import Layers
from .panels.doubt import DoubtPanel
from .panels.exporting import ExportPanel
from .panels.messages import Messages
from .panels.opening import OpeningPanel
from .panels.planning import PlanPanel
from .panels.view_bar import ViewBar
from .reader import SOURCE
from .views import Views
from .widgets import ProgressRow, Text, column, row, scrolling

_WIDTH = 326
_TABS = ("Inspect", "Explain", "Review", "Re-scan", "Cores", "Train")


class InspectionDock(QWidget):
    """The methods that take a path return at once; `busy` is true until every layer is exact."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari's proxy wraps every array that it hands back, and tells layers apart by identity no more.
        self._viewer = viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.state = DockState()
        layers = Layers(Canvas(viewer), self.state)
        self.controller = controller = Controller(self.state, window_tasks(), layers.view_centre)
        self.views = Views(layers, self.state)
        layers.painted.connect(controller.edit)
        layers.mask_painted.connect(controller.paint_mask)
        self._panels: dict[str, Any] = {}
        self._queues: list[TaskQueue] = []
        self.opening = OpeningPanel(viewer, controller)
        self.doubt = DoubtPanel(controller)
        self.plan = PlanPanel(controller)
        self.export = ExportPanel(controller)
        inspect = self._panels["Inspect"] = QWidget()
        column(inspect, self.opening, self.doubt, self.plan, self.export, margin=4).addStretch()
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 4px 3px; min-width: 0px; margin: 0px; }")
        for name in _TABS:
            self.tabs.addTab(scrolling(inspect if name == "Inspect" else QWidget()), name)
        self.tabs.currentChanged.connect(lambda index: self.panel(_TABS[index]))
        self.messages = Messages(controller, lambda: self.show_tab("Train"))
        self.view_bar = ViewBar(self.views, controller)
        status = row(
            self.view_bar.more, ProgressRow(controller.tasks, controller.cancel, "cancel"), stretch=1
        )
        column(
            self,
            self.messages,
            self.view_bar,
            status,
            self.tabs,
            Text("For research use only. Not a medical device."),
            margin=2,
        )
        self.setMinimumWidth(_WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setAcceptDrops(True)
        controller.state.on("snapshot", self._enable)
        self._enable()
        viewer.layers.events.inserted.connect(self._layer_added)
        self._shut_down = _closer(controller, self._queues, self._panels)
        self.destroyed.connect(self._shut_down)
        atexit.register(self._shut_down)

    @property
    def busy(self) -> bool:
        return self.controller.tasks.busy

    def open_stack(self, path: str | Path) -> None:
        """A survey, a review folder or a batch."""
        if is_batch(Path(path)):
            self.show_tab("Cores").open(Path(path))
        else:
            self.controller.open_stack(Path(path))

    def open_model(self, path: str | Path) -> None:
        self.controller.open_model(Path(path))

    def open_hi(self, path: str | Path) -> None:
        self.controller.open_hi(Path(path))

    def save(self, folder: str | Path) -> None:
        """Returns when the folder is written, or the dock shows why not. The window stays alive meanwhile."""
        self.controller.save(Path(folder))
        while self.controller.tasks.has("save"):
            QEventLoop().processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def show_tab(self, name: str) -> Any:
        self.tabs.setCurrentIndex(_TABS.index(name))
        return self.panel(name)

    def panel(self, name: str) -> Any:
        """Built when first wanted, so that napari starts quickly."""
        if name not in self._panels:
            from .panels import cores, explaining, rescanning, reviewing, training

            makers: dict[str, Callable[[], QWidget]] = {
                "Explain": lambda: explaining.ExplainPanel(self._viewer, self.controller),
                "Review": lambda: reviewing.ReviewPanel(self.views, self.controller),
                "Re-scan": lambda: rescanning.RescanPanel(self.views, self.controller),
                "Cores": lambda: cores.CoresPanel(self.controller),
                "Train": lambda: training.TrainPanel(self._viewer, self.controller),
            }
            panel = self._panels[name] = makers[name]()
            if hasattr(panel, "tasks"):
                self._queues.append(panel.tasks)
            area = self.tabs.widget(_TABS.index(name))
            assert isinstance(area, QScrollArea)
            area.setWidget(panel)
        return self._panels[name]

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its widget's parent away.
        if event.type() == QEvent.Type.Close or (
            event.type() == QEvent.Type.ParentChange and self.parent() is None
        ):
            self._shut_down()
        return super().event(event)

    def showEvent(self, event: Any) -> None:
        if (window := self.window()) is not None and window is not self:
            window.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Hide and not event.spontaneous() and not watched.isVisible():
            self._shut_down()  # napari's window has closed
        return False

    def dragEnterEvent(self, event: Any) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if _TABS[self.tabs.currentIndex()] == "Re-scan":
            self.controller.add_rescans(paths)
            return
        for path in sorted(paths, key=lambda path: path.suffix != ".finegrain"):
            self.open_model(path) if path.suffix == ".finegrain" else self.open_stack(path)

    def _enable(self) -> None:
        for panel in (self.doubt, self.plan, self.export):
            panel.setEnabled(self.state.snapshot is not None)

    def _layer_added(self, event: Any) -> None:
        """The sample, or a first file dropped on the canvas, is analysed without more ado."""
        from .. import sample

        source = event.value.metadata.get(SOURCE)
        if source == str(sample.LI):
            QTimer.singleShot(0, self.controller.open_sample)
        elif source and event.value.metadata["finegrain"] == "li" and self.state.stack is None:
            QTimer.singleShot(0, lambda: self.open_stack(source))


def _closer(controller: Controller, queues: list[TaskQueue], panels: dict[str, Any]) -> Callable[..., None]:
    """Holds no reference to the dock, which may be gone when this is called."""

    def shut_down(*_: object) -> None:
        atexit.unregister(shut_down)
        for tasks in queues:
            tasks.stop()
        try:
            controller.close()
        finally:
            if "Train" in panels:
                panels["Train"].cores.save_painting()

    return shut_down
