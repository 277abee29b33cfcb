"""Task queues whose answers arrive through Qt's event loop."""

from qtpy.QtCore import QObject, Qt, Signal  # type: ignore[attr-defined]

from ..session.tasks import TaskQueue


class _Waker(QObject):
    woken = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.tasks = TaskQueue(self._wake)
        self.woken.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def _wake(self) -> None:
        self.woken.emit()

    def _deliver(self) -> None:
        self.tasks.deliver()


def window_tasks() -> TaskQueue:
    return _Waker().tasks
