"""The dock's part of speed.py and studies.py. Each function needs a process of its own, and a display."""

import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path


def start(with_dock: bool) -> None:
    started = time.perf_counter()
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    if with_dock:
        viewer.window.add_plugin_dock_widget("napari-finegrain")
    QApplication.processEvents()
    print(time.perf_counter() - started)


def drag(model: str, path: str) -> None:
    """From a control's move to the repainted canvas, as a ratio to the repaint of a plain Labels layer."""
    os.environ["FINEGRAIN_HOME"] = tempfile.mkdtemp()
    import napari
    import numpy as np
    from qtpy.QtTest import QTest
    from qtpy.QtWidgets import QApplication, QOpenGLWidget, QWidget

    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    _, dock = viewer.window.add_plugin_dock_widget("napari-finegrain")
    canvas = dock.window().findChild(QOpenGLWidget)

    def settled(action) -> float:
        started = time.perf_counter()
        action()
        while dock.busy:
            QApplication.processEvents()
            time.sleep(0.005)
        return time.perf_counter() - started

    def repainted(action) -> float:
        QTest.qWait(45)  # past the throttle, and short of the rest
        started = time.perf_counter()
        before = [(layer, layer.data) for layer in viewer.layers if layer.visible]
        action()
        while all(layer.data is data for layer, data in before):
            QApplication.processEvents()
        canvas.grabFramebuffer()  # draws, and waits for the drawing
        return time.perf_counter() - started

    def exact_in_view(control, value: float) -> float:
        """From the last move, with the whole stack in view."""
        started, before = time.perf_counter(), dock.state.snapshot
        control.setValue(value)
        while dock.state.refit is None and dock.state.snapshot is before:
            QApplication.processEvents()
            time.sleep(0.002)
        canvas.grabFramebuffer()
        took = time.perf_counter() - started
        settled(lambda: None)
        return took

    settled(lambda: dock.open_model(model))
    dock.controller.change(accept_flagged=True)
    opening, drags, rests = settled(lambda: dock.open_stack(path)), [], []
    for name, view in (("tau_au", "Doubt"), ("tau_eu", "Doubt"), ("tau_drue", "Doubt"), ("budget", "Plan")):
        dock.views.show(view)
        control = dock.findChild(QWidget, name)
        values = control.value() * np.linspace(0.6, 1.4, 12)
        drags.append(
            statistics.median(repainted(lambda v=v, control=control: control.setValue(v)) for v in values)
        )
        rests.append(settled(lambda: None))
    dock.views.show("Doubt")
    in_view = statistics.median(
        exact_in_view(dock.findChild(QWidget, "tau_au"), to) for to in (0.3, 0.2, 0.4)
    )
    # The same in both cases: a map the size of a biopsy, which is about what a screen shows.
    maps = [
        np.ascontiguousarray(np.roll(dock.controller.state.snapshot.review.sorting.categories[:909, :909], k))
        for k in range(12)
    ]
    viewer.layers.clear()
    layer = viewer.add_labels(maps[0].copy())
    plain = statistics.median(repainted(lambda own=own: setattr(layer, "data", own)) for own in maps)
    print(
        f"{opening:.1f} | {1000 * plain:.0f} | "
        + " | ".join(f"{each / plain:.1f}x" for each in drags)
        + f" | {in_view:.2f} | {rests[0]:.1f}"
    )
    viewer.close()


def next_core(study: str) -> None:
    """From a click in the Study dock to the drawn core."""
    os.environ["FINEGRAIN_HOME"] = tempfile.mkdtemp()
    import napari
    from qtpy.QtWidgets import QApplication, QOpenGLWidget

    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    _, dock = viewer.window.add_plugin_dock_widget("napari-finegrain")
    panel, times = dock.show_tab("Study"), []
    for action in [
        partial(panel.open, Path(study)),
        *(partial(panel.cores.table.cellClicked.emit, k, 0) for k in range(10)),
    ]:
        started = time.perf_counter()
        action()
        while dock.busy or panel.tasks.busy:
            QApplication.processEvents()
            time.sleep(0.002)
        dock.window().findChild(QOpenGLWidget).grabFramebuffer()
        times.append(time.perf_counter() - started)
    print(f"Listed in {times[0]:.1f} s, the next core opens in {statistics.median(times[2:]):.2f} s")
    viewer.close()
