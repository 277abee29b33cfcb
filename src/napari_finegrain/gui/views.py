"""Views: which layers show and how strongly, so that nobody manages a dozen by hand."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components.overlays import TextOverlay
from qtpy.QtCore import QObject, Signal  # type: ignore[attr-defined]

from ..core.bands import band_name
from ..report import maps
from ..report.figures import Caption
from ..report.textures import Key
from ..review.marks import Marks
from ..session.state import DockState
from ..stain.rendering import BandMix
from .canvas import ROLE
from .display import Display
from .drawings import Drawing, as_lines, drawing_of
from .layers import DISPUTED, MASK, SCORE_COLOURS, Layers
from .roles import BENEATH, LAYERS, SWIPED_VIEWS, VIEWS
from .tissue_layers import TissueLayers, beside, corners_of

if TYPE_CHECKING:
    from ..session.snapshot import ReviewSnapshot

_GLASS = "#F7F7F7"  # around a stain, as under a microscope
_TITLES = {"top_left": "finegrain_title", "top_right": "finegrain_right_title"}


class Views(QObject):
    changed = Signal()

    def __init__(self, layers: Layers, state: DockState) -> None:
        super().__init__()
        self.layers = layers
        self.canvas = layers.canvas
        self._state = state
        self.display = Display()
        self.tissue = TissueLayers(self.canvas, self.display)
        self.caption = Caption()
        self._marks = Marks()
        self.painting: str | None = None  # the name of a scan that is being painted, in place of the core
        self._drawing = Drawing("")
        state.on("case", self._follow_marks)
        layers.updated.connect(self._after_update)
        layers.previewed.connect(self._draw)
        self.canvas.added.connect(self._dress)
        for name in ("look", "prefers_stain", "is_filled"):
            self.display.events[name].connect(self._refresh, max_args=0)
        for name in ("opacity", "is_bare"):
            self.display.events[name].connect(self._dress_all, max_args=0)
        self.display.events.swipe.connect(self._draw, max_args=0)
        self.canvas.viewer.dims.events.current_step.connect(self._name_band)

    @property
    def current(self) -> str:
        return self.display.view

    @property
    def is_on_stain(self) -> bool:
        stain = self._state.snapshot.review.case.stain if self._state.snapshot else None
        return bool(stain and stain.can_lie_under_maps and self.display.prefers_stain)

    def can_show(self, name: str) -> bool:
        if (snapshot := self._state.snapshot) is None or self.layers.live is None:
            return False
        case = snapshot.review.case
        return {
            "": True,
            "fused": self.layers.live.fused is not None,
            "trial": self._state.trial is not None,
            "annotation": case.annotation is not None and case.annotation.labels is not None,
            "stain": case.stain is not None and case.stain.image is not None,
        }[VIEWS[name].needs]

    def show(self, name: str) -> None:
        if not self.can_show(name):
            return
        refit = "Stain beside the scan" in (name, self.current)
        self.display.view = name
        if name in SWIPED_VIEWS:
            self._bring_line_into_view()
        if any(map(self.canvas.was_deleted, (*VIEWS[name].fill, *VIEWS[name].marks, "li", "hi"))):
            self.layers.update()
        if name == "Tissue mask" and self.canvas.needs("mask"):
            self.layers.put_mask()
        self._arrange(refit)
        if self._state.busy:
            self.layers.preview()

    def show_painting(self, name: str, caption: Caption, is_dark: bool) -> None:
        self.painting = name
        self.caption = caption
        self.canvas.remove("finding", "pointer", "changed")
        self.canvas.viewer.canvas.background_color_override = None if is_dark else _GLASS
        self.canvas.viewer.canvas.overlays.scale_bar.visible = True
        self._title(caption)
        self._dress_all()
        self.changed.emit()

    def leave_painting(self) -> None:
        if self.painting is not None and self._state.snapshot:
            self._arrange(refit=True)
        elif self.painting is not None:
            self.painting = None
            self.caption = Caption()
            self._title(self.caption)
            self.changed.emit()

    def _bring_line_into_view(self) -> None:
        assert self._state.snapshot is not None
        grid = self._state.snapshot.ranges.analysis.survey.grid
        viewer = self.canvas.viewer
        width = grid.shape[1] * grid.pixel_um[1]
        camera = viewer.scene.camera
        if abs(self.display.swipe * width - camera.center[-1]) * camera.zoom > 0.45 * viewer.canvas.size[1]:
            self.display.swipe = float(np.clip(camera.center[-1] / width, 0, 1))

    def _follow_marks(self) -> None:
        """A stroke shows at once, without waiting for the numbers."""
        case = self._state.case
        snapshot = self._state.snapshot
        if case and snapshot and case.analysis is snapshot.ranges.analysis and case.marks is not self._marks:
            self._marks = case.marks
            self._refresh()

    def look_at_pixels(self, box: Any, margin: float = 1.05) -> None:
        """Fit (top, left, bottom, right), in LI pixels, in the window."""
        if self._state.snapshot is not None:
            self.canvas.look_at(self._state.snapshot.ranges.analysis.survey.grid.to_um(box), margin)

    def select(self, role: str) -> Any:
        layer = self.canvas.get(role)
        if layer is not None:
            self.canvas.viewer.layers.selection.active = layer
        return layer

    def close(self) -> None:
        self.canvas.viewer.dims.events.current_step.disconnect(self._name_band)
        self._title(Caption())
        self.canvas.viewer.canvas.background_color_override = None

    def _arrange(self, refit: bool) -> None:
        assert self._state.snapshot is not None
        if self.painting is not None:
            refit = True
            self.painting = None
            self.changed.emit()  # its layers go now: napari cannot remove one while it adds another
        self.canvas.remove(*self._idle_layers())
        for role in LAYERS:
            if (layer := self.canvas.get(role)) is not None and role in ("mask", "paint"):
                layer.mode = "pan_zoom"
        self._refresh()
        self._select_map()
        if refit:
            self.fit()

    def _select_map(self) -> None:
        """The selected layer is the one whose names the status bar shows."""
        if self.select("brush") is None:
            self.select(self._fill() or ("lines" if self._drawing.map else self._beneath()[-1]))

    def _idle_layers(self) -> list[str]:
        case = self._state.case
        idle = [] if self.current == "Tissue mask" or self.layers.mask_is_painted else ["mask"]
        return idle + (["paint"] if case is None or case.marks.rescan is None else [])

    def fit(self) -> None:
        if (snapshot := self._state.snapshot) is None:
            return
        grid = snapshot.ranges.analysis.survey.grid
        stain = snapshot.review.case.stain
        corners = np.array([[0, 0], np.multiply(grid.shape, grid.pixel_um)])
        if stain and self.current == "Stain beside the scan":
            corners = np.vstack([corners, corners_of(stain.alignment.stain_shape, beside(stain))[:, ::-1]])
        self.canvas.look_at([corners.min(axis=0), corners.max(axis=0)], 1.12)

    def _refresh(self) -> None:
        if (
            (snapshot := self._state.snapshot) is not None
            and self.layers.live is not None
            and not self.painting
        ):
            self.tissue.put(snapshot)
            self._draw()
            self._dress_all()
            active = self.canvas.viewer.layers.selection.active
            if active is not None and ROLE in active.metadata and not active.visible:
                self._select_map()
            is_dark = self._beneath() in (("li",), ("hi",)) or (
                self._beneath() == ("tissue",) and isinstance(self.tissue.look(snapshot), BandMix)
            )
            self.canvas.viewer.canvas.background_color_override = None if is_dark else _GLASS

    def _draw(self) -> None:
        snapshot = self._state.snapshot
        live = self.layers.live
        display = self.display
        if snapshot is None or live is None or self.painting:
            return
        analysis = snapshot.ranges.analysis
        self._drawing = drawing_of(self.current, self._state, live, display.swipe)
        if self._drawing.map:
            with_fill = display.is_filled and self._fill() is None
            divider = display.swipe if self.current in SWIPED_VIEWS else None
            lines = as_lines(
                self._drawing.map, analysis, fill=self._drawing.fill if with_fill else "", divider=divider
            )
            self.canvas.put_map(
                "lines", lines, analysis.survey.grid, np.uint16 if len(lines.legend) > 255 else np.uint8
            )
        self._name_band()

    def _name_band(self) -> None:
        if (snapshot := self._state.snapshot) is None or self.layers.live is None or self.painting:
            return
        if (caption := self._caption(snapshot)) != self.caption:
            self.caption = caption
            self._title(caption)
        self.changed.emit()

    def _caption(self, snapshot: ReviewSnapshot) -> Caption:
        case = snapshot.review.case
        drawing = self._drawing
        fill = self._fill()
        legend = dict(drawing.map.legend) if drawing.map else {}
        if self.current == "Plan":
            legend = dict(maps.plan_legend_of(snapshot.review))
        marked_pixels = {
            "paint": maps.PAINTING,
            "excluded": maps.exclusion_legend(case.marks),
            "disputed": DISPUTED,
            "alarm": maps.ALARM,
        }
        keys = list((MASK if fill == "mask" else legend).values())
        for role in VIEWS[self.current].marks:
            keys += marked_pixels.get(role, {}).values() if self.canvas.get(role) is not None else ()
        ramp = None
        if fill in SCORE_COLOURS:
            low, high = (f"{end:.3g}" for end in self.canvas.get(fill).contrast_limits)
            ramp = (*(("Will not help", "Will help") if fill == "uar" else (low, high)), SCORE_COLOURS[fill])
        look = self.tissue.look(snapshot)
        names = []
        for role in self._beneath():
            if role == "stain" and case.stain:
                names.append(f"Stain: {case.stain.path.name}")
            elif role == "tissue":
                names.append(look.title)
                keys += [
                    Key(name, own.colour)
                    for name, own in zip(look.names, look.channels, strict=True)
                    if self.current == "Tissue"
                ]
            else:
                names.append(self._band_title(snapshot, role))
        return Caption(drawing.title, drawing.right_title, "; ".join(names), keys, ramp)

    def _band_title(self, snapshot: ReviewSnapshot, role: str) -> str:
        case = snapshot.review.case
        dims = self.canvas.viewer.dims
        bands = (case.hi.bands if role == "hi" and case.hi else case.analysis.survey.bands) or ()
        step = dims.current_step[0] if dims.ndim == 3 else 0
        name = f"band {band_name(bands[step])}" if step < len(bands) else "no such band"
        return f"{LAYERS[role].name}: {name}"

    def _title(self, caption: Caption) -> None:
        overlays = self.canvas.viewer.canvas.overlays
        texts = caption.title + (f"\n{caption.beneath}" if caption.beneath else ""), caption.right_title
        for (position, name), text in zip(_TITLES.items(), texts, strict=True):
            if name not in overlays:
                overlays[name] = TextOverlay(position=position, font_size=8, box=True)
            overlays[name].text = text
            overlays[name].visible = bool(text)

    def _fill(self) -> str | None:
        case = self._state.case
        if self.current == "Diagnosis" and case and (case.marks.classes or case.marks.excluded):
            return None  # the model's own layer would show through the corrections
        return next((role for role in VIEWS[self.current].fill if self.canvas.get(role) is not None), None)

    def _beneath(self) -> tuple[str, ...]:
        if self.current == "One band":
            return ("hi",) if self.canvas.get("hi") is not None else ("li",)
        if VIEWS[self.current].needs == "stain":
            return "stain", "tissue"
        return ("stain",) if self.is_on_stain else ("tissue",)

    def _dress_all(self) -> None:
        for role in LAYERS:
            if (layer := self.canvas.get(role)) is not None:
                self._dress(role, layer)

    def _dress(self, role: str, layer: Any) -> None:
        display = self.display
        opacity = 1.0
        if LAYERS[role].temporary:
            if role == "finding":
                layer.visible = not display.is_bare
            return
        if self.painting or LAYERS[role].for_painting:
            is_shown = LAYERS[role].for_painting
            is_clear = display.is_bare or (role == "prediction" and not display.is_filled)
            opacity = (
                1 if role in BENEATH else 0 if is_clear else min(1, display.opacity * LAYERS[role].strength)
            )
        elif role in BENEATH:
            is_shown = role in self._beneath()
        else:
            is_shown = role in (self._fill(), *VIEWS[self.current].marks) or (
                role == "lines" and bool(self._drawing.map)
            )
            is_plain_fill = role == self._fill() and role not in (*SCORE_COLOURS, "mask")
            is_clear = display.is_bare or (is_plain_fill and not display.is_filled)
            opacity = 0 if is_clear else min(1, display.opacity * LAYERS[role].strength)
        if is_shown and layer.opacity != opacity:
            layer.opacity = opacity
        if layer.visible != is_shown:
            layer.visible = is_shown

    def _after_update(self, is_new: bool) -> None:
        viewer = self.canvas.viewer
        if not self.can_show(self.current) or (is_new and VIEWS[self.current].needs == "stain"):
            self.display.view = "Diagnosis"
            is_new = True
        if not is_new:
            self._refresh()
            return
        viewer.canvas.overlays.scale_bar.visible = True
        if viewer.dims.ndim == 3:
            viewer.dims.set_current_step(0, 0)
            viewer.dims.set_axis_label(0, "band")
        self._arrange(refit=True)
