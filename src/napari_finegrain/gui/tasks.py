"""Background work, one task at a time, with progress and cancelling."""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal  # type: ignore[attr-defined]

from ..core.errors import Cancelled, FinegrainError
from ..core.progress import Progress

Work = Callable[[Progress], Any]

_REPORT_SECONDS = 0.05


@dataclass(eq=False)
class Task:
    kind: str
    # Called on the window's thread when the task's turn comes, so that it sees what earlier tasks did.
    prepare: Callable[[], Work | None]
    done: Callable[[Any], None]
    cancelled: threading.Event = field(default_factory=threading.Event)


class TaskQueue(QObject):
    """Not napari's workers: a generator one swallows torch's errors, and a function one cannot be stopped."""

    progressed = Signal(float, str)
    failed = Signal(str, object)  # the task's kind, and a FinegrainError
    changed = Signal()  # of `busy`
    _ended = Signal(object, object, object)
    _relayed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[Task] = deque()
        self._running: Task | None = None
        self._thread: threading.Thread | None = None
        self._ended.connect(self._finish, Qt.ConnectionType.QueuedConnection)
        self._relayed.connect(self._call, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._running is not None or bool(self._waiting)

    def add(self, kind: str, prepare: Callable[[], Work | None], done: Callable[[Any], None]) -> None:
        self._waiting.append(Task(kind, prepare, done))
        self._start_next()

    def has(self, *kinds: str) -> bool:
        return any(task.kind in kinds and not task.cancelled.is_set() for task in self._tasks())

    def cancel(self, *kinds: str) -> None:
        """Tasks of these kinds, or all. A cancelled task's answer is dropped, however late it comes."""
        for task in self._tasks():
            if not kinds or task.kind in kinds:
                task.cancelled.set()

    def relay(self, slot: Callable[[Any], None]) -> Callable[[Any], None]:
        """For the task being prepared: a function by which its work calls `slot` on the window's thread."""
        task = self._running
        return lambda value: self._relayed.emit(
            lambda: None if task is None or task.cancelled.is_set() else slot(value)
        )

    def stop(self) -> None:
        """Cancel all but a save, and wait for the thread."""
        self._waiting.clear()
        if self._running and self._running.kind not in ("save", "keep"):
            self._running.cancelled.set()
        if self._thread:
            self._thread.join()

    def _tasks(self) -> list[Task]:
        return [*filter(None, [self._running]), *self._waiting]

    def _call(self, function: Callable[[], None]) -> None:
        function()

    def _start_next(self) -> None:
        while self._running is None and self._waiting:
            self._running = task = self._waiting.popleft()
            if task.cancelled.is_set() or (work := task.prepare()) is None:
                self._running = None
            else:
                self._thread = threading.Thread(target=self._run, args=(task, work), daemon=True)
                self._thread.start()
        self.changed.emit()

    def _run(self, task: Task, work: Work) -> None:
        last = 0.0

        def progress(share: float, stage: str) -> None:
            nonlocal last
            if task.cancelled.is_set():
                raise Cancelled
            if time.monotonic() - last > _REPORT_SECONDS:
                last = time.monotonic()
                self.progressed.emit(share, stage)

        try:
            self._ended.emit(task, work(progress), None)
        except (Cancelled, FinegrainError) as error:
            self._ended.emit(task, None, error)
        except Exception as error:
            traceback.print_exc()
            self._ended.emit(task, None, FinegrainError(f"Something unexpected went wrong: {error!r}."))

    def _finish(self, task: Task, result: Any, error: Exception | None) -> None:
        try:
            if task.cancelled.is_set():
                return
            if error is None:
                task.done(result)
            else:
                self.failed.emit(task.kind, error)
        finally:
            self._running = None
            self._start_next()
