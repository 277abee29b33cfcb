"""The dock for one core: its panels around one controller, and the bar of views above the tissue."""

import atexit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QEventLoop, QTimer
from qtpy.QtWidgets import QDockWidget, QScrollArea, QSizePolicy, QTabWidget, QWidget

from ..core.errors import FinegrainError
from ..io.atomic import refuse_to_replace
from ..io.stain_names import PICTURE_SUFFIXES, SLIDE_SUFFIXES
from ..session.controller import Controller
from ..session.state import DockState
from ..session.tasks import TaskQueue
from ..store.names import is_study
from .background import window_tasks
from .brush import Brush
from .canvas import Canvas
from .gestures import swipe_dragger
from .highlight import Highlight
from .layers import Layers
from .panels.doubt import DoubtPanel
from .panels.exporting import ExportPanel
from .panels.messages import CoreWarnings, Messages
from .panels.opening import OpeningPanel
from .panels.planning import PlanPanel
from .panels.unsaved_work import UnsavedButton
from .panels.view_bar import ViewBar
from .reader import SOURCE
from .tour import Tour
from .views import Views
from .widgets import Line, Notices, ProgressRow, button, column, row, scrolling

PLUGIN = "napari-finegrain"
WIDTH = 326
_TABS = ("Inspect", "Tissue", "Areas", "Explain", "Review", "Re-scan")
_SIDE_DOCKS = {"Study": "Many cores at once", "Train": "Make a model from annotated cores"}


