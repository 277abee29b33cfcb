"""Painting scans with no model. Each stroke is saved and learned from in the background."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from psygnal import Signal

from ..core.classes import TissueClass
from ..core.progress import Progress, part
from ..core.sparse_map import SparseMap, Stroke
from ..core.windows import Window
from ..io.cores_table import Core
from .tasks import Task, TaskQueue, Work

if TYPE_CHECKING:
    from ..core.sources import Source
    from ..stain.rendering import Look
    from ..teaching.painting import PaintedClasses, Painting
    from ..training.data.painting import Ground

# The network is tried only once the painter has paused for this long.
_NETWORK_AFTER_SECONDS = 1.0


class PaintJob:
    """A job paints one core, and learns from the labels of the other cores too."""

    painted = Signal()
    predicted = Signal()

    def __init__(
        self,
        core: Core,
        others: Sequence[Core],
        classes: Sequence[TissueClass],
        path: Path,
        progress: Progress,
    ) -> None:
        """Read the cores, which is slow.

        The labels so far are copied to `path`, where all later strokes go.
        """
        from ..report.tissue import scan_picture
        from ..teaching.filter_bank import FilterBank
        from ..teaching.painting import Painter, Painting
        from ..training.data.painting import ground_of, write_painting

        self.name = core.name
        self._path = path
        self.ground: Ground = ground_of(core, classes, part(progress, 0, 0.3))
        self.picture: tuple[Look, Source] = scan_picture(self.ground.stack)
        self.prediction: PaintedClasses | None = None
        self._other_paintings: list[Painting] = []
        for done, other_core in enumerate(others):
            progress(0.3 + 0.7 * done / len(others), "Reading the other cores")
            ground = ground_of(other_core, classes, shown=False)
            self._other_paintings.append(Painting(ground.stack, ground.labels))
        self._painter: Painter = Painter(FilterBank.for_scan(self.ground.stack))
        self._versions = [self.ground.labels]
        self._position = 0
        self._saved = self.ground.labels
        self._view = Window.whole(self.ground.stack.shape)
        write_painting(path, self.ground.stack, self.labels)

    def start(self, learning: TaskQueue, saving: TaskQueue) -> None:
        self._learning = learning
        self._saving = saving
        self._learn()

    @property
    def labels(self) -> SparseMap:
        return self._versions[self._position]

    @property
    def other_cores(self) -> int:
        return sum(bool(painting.labels.tiles) for painting in self._other_paintings)

    def can_step(self, *, back: bool) -> bool:
        if back:
            return self._position > 0
        return self._position + 1 < len(self._versions)

    def paint(self, stroke: Stroke, value: int | Source) -> None:
        labels = self.labels.painted(stroke, value)
        del self._versions[self._position + 1 :]  # What was undone can no longer be redone.
        self._versions.append(labels)
        self.step(back=False)

    def step(self, *, back: bool) -> None:
        if self.can_step(back=back):
            self._position += -1 if back else 1
            self._saving.add(Task("save", self._prepare_saving, self._note_saved, is_final=True))
            self._learn()
            self.painted.emit()

    def look_at(self, view: Window) -> None:
        """Predict again if the part that is shown has changed. `view` is in the scan's pixels."""
        from ..teaching.painting import shown_part

        before = self._view
        self._view = view
        if shown_part(self.ground.stack, before) != shown_part(self.ground.stack, view):
            self._learning.cancel("view")
            self._learn_and_predict("view", lambda _: None)

    def _prepare_saving(self) -> Work | None:
        from ..training.data.painting import write_painting

        def work(labels: SparseMap, _: Progress) -> SparseMap:
            write_painting(self._path, self.ground.stack, labels)
            return labels

        if self.labels is self._saved:
            return None
        return partial(work, self.labels)

    def _note_saved(self, labels: SparseMap) -> None:
        self._saved = labels

    def _learn(self) -> None:
        self._learning.cancel()
        self._learn_and_predict(
            "learn", partial(self._painter.learn, [self._painting, *self._other_paintings])
        )
        self._learn_and_predict("network", self._painter.try_network, _NETWORK_AFTER_SECONDS)

    @property
    def _painting(self) -> Painting:
        from ..teaching.painting import Painting

        return Painting(self.ground.stack, self.labels)

    def _learn_and_predict(self, kind: str, learn: Callable[[Progress], object], delay: float = 0) -> None:
        def prepare() -> Work:
            painting = self._painting
            view = self._view

            def work(progress: Progress) -> PaintedClasses | None:
                learn(progress)
                return self._painter.predict(painting, view, progress)

            return work

        def done(prediction: PaintedClasses | None) -> None:
            self.prediction = prediction
            self.predicted.emit()

        self._learning.add(Task(kind, prepare, done, delay))
