"""Background work, one task at a time, with progress and cancelling."""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

from psygnal import Signal

from ..core.errors import Cancelled, FinegrainError
from ..core.memory import explaining_lack_of_memory
from ..core.progress import Progress

Work = Callable[[Progress], Any]
Done = Callable[[Any], None]
_REPORT_SECONDS = 0.05  # Progress is reported no more often than this.


@dataclass(eq=False)
class Task:
    kind: str
    # It is called on the owner's thread when the task's turn comes, so that it sees what earlier tasks did.
    prepare: Callable[[], Work | None]
    done: Done
    delay: float = 0.0  # The work waits this many seconds, in which a cancel costs nothing.
    is_final: bool = False  # Its work cannot be taken back, so its answer counts even after a late cancel.
    cancelled: threading.Event = field(default_factory=threading.Event)


class TaskQueue:
    """Answers and signals reach the owner's thread through `deliver` or `wait`.

    napari's workers would not do: a generator worker swallows torch's errors, and a function worker cannot be
    stopped.
    """

    progressed = Signal(float, str)
    failed = Signal(str, FinegrainError)  # The string is the task's kind.
    changed = Signal()  # It is emitted when `busy` may have changed.

    def __init__(self, wake: Callable[[], None] | None = None) -> None:
        """`wake` is called from the working thread when there is something to deliver."""
        self._wake = wake
        self._waiting: deque[Task] = deque()
        self._running: Task | None = None
        self._inbox: SimpleQueue[Callable[[], object]] = SimpleQueue()

    @property
    def busy(self) -> bool:
        return self._running is not None or bool(self._waiting)

    @property
    def next_kind(self) -> str | None:
        return next((task.kind for task in self._waiting if not task.cancelled.is_set()), None)

    def add(self, task: Task, *, first: bool = False) -> None:
        if first:
            self._waiting.appendleft(task)
        else:
            self._waiting.append(task)
        self._start_next()

    def run(self, kind: str, work: Work, done: Done) -> None:
        """Queue work that needs nothing from the tasks before it."""
        self.add(Task(kind, lambda: work, done))

    def has(self, *kinds: str) -> bool:
        return any(task.kind in kinds and not task.cancelled.is_set() for task in self._tasks())

    def cancel(self, *kinds: str) -> None:
        """Cancel the tasks of these kinds, or all.

        A cancelled task's answer is dropped, however late it comes.
        """
        for task in self._tasks():
            if not kinds or task.kind in kinds:
                task.cancelled.set()

    def relay(self, slot: Done) -> Done:
        """Return a function by which the task that is being prepared calls `slot` on the owner's thread."""
        task = self._running

        def call(value: Any) -> None:
            if task is not None and not task.cancelled.is_set():
                slot(value)

        return lambda value: self._post(partial(call, value))

    def deliver(self) -> None:
        while not self._inbox.empty():
            self._inbox.get()()

    def wait(self) -> None:
        """Deliver until all is done, with no event loop."""
        while self.busy:
            self._inbox.get()()

    def detach(self) -> None:
        """Disconnect from a window that is closing. The tasks go on."""
        self._wake = None
        self.progressed.disconnect()
        self.changed.disconnect()

    def stop(self) -> None:
        self.detach()
        self.cancel()
        self.wait()

    def _tasks(self) -> list[Task]:
        if self._running is None:
            return list(self._waiting)
        return [self._running, *self._waiting]

    def _post(self, call: Callable[[], object]) -> None:
        self._inbox.put(call)
        if wake := self._wake:
            wake()

    def _start_next(self) -> None:
        while self._running is None and self._waiting:
            task = self._waiting.popleft()
            self._running = task
            work = None if task.cancelled.is_set() else task.prepare()
            if work is None:
                self._running = None
            else:
                threading.Thread(target=self._work, args=(task, work), daemon=True).start()
        self.changed.emit()

    def _work(self, task: Task, work: Work) -> None:
        last_report = 0.0

        def progress(share: float, stage: str) -> None:
            nonlocal last_report
            if task.cancelled.is_set():
                raise Cancelled
            if time.monotonic() - last_report > _REPORT_SECONDS:
                last_report = time.monotonic()
                self._post(partial(self.progressed.emit, share, stage))

        result = None
        failure = None
        try:
            if not task.cancelled.wait(task.delay):
                with explaining_lack_of_memory():
                    result = work(progress)
        except Cancelled:
            task.cancelled.set()
        except FinegrainError as error:
            failure = error
        except Exception as error:
            traceback.print_exc()
            failure = FinegrainError(f"Something unexpected went wrong: {error!r}.")
        self._post(partial(self._finish, task, result, failure))

    def _finish(self, task: Task, result: Any, failure: FinegrainError | None) -> None:
        try:
            is_irreversible = task.is_final and result is not None
            if task.cancelled.is_set() and not is_irreversible:
                return
            if failure is not None:
                raise failure
            with explaining_lack_of_memory():
                task.done(result)
        except FinegrainError as error:
            self.failed.emit(task.kind, error)
        finally:
            self._running = None
            self._start_next()
