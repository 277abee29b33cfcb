"""Paint and see: strokes on a scan, and after each a prediction, its doubt, and where to paint next."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from qtpy.QtCore import Signal  # type: ignore[attr-defined]
from qtpy.QtWidgets import QCheckBox, QWidget

from ...core.classes import TissueClass
from ...core.sparse_map import Stroke
from ...core.words import counted
from ...review.marking import Judgement, patch_at
from ...session.controller import Controller
from ..background import window_tasks
from ..brush import Brush
from ..painting_layers import PaintingLayers
from ..views import Views
from ..widgets import ACCENT, Text, button, column, heading, row
from .palette import Palette

if TYPE_CHECKING:
    from ...session.paint_job import PaintJob


class PaintPanel(QWidget):
    class_named = Signal(str)

    def __init__(
        self, views: Views, controller: Controller, brush: Brush, make_model: Callable[[], None]
    ) -> None:
        super().__init__()
        self._views = views
        self._brush = brush
        self._layers = PaintingLayers(views)
        self.tasks = window_tasks()
        self.saving = window_tasks()
        self.job: PaintJob | None = None
        self._classes: tuple[TissueClass, ...] = ()
        self.tools = Palette(brush, "stroke", ("Move", "Move the image"), can_exclude=False)
        self.tools.drawn.connect(self._paint)
        self.tools.pointed.connect(self._paint_patch)
        self.tools.pressed.connect(lambda _: self.tools.take("brush"))
        self.tools.class_named.connect(self.class_named)
        self.tools.stepped.connect(lambda back: self.job.step(back=back) if self.job else None)
        self.doubt = QCheckBox("Show doubt")
        self.state = Text()
        self.doubt.setChecked(True)
        self.doubt.toggled.connect(self._show_prediction)
        self.state.setObjectName("painting_state")
        make = button(
            "Make it a model",
            make_model,
            "With its thresholds and alarm, from all the cores below",
            "make_model",
        )
        make.setStyleSheet(f"QPushButton:enabled {{ background: {ACCENT}; color: white; }}")
        done = button("Close", self.stop, "Every stroke is already saved", "stop_painting")
        column(self, heading("Paint and see"), self.tools, row(self.doubt, make, done), self.state)
        self.hide()
        for queue in (self.tasks, self.saving):
            queue.failed.connect(lambda _, error: controller.report(error))
        brush.view_rested.connect(self._follow_view)
        views.changed.connect(self._stop_if_view_changed)

    def start(self, job: PaintJob, classes: Sequence[TissueClass]) -> None:
        self.tasks.cancel()
        self.job = job
        job.painted.connect(self._show_strokes)
        job.predicted.connect(self._show_prediction)
        job.start(self.tasks, self.saving)
        self._layers.put_ground(job)
        self.show()
        self.offer(classes)
        self.tools.take("brush")

    def offer(self, classes: Sequence[TissueClass]) -> None:
        self._classes = tuple(classes)
        if self.job:
            stack = self.job.ground.stack
            self.tools.offer(classes, stack.shape[1:], stack.pixel_size_um or (1, 1))
            self._show_strokes()
            self._show_prediction()

    def stop(self) -> None:
        if self.job:
            self.job = None
            self.tasks.cancel()
            self.hide()
            if self._brush.owner is self.tools:
                self._brush.claim(None)
            self._layers.remove()

    def _stop_if_view_changed(self) -> None:
        if self.isVisible() and self._views.painting is None:
            self.stop()

    def _paint(self, stroke: Stroke, judgement: Judgement) -> None:
        if self.job is None:
            return
        if judgement.kind != "confirm":
            self.job.paint(stroke, judgement.value)
        elif self.job.prediction:
            self.job.paint(stroke, self.job.prediction.source)

    def _paint_patch(self, row: int, col: int, judgement: Judgement) -> None:
        if self.job and self.job.prediction:
            self._paint(patch_at(self.job.prediction.source, self.job.labels.shape, row, col), judgement)

    def _follow_view(self) -> None:
        if self.job:
            stack = self.job.ground.stack
            self.job.look_at(self._brush.in_view(stack.shape[1:], stack.pixel_size_um or (1, 1)))

    def _show_strokes(self) -> None:
        if self.job:
            self._layers.put_strokes(self.job, self._classes)
            self.tools.undo.setEnabled(self.job.can_step(back=True))
            self.tools.redo.setEnabled(self.job.can_step(back=False))

    def _show_prediction(self) -> None:
        if (job := self.job) is None:
            return
        self._layers.put_prediction(job, self._classes, with_doubt=self.doubt.isChecked())
        if len(self._classes) < 2:
            self.state.setText("Name two classes or more, then paint a little of each.")
        elif job.prediction is None:
            self.state.setText("Paint a little of two classes, and a prediction appears.")
        else:
            if job.prediction.is_by_network:
                learner = "network, which does better on held-out strokes"
            else:
                learner = "quick classifier"
            cores = counted(job.other_cores + bool(job.labels.tiles), "core")
            self.state.setText(
                f"Predicted by the {learner}, from {cores}. A stroke in the ring would teach the most."
            )
