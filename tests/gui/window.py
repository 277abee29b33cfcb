"""Driving the dock as a user does."""

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QScrollArea, QWidget
from support import MAPS, saved_map, with_class


class Window:
    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        self.holder, self.dock = viewer.window.add_plugin_dock_widget("napari-finegrain")
        viewer.window.resize(1366, 768)

    def widget(self, name):
        found = self.dock.findChild(QWidget, name) or self.dock.window().findChild(QWidget, name)
        assert found is not None, name
        return found

    def reveal(self, widget):
        for area in self.dock.window().findChildren(QScrollArea):
            if area.isAncestorOf(widget):
                area.ensureWidgetVisible(widget)
        return widget

    def click(self, name, wait=True):
        button = self.reveal(self.widget(name))
        self.qtbot.waitUntil(lambda: button.isVisible() and button.isEnabled() and button.height() > 9)
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        if wait:
            self.settle()

    def settle(self, *queues):
        self.qtbot.wait(10)
        self.qtbot.waitUntil(
            lambda: not self.dock.busy and not any(tasks.busy for tasks in queues), timeout=120_000
        )

    def open(self, model, stack, hi=None):
        self.dock.open_model(model)
        self.dock.open_stack(stack)
        if hi:
            self.dock.open_hi(hi)
        self.settle()

    def drag(self, name, start, end):
        """With the mouse, between two points in the units of the control's plot."""
        plot = self.reveal(self.widget(name)).plot
        points = [
            plot.mapFromScene(plot.plotItem.vb.mapViewToScene(QPointF(*p)))
            for p in np.linspace(start, end, 5)
        ]
        self.qtbot.mouseMove(plot.viewport(), points[0])
        self.qtbot.mousePress(plot.viewport(), Qt.MouseButton.LeftButton, pos=points[0])
        for point in points[1:]:
            self.qtbot.wait(20)
            self.qtbot.mouseMove(plot.viewport(), point)
        self.qtbot.mouseRelease(plot.viewport(), Qt.MouseButton.LeftButton, pos=points[-1])

    def mark(self, rows, cols, value):
        """As Set class does for a region."""
        case = self.dock.controller.state.case
        where = np.zeros(case.analysis.shape, bool)
        where[rows, cols] = True
        self.dock.controller.edit(with_class(case.marks, where, value))
        self.settle()

    def layer(self, role):
        layers = [layer for layer in self.viewer.layers if layer.metadata.get("finegrain") == role]
        assert len(layers) <= 1
        return layers[0] if layers else None

    @property
    def visible(self):
        return {layer.metadata.get("finegrain") for layer in self.viewer.layers if layer.visible}

    def data(self, role):
        layer = self.layer(role)
        return np.array(layer.data[0] if layer.multiscale else layer.data)

    @property
    def message(self):
        return self.widget("message").text()

    def assert_shows(self, folder, roles=(*MAPS, "fused")):
        for role in roles:
            np.testing.assert_array_equal(self.data(role), saved_map(folder, role), err_msg=role)
