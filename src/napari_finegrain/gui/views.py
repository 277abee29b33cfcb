"""Views: which layers show, so that nobody manages a dozen by hand."""

from typing import Any

from qtpy.QtCore import QObject, Signal  # type: ignore[attr-defined]

from ..session.state import DockState
from .canvas import ROLE, TRAINING
from .layers import Layers
from .roles import LAYERS, VIEWS


class Views(QObject):
    changed = Signal()

    def __init__(self, layers: Layers, state: DockState) -> None:
        super().__init__()
        self.layers, self.canvas, self._state = layers, layers.canvas, state
        self.current = "Diagnosis"
        layers.updated.connect(self._after_update)
        self.canvas.added.connect(self._dress)

    def show(self, name: str) -> None:
        refit, self.current = (name == "Compare") != (self.current == "Compare"), name
        if self._state.snapshot is not None:
            if any(map(self.canvas.was_deleted, VIEWS[name])):
                self.layers.update()
            if name == "Tissue mask" and self.canvas.needs("mask"):
                self.layers.put_mask()
            self._arrange(refit)
            if self._state.busy:
                self.layers.preview()
        self.changed.emit()

    def look_at_pixels(self, box: Any, margin: float = 1.05) -> None:
        """Fit (top, left, bottom, right), in LI pixels, in the window."""
        if self._state.snapshot is not None:
            self.canvas.look_at(self._state.snapshot.ranges.analysis.survey.grid.to_um(box), margin)

    def select(self, role: str) -> Any:
        layer = self.canvas.get(role)
        if layer is not None:
            self.canvas.viewer.layers.selection.active = layer
        return layer

    def _arrange(self, refit: bool) -> None:
        assert self._state.snapshot is not None
        if self.current == "Compare":
            self.layers.put_beside()
        else:
            self.canvas.remove("beside")
        for layer in self.canvas.viewer.layers:
            if layer.metadata.get(ROLE) == TRAINING and layer.visible:
                layer.visible, refit = False, True
        for role in LAYERS:
            if (layer := self.canvas.get(role)) is not None and not LAYERS[role].temporary:
                self._dress_for_view(role, layer)
            if layer is not None and LAYERS[role].paintable:
                layer.mode = "pan_zoom"
        for role in reversed(VIEWS[self.current]):
            if not LAYERS[role].overlay and self.select(role) is not None:
                break
        if refit:
            height, width = self._state.snapshot.ranges.analysis.shape
            self.look_at_pixels([0, -1.03 * width if self.current == "Compare" else 0, height, width])

    def _dress_for_view(self, role: str, layer: Any) -> None:
        opacity, case = VIEWS[self.current].get(role), self._state.case
        if role == "paint" and (case is None or case.edits.rescan is None):
            opacity = None  # a slide's blank layer would slow every repaint
        if (
            role == "categories"
            and "current" in VIEWS[self.current]
            and self.canvas.get("current") is not None
        ):
            opacity = None
        if opacity is not None and layer.opacity != opacity:
            layer.opacity = opacity
        if layer.visible != (opacity is not None):
            layer.visible = opacity is not None

    def _dress(self, role: str, layer: Any) -> None:
        self._dress_for_view(role, layer)
        if role == "au":
            layer.events.visible.connect(
                lambda: setattr(self.canvas.get("au_veil") or layer, "visible", layer.visible)
            )

    def _after_update(self, is_new: bool) -> None:
        if self.current == "Compare" and self.canvas.get("fused") is None:
            self.current, is_new = "Diagnosis", True
        if self.current == "Compare" and self.canvas.needs("beside"):
            self.layers.put_beside()
        if self.current == "Doubt" and (survey := self.canvas.get("categories")) is not None:
            self._dress_for_view("categories", survey)  # which gives way once there are re-scans
        if is_new:
            viewer = self.canvas.viewer
            viewer.canvas.overlays.scale_bar.visible = True
            if viewer.dims.ndim == 3:
                viewer.dims.set_current_step(0, 0)
                viewer.dims.set_axis_label(0, "band")
            self._arrange(refit=True)
        self.changed.emit()
