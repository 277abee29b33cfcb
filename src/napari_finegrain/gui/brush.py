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

_MAX_SHEET_SIDE = 1600  # This is in the sheet's own pixels.
_REST_MS = 150  # The view has come to rest once it has been still for this long.


class Brush(QObject):
    owner_changed = Signal()
    view_rested = Signal()

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._camera = canvas.viewer.scene.camera
        self.owner: object = None  # This is the palette whose keys are live.
        self._grid: tuple[tuple[int, ...], Pair] | None = None
        # The sheet is a window and a step. Each pixel of the window is `step` of the map's pixels wide.
        self._sheet = Window(0, 0, 0, 0), 1
        self._mode = "paint"
        self._colour = "#000000"
        self._width = 1.0
        self._drawn: Callable[[Stroke], None] = lambda _: None
        self._rest_timer = QTimer(self)
        self._rest_timer.setSingleShot(True)
        self._rest_timer.timeout.connect(self._follow_view)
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
        """Start drawing, and pass each stroke to `drawn`.

        `mode` is napari's, and `width` is in the map's pixels.
        """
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
        """Return the part of a map that is on screen, in the map's pixels."""
        half_view_um = np.divide(self._canvas.viewer.canvas.size, 2 * self._camera.zoom)
        centre_um = np.array(self._camera.center[-2:])
        corners = np.array([centre_um - half_view_um, centre_um + half_view_um]) / pixel_um
        top, left, bottom, right = corners.round().astype(int).ravel().tolist()
        return Window(top, left, bottom, right).overlap(Window.whole(shape))

    def _view_moved(self, _: object = None) -> None:
        self._rest_timer.start(_REST_MS)

    def _follow_view(self) -> None:
        if self._grid and self._wanted_sheet(*self._grid) != self._sheet:
            self._lay_sheet()
        self.view_rested.emit()

    def _wanted_sheet(self, shape: tuple[int, ...], pixel_um: Pair) -> tuple[Window, int]:
        view = Window.whole(shape) if max(shape) <= _MAX_SHEET_SIDE else self.in_view(shape, pixel_um)
        step = max(1, math.ceil(max(view.shape) / _MAX_SHEET_SIDE))
        top = view.top // step
        left = view.left // step
        bottom = max(top + 1, math.ceil(view.bottom / step))
        right = max(left + 1, math.ceil(view.right / step))
        return Window(top, left, bottom, right), step

    def _lay_sheet(self) -> None:
        assert self._grid is not None
        shape, pixel_um = self._grid
        self._sheet = self._wanted_sheet(shape, pixel_um)
        window, step = self._sheet
        height_um, width_um = (step * size for size in pixel_um)
        corner_um = (window.top * height_um, window.left * width_um)
        options = placement((height_um, width_um), corner_um) | legend({1: Key("", self._colour)})
        is_new = self._canvas.get("brush") is None
        self._canvas.outdate("brush")
        blank = np.zeros(window.shape, np.uint8)
        layer = self._canvas.put("brush", blank, lambda: options | {"opacity": 0.7})
        if is_new:
            layer.events.paint.connect(self._take_soon)
        self._canvas.viewer.layers.selection.active = layer
        layer.visible = True
        layer.selected_label = 1
        layer.brush_size = max(1, round(self._width / step))
        layer.mode = self._mode

    def _take_soon(self, event: Any) -> None:
        """Take the stroke after this event, since napari may tell of a stroke before it has drawn it."""
        QTimer.singleShot(0, partial(self._take, event.source))

    def _take(self, layer: Any) -> None:
        window, step = self._sheet
        stroke = Stroke(np.array(layer.data, bool), window.top * step, window.left * step, step).trimmed()
        if stroke.mask.size:
            layer.data[:] = 0
            layer.refresh()
            self._drawn(stroke)