class InspectionDock(QWidget):
    """The methods that take a path return at once. `busy` is true until every layer is exact."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari's proxy wraps every array that it hands back, and tells layers apart by identity no more.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self._viewer = viewer
        self.state = DockState()
        layers = Layers(Canvas(viewer), self.state)
        controller = Controller(self.state, window_tasks(), layers.view_centre)
        self.controller = controller
        self.views = Views(layers, self.state)
        self.brush = Brush(layers.canvas)
        self.highlight = Highlight(self.views, controller)
        layers.painted.connect(partial(controller.edit, what="painted the plan"))
        layers.mask_painted.connect(controller.paint_mask)
        self._panels: dict[str, Any] = {}
        self._queues: list[TaskQueue] = []
        self._stain_version: object = None
        self.side_docks: list[QWidget] = []
        self.view_bar = ViewBar(self.views, self.highlight, controller)
        self._bar_holder: QDockWidget | None = None
        self._lay_out()
        self.setAcceptDrops(True)
        controller.state.on("snapshot", self._follow)
        self._follow()
        viewer.layers.events.inserted.connect(self._layer_added)
        self._swiper = swipe_dragger(self.views.display, self.state)
        viewer.mouse_drag_callbacks.append(self._swiper)
        self._shut_down = _shut_down_function(controller, self._queues, self._panels)
        self.destroyed.connect(self._shut_down)
        atexit.register(self._shut_down)

    def _lay_out(self) -> None:
        controller = self.controller
        self.opening = OpeningPanel(self._viewer, controller)
        self.doubt = DoubtPanel(controller)
        self.plan = PlanPanel(controller)
        self.export = ExportPanel(controller, self.save_figure)
        inspect = QWidget()
        self._panels["Inspect"] = inspect
        column(inspect, self.opening, self.doubt, self.plan, margin=4).addStretch()
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 4px 3px; min-width: 0px; margin: 0px; }")
        for name in _TABS:
            self.tabs.addTab(scrolling(inspect if name == "Inspect" else QWidget()), name)
        self.tabs.currentChanged.connect(lambda index: self.panel(_TABS[index]))
        self.messages = Messages(controller, self.open_training)
        self.warnings = CoreWarnings(controller)
        self.tour = Tour(self.views, self.state, self._reveal)
        unsaved = UnsavedButton(controller)
        side_dock_buttons = [
            button(name, partial(self.show_tab, name), tip, f"open_{name.lower()}")
            for name, tip in _SIDE_DOCKS.items()
        ]
        layout = column(
            self,
            self.tabs,
            Notices(self.messages, self.warnings, unsaved, self.tour),
            ProgressRow(controller.tasks, controller.cancel, "cancel"),
            row(self.export, *side_dock_buttons, stretch=0),
            Line("For research use only. Not a medical device.", "font-size: 8pt;"),
            margin=2,
        )
        layout.setStretch(0, 1)
        unsaved.refresh()
        self.setMinimumWidth(WIDTH)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)

    @property
    def busy(self) -> bool:
        return self.controller.tasks.busy

    def open_stack(self, path: str | Path) -> None:
        """Open a survey, a review folder or a batch."""
        if is_study(Path(path)):
            self.show_tab("Study").open(Path(path))
        else:
            self.controller.open_stack(Path(path))

    def open_model(self, path: str | Path) -> None:
        self.controller.open_model(Path(path))

    def open_hi(self, path: str | Path) -> None:
        self.controller.open_hi(Path(path))

    def open_stain(self, path: str | Path, pixel_um: float | None = None) -> None:
        self.controller.open_stain(Path(path), pixel_um)

    def save(self, folder: str | Path) -> None:
        """Save, and return when the folder is written or the dock shows why not.

        The window stays alive meanwhile.
        """
        self.controller.save(Path(folder))
        while self.controller.tasks.has("save"):
            QEventLoop().processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def save_figure(self, path: str | Path) -> None:
        """Save what is in view as PNG or PDF, with a scale bar and legend."""
        from .figures import save_view

        if (snapshot := self.state.snapshot) is None:
            raise FinegrainError("There is nothing to show yet. Open a survey first.")
        stain = snapshot.review.case.stain
        refuse_to_replace([Path(path)], [stain.path if stain else None])
        self.highlight.put_out()
        self.tour.end()
        save_view(Path(path), self.views, snapshot)
        self.controller.say(f"The figure is {path}")

    def open_training(self) -> None:
        """Show the Train dock. If there is no model, the open scan is made ready to paint."""
        panel = self.show_tab("Train")
        stack = self.state.stack
        if stack is not None and self.state.model is None:
            panel.cores.paint_scan(stack)

    def show_tab(self, name: str) -> Any:
        """Show one of this dock's tabs, or the Study or Train dock, and return its panel."""
        if name in _SIDE_DOCKS:
            holder, _ = self._viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
        else:
            holder = self.parentWidget()
            self.tabs.setCurrentIndex(_TABS.index(name))
        if holder is not None:
            holder.show()
            holder.raise_()
        return self.panel(name)

    def panel(self, name: str) -> Any:
        """Return the named panel. It is built when first wanted, so that napari starts quickly."""
        if name not in self._panels:
            from .panels import areas, cores, explaining, rescanning, reviewing, training

            makers: dict[str, Callable[[], QWidget]] = {
                "Tissue": self._tissue_panel,
                "Areas": lambda: areas.AreasPanel(self.controller),
                "Explain": lambda: explaining.ExplainPanel(self._viewer, self.controller),
                "Review": lambda: reviewing.ReviewPanel(self.views, self.controller, self.brush),
                "Re-scan": lambda: rescanning.RescanPanel(self.views, self.controller),
                "Study": lambda: cores.CoresPanel(self._viewer, self.controller),
                "Train": lambda: training.TrainPanel(self.views, self.controller, self.brush),
            }
            panel = makers[name]()
            self._panels[name] = panel
            if hasattr(panel, "tasks"):
                self._queues.append(panel.tasks)
            if name in _TABS:
                area = self.tabs.widget(_TABS.index(name))
                assert isinstance(area, QScrollArea)
                area.setWidget(panel)
        return self._panels[name]

    def _tissue_panel(self) -> QWidget:
        from .panels.looks import LookPanel
        from .panels.staining import StainPanel

        panel = QWidget()
        looks = LookPanel(self.views, self.state)
        stain = StainPanel(self.views, self.controller)
        column(panel, looks, stain, margin=4).addStretch()
        return panel

    def _reveal(self, name: str) -> None:
        self.show_tab("Inspect")
        area = self.tabs.currentWidget()
        control = self.findChild(QWidget, name)
        assert isinstance(area, QScrollArea)
        QTimer.singleShot(0, partial(area.ensureWidgetVisible, control, 0, 60))

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its widget's parent away.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._shut_down()
            self._leave_window()
        elif event.type() == QEvent.Type.Close:
            self._shut_down()
        return super().event(event)

    def _add_view_bar(self) -> None:
        if self._bar_holder is None and self.parent() is not None:
            holder = self._viewer.window.add_dock_widget(self.view_bar, name="Finegrain's views", area="top")
            holder.setFeatures(QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
            holder.setTitleBarWidget(QWidget())
            self._bar_holder = holder

    def _leave_window(self) -> None:
        if self._swiper in self._viewer.mouse_drag_callbacks:
            self._viewer.mouse_drag_callbacks.remove(self._swiper)
            self.views.close()
            for widget in filter(None, (self._bar_holder, *self.side_docks)):
                self._viewer.window.remove_dock_widget(widget)

    def showEvent(self, event: Any) -> None:
        window = self.window()
        if window is not None and window is not self:
            window.installEventFilter(self)
            QTimer.singleShot(0, self._add_view_bar)  # napari must first finish adding this dock.

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Hide and not event.spontaneous() and not watched.isVisible():
            self._shut_down()  # napari's window has closed.
        return False

    def dragEnterEvent(self, event: Any) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if _TABS[self.tabs.currentIndex()] == "Re-scan":
            self.controller.add_rescans(paths)
            return
        stains = [path for path in paths if path.suffix.lower() in (*SLIDE_SUFFIXES, *PICTURE_SUFFIXES)]
        models = [path for path in paths if path.suffix == ".finegrain"]
        scans = [path for path in paths if path not in (*stains, *models)]
        for path in models:
            self.open_model(path)
        for path in scans:
            self.open_stack(path)
        for path in stains:
            self.open_stain(path)

    def _follow(self) -> None:
        snapshot = self.state.snapshot
        for panel in (self.doubt, self.plan):
            panel.setEnabled(snapshot is not None)
        stain = snapshot.review.case.stain if snapshot else None
        if stain and stain.version != self._stain_version and stain.image and not stain.alignment.is_usable:
            self.show_tab("Tissue")  # That tab says why the stain does not fit, and what to do.
            self.views.show("Stain's fit")
        self._stain_version = stain.version if stain else None

    def _layer_added(self, event: Any) -> None:
        """Analyse the sample, or a first file that is dropped on the canvas, without being asked."""
        from .. import sample

        source = event.value.metadata.get(SOURCE)
        if source == str(sample.LI):
            QTimer.singleShot(0, self.controller.open_sample)
        elif source and event.value.metadata["finegrain"] == "li" and self.state.stack is None:
            QTimer.singleShot(0, lambda: self.open_stack(source))


def _shut_down_function(
    controller: Controller, queues: list[TaskQueue], panels: dict[str, Any]
) -> Callable[..., None]:
    """Return a function that stops all work. It holds no reference to the dock, which may be gone by then."""

    def shut_down(*_: object) -> None:
        atexit.unregister(shut_down)
        for tasks in queues:
            tasks.stop()
        try:
            controller.close()
        finally:
            if "Train" in panels:
                painting = panels["Train"].painting
                painting.tasks.stop()
                painting.saving.detach()
                painting.saving.wait()

    return shut_down
