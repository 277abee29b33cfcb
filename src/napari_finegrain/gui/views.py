"""Views: which layers show, so that nobody manages a dozen by hand."""

from typing import Any

from qtpy.QtCore import QObject, Signal  # type: ignore[attr-defined]

from .canvas import NAMES, ROLE, TRAINING
from .layers import Layers
from .session import Session

# Each view's layers, with their opacity.
VIEWS: dict[str, dict[str, float]] = {
    "Tissue": {"tissue": 1},
    "Diagnosis": {"classes": 1, "fused": 1, "corrections": 1, "excluded": 0.8},
    "Doubt": {"tissue": 1, "categories": 0.75},
    "Plan": {"tissue": 0.35, "plan": 1, "paint": 0.6, "excluded": 0.8},
    "Compare": {"beside": 1, "fused": 1},
    "Unfamiliarity (EU)": {"eu": 1},
    "Doubt (AU)": {"au": 1, "au_veil": 1},
    "Would a re-scan help? (UAR)": {"tissue": 0.3, "uar": 1},
    "Oddness (DRUE)": {"drue": 1},
    "What the re-scans brought": {"tissue": 0.35, "outcomes": 1},
    "Tissue mask": {"tissue": 1, "mask": 0.4},
}
MAIN_VIEWS = {
    "Tissue": "The survey's bands in false colour",
    "Diagnosis": "The classes, fused with the re-scans if there are any",
    "Doubt": "Where the model is certain, unsure, or on unfamiliar ground",
    "Plan": "What to re-scan, and what each region needs",
    "Compare": "The survey's diagnosis (left) beside the fused one (right)",
}


class Views(QObject):
    changed = Signal()

    def __init__(self, layers: Layers, session: Session) -> None:
        super().__init__()
        self.layers, self.canvas, self._session = layers, layers.canvas, session
        self.current = "Diagnosis"
        layers.after_update = self._after_update
        self.canvas.on_new_layer = self._dress

    def show(self, name: str) -> None:
        refit, self.current = (name == "Compare") != (self.current == "Compare"), name
        if self._session.snapshot is not None:
            wanted = ("tissue", "classes", "categories", "plan", "paint", "eu", "au", "uar", "drue", "fused")
            if any(self.canvas.get(role) is None for role in VIEWS[name] if role in wanted):
                self.layers.update()
            if name == "Tissue mask" and self.canvas.needs("mask"):
                self.layers.put_mask()
            self._arrange(refit)
            if self._session.busy:
                self.layers.preview()
        self.changed.emit()

    def look_at_pixels(self, box: Any, margin: float = 1.05) -> None:
        """Fit (top, left, bottom, right), in LI pixels, in the window."""
        if self._session.snapshot is not None:
            self.canvas.look_at(self._session.snapshot.ranges.analysis.survey.grid.to_um(box), margin)

    def select(self, role: str) -> Any:
        layer = self.canvas.get(role)
        if layer is not None:
            self.canvas.viewer.layers.selection.active = layer
        return layer

    def _arrange(self, refit: bool) -> None:
        assert self._session.snapshot is not None
        if self.current == "Compare":
            self.layers.put_beside()
        else:
            self.canvas.remove("beside")
        for layer in self.canvas.viewer.layers:
            if layer.metadata.get(ROLE) == TRAINING and layer.visible:
                layer.visible, refit = False, True
        for role in NAMES:
            if (layer := self.canvas.get(role)) is not None and role not in ("finding", "growing"):
                self._dress_for_view(role, layer)
        if (paint := self.canvas.get("paint")) is not None:
            paint.mode = "pan_zoom"
        # The selected layer is the one whose names show in the status bar.
        for role in reversed(
            [
                role
                for role in VIEWS[self.current]
                if role not in ("paint", "excluded", "corrections", "au_veil")
            ]
        ):
            if self.select(role) is not None:
                break
        if refit:
            height, width = self._session.snapshot.ranges.analysis.shape
            self.look_at_pixels([0, -1.03 * width if self.current == "Compare" else 0, height, width])

    def _dress_for_view(self, role: str, layer: Any) -> None:
        opacity, case = VIEWS[self.current].get(role), self._session.case
        if role == "paint" and (case is None or case.edits.rescan is None):
            opacity = None  # a slide's blank layer would slow every repaint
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
        if is_new:
            viewer = self.canvas.viewer
            viewer.canvas.overlays.scale_bar.visible = True
            if viewer.dims.ndim == 3:
                viewer.dims.set_current_step(0, 0)
                viewer.dims.set_axis_label(0, "band")
            self._arrange(refit=True)
        self.changed.emit()
