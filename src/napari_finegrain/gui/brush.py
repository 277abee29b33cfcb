"""Drawing on a map of any size with napari's own brush and polygon, on a sheet over what is in view."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal  # type: ignore[attr-defined]

from ..core.sparse_map import Stroke
from ..core.windows import Window
from ..report.textures import Key
from .canvas import Canvas, Pair, legend, placement

_MOST_SIDE = 1600  # pixels of the sheet
_REST_MS = 150


class Brush(QObject):
    owner_changed = Signal()
    view_rested = Signal()

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._camera = canvas.viewer.scene.camera
        self.owner: object = None  # the palette whose keys are live
        self._grid: tuple[tuple[int, ...], Pair] | None = None
        self._sheet = Window(0, 0, 0, 0), 1  # in pixels that are so many of the map's wide
        self._mode = "paint"
        self._colour = "#000000"
        self._width = 1.0
        self._drawn: Callable[[Stroke], None] = lambda _: None
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.timeout.connect(self._follow_view)
        for event in (self._camera.events.center, self._camera.events.zoom):
            event.connect(self._view_moved)

    def claim(self, owner: object) -> None:
        if owner is not self.owner:
            self.put_down()
            self.owner = owner
            self.owner_changed.emit()

    def pick_up(
        self,
        shape: tuple[int, ...],
        pixel_um: Pair,
        mode: str,
        colour: str,
        width: float,
        drawn: Callable[[Stroke], None],
    ) -> None:
        """`mode` is napari's, and `width` is in the map's pixels."""
        self._grid = (shape, pixel_um)
        self._mode = mode
        self._colour = colour
        self._width = width
        self._drawn = drawn
        self._lay_sheet()

    def put_down(self) -> None:
        self._grid = None
        self._canvas.remove("brush")

    def in_view(self, shape: tuple[int, ...], pixel_um: Pair) -> Window:
        half = np.divide(self._canvas.viewer.canvas.size, 2 * self._camera.zoom)
        corners = (np.array(self._camera.center[-2:]) + np.array([-half, half])) / pixel_um
        return Window(*corners.round().astype(int).ravel().tolist()).overlap(Window.whole(shape))

    def _view_moved(self, _: object = None) -> None:
        self._rest.start(_REST_MS)

    def _follow_view(self) -> None:
        if self._grid and self._wanted_sheet(*self._grid) != self._sheet:
            self._lay_sheet()
        self.view_rested.emit()

    def _wanted_sheet(self, shape: tuple[int, ...], pixel_um: Pair) -> tuple[Window, int]:
        view = Window.whole(shape) if max(shape) <= _MOST_SIDE else self.in_view(shape, pixel_um)
        step = max(1, math.ceil(max(view.shape) / _MOST_SIDE))
        top = view.top // step
        left = view.left // step
        return Window(
            top, left, max(top + 1, -(-view.bottom // step)), max(left + 1, -(-view.right // step))
        ), step

    def _lay_sheet(self) -> None:
        assert self._grid is not None
        window, step = self._sheet = self._wanted_sheet(*self._grid)
        down, across = (step * size for size in self._grid[1])
        options = placement((down, across), (window.top * down, window.left * across)) | legend(
            {1: Key("", self._colour)}
        )
        is_new = self._canvas.get("brush") is None
        self._canvas.outdate("brush")
        layer = self._canvas.put(
            "brush", np.zeros(window.shape, np.uint8), lambda: options | {"opacity": 0.7}
        )
        if is_new:
            layer.events.paint.connect(self._take_soon)
        self._canvas.viewer.layers.selection.active = layer
        layer.visible = True
        layer.selected_label = 1
        layer.brush_size = max(1, round(self._width / step))
        layer.mode = self._mode

    def _take_soon(self, event: Any) -> None:
        """napari may tell of a stroke before it has drawn it."""
        QTimer.singleShot(0, partial(self._take, event.source))

    def _take(self, layer: Any) -> None:
        window, step = self._sheet
        stroke = Stroke(np.array(layer.data, bool), window.top * step, window.left * step, step).trimmed()
        if stroke.mask.size:
            layer.data[:] = 0
            layer.refresh()
            self._drawn(stroke)
