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

_GLASS_COLOUR = "#F7F7F7"  # It surrounds a stain, as glass does under a microscope.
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
        # This is the name of a scan that is being painted, and is shown in place of the core.
        self.painting: str | None = None
        self._drawing = Drawing("")
        state.on("case", self._follow_marks)
        layers.updated.connect(self._after_update)
        layers.previewed.connect(self._draw)
        self.canvas.added.connect(self._apply_display)
        for name in ("look", "prefers_stain", "is_filled"):
            self.display.events[name].connect(self._refresh, max_args=0)
        for name in ("opacity", "is_bare"):
            self.display.events[name].connect(self._apply_display_to_all, max_args=0)
        self.display.events.swipe.connect(self._draw, max_args=0)
        self.canvas.viewer.dims.events.current_step.connect(self._update_caption)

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
        is_available = {
            "": True,
            "fused": self.layers.live.fused is not None,
            "trial": self._state.trial is not None,
            "annotation": case.annotation is not None and case.annotation.labels is not None,
            "stain": case.stain is not None and case.stain.image is not None,
        }
        return is_available[VIEWS[name].needs]

    def show(self, name: str) -> None:
        if not self.can_show(name):
            return
        refit = "Stain beside the scan" in (name, self.current)
        self.display.view = name
        if name in SWIPED_VIEWS:
            self._bring_line_into_view()
        roles = (*VIEWS[name].fill, *VIEWS[name].marks, "li", "hi")
        if any(self.canvas.was_deleted(role) for role in roles):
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
        self.canvas.viewer.canvas.background_color_override = None if is_dark else _GLASS_COLOUR
        self.canvas.viewer.canvas.overlays.scale_bar.visible = True
        self._show_titles(caption)
        self._apply_display_to_all()
        self.changed.emit()

    def leave_painting(self) -> None:
        if self.painting is None:
            return
        if self._state.snapshot:
            self._arrange(refit=True)
        else:
            self.painting = None
            self.caption = Caption()
            self._show_titles(self.caption)
            self.changed.emit()

    def _bring_line_into_view(self) -> None:
        assert self._state.snapshot is not None
        grid = self._state.snapshot.ranges.analysis.survey.grid
        viewer = self.canvas.viewer
        width_um = grid.shape[1] * grid.pixel_um[1]
        camera = viewer.scene.camera
        pixels_from_centre = abs(self.display.swipe * width_um - camera.center[-1]) * camera.zoom
        if pixels_from_centre > 0.45 * viewer.canvas.size[1]:
            self.display.swipe = float(np.clip(camera.center[-1] / width_um, 0, 1))

    def _follow_marks(self) -> None:
        """Show a stroke at once, without waiting for the numbers."""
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
        self.canvas.viewer.dims.events.current_step.disconnect(self._update_caption)
        self._show_titles(Caption())
        self.canvas.viewer.canvas.background_color_override = None

    def _arrange(self, refit: bool) -> None:
        assert self._state.snapshot is not None
        if self.painting is not None:
            refit = True
            self.painting = None
            self.changed.emit()  # Its layers go now, since napari cannot remove one while it adds another.
        self.canvas.remove(*self._idle_layers())
        for role in ("mask", "paint"):
            if (layer := self.canvas.get(role)) is not None:
                layer.mode = "pan_zoom"
        self._refresh()
        self._select_map()
        if refit:
            self.fit()

    def _select_map(self) -> None:
        """Select the view's map, since the status bar shows the names of the selected layer."""
        if self.select("brush") is not None:
            return
        if fill := self._fill():
            self.select(fill)
        elif self._drawing.map:
            self.select("lines")
        else:
            self.select(self._beneath()[-1])

    def _idle_layers(self) -> list[str]:
        case = self._state.case
        idle = []
        if self.current != "Tissue mask" and not self.layers.mask_is_painted:
            idle.append("mask")
        if case is None or case.marks.rescan is None:
            idle.append("paint")
        return idle

    def fit(self) -> None:
        if (snapshot := self._state.snapshot) is None:
            return
        grid = snapshot.ranges.analysis.survey.grid
        stain = snapshot.review.case.stain
        corners = np.array([[0, 0], np.multiply(grid.shape, grid.pixel_um)])
        if stain and self.current == "Stain beside the scan":
            stain_corners_xy = corners_of(stain.alignment.stain_shape, beside(stain))
            corners = np.vstack([corners, np.fliplr(stain_corners_xy)])
        self.canvas.look_at([corners.min(axis=0), corners.max(axis=0)], 1.12)

    def _refresh(self) -> None:
        snapshot = self._state.snapshot
        if snapshot is None or self.layers.live is None or self.painting:
            return
        self.tissue.put(snapshot)
        self._draw()
        self._apply_display_to_all()
        active = self.canvas.viewer.layers.selection.active
        if active is not None and ROLE in active.metadata and not active.visible:
            self._select_map()
        beneath = self._beneath()
        is_one_band = beneath in (("li",), ("hi",))
        is_band_mix = beneath == ("tissue",) and isinstance(self.tissue.look(snapshot), BandMix)
        is_dark = is_one_band or is_band_mix
        self.canvas.viewer.canvas.background_color_override = None if is_dark else _GLASS_COLOUR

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
            fill = self._drawing.fill if with_fill else ""
            lines = as_lines(self._drawing.map, analysis, fill=fill, divider=divider)
            dtype = np.uint16 if len(lines.legend) > 255 else np.uint8
            self.canvas.put_map("lines", lines, analysis.survey.grid, dtype)
        self._update_caption()

    def _update_caption(self) -> None:
        snapshot = self._state.snapshot
        if snapshot is None or self.layers.live is None or self.painting:
            return
        caption = self._caption(snapshot)
        if caption != self.caption:
            self.caption = caption
            self._show_titles(caption)
        self.changed.emit()

    def _caption(self, snapshot: ReviewSnapshot) -> Caption:
        case = snapshot.review.case
        drawing = self._drawing
        fill = self._fill()
        legend = dict(drawing.map.legend) if drawing.map else {}
        if self.current == "Plan":
            legend = dict(maps.plan_legend_of(snapshot.review))
        mark_legends = {
            "paint": maps.PAINTING,
            "excluded": maps.exclusion_legend(case.marks),
            "disputed": DISPUTED,
            "alarm": maps.ALARM,
        }
        keys = list((MASK if fill == "mask" else legend).values())
        for role in VIEWS[self.current].marks:
            if role in mark_legends and self.canvas.get(role) is not None:
                keys += mark_legends[role].values()
        ramp = None
        if fill == "uar":
            ramp = ("Will not help", "Will help", SCORE_COLOURS[fill])
        elif fill in SCORE_COLOURS:
            low, high = self.canvas.get(fill).contrast_limits
            ramp = (f"{low:.3g}", f"{high:.3g}", SCORE_COLOURS[fill])
        look = self.tissue.look(snapshot)
        beneath_names = []
        for role in self._beneath():
            if role == "stain" and case.stain:
                beneath_names.append(f"Stain: {case.stain.path.name}")
            elif role == "tissue":
                beneath_names.append(look.title)
                if self.current == "Tissue":
                    for name, channel in zip(look.names, look.channels, strict=True):
                        keys.append(Key(name, channel.colour))
            else:
                beneath_names.append(self._band_title(snapshot, role))
        return Caption(drawing.title, drawing.right_title, "; ".join(beneath_names), keys, ramp)

    def _band_title(self, snapshot: ReviewSnapshot, role: str) -> str:
        case = snapshot.review.case
        dims = self.canvas.viewer.dims
        scan_bands = case.hi.bands if role == "hi" and case.hi else case.analysis.survey.bands
        bands = scan_bands or ()
        step = dims.current_step[0] if dims.ndim == 3 else 0
        name = f"band {band_name(bands[step])}" if step < len(bands) else "no such band"
        return f"{LAYERS[role].name}: {name}"

    def _show_titles(self, caption: Caption) -> None:
        overlays = self.canvas.viewer.canvas.overlays
        left_text = caption.title
        if caption.beneath:
            left_text += f"\n{caption.beneath}"
        texts = left_text, caption.right_title
        for (position, name), text in zip(_TITLES.items(), texts, strict=True):
            if name not in overlays:
                overlays[name] = TextOverlay(position=position, font_size=8, box=True)
            overlays[name].text = text
            overlays[name].visible = bool(text)

    def _fill(self) -> str | None:
        """Return the role of the layer that fills the current view, if it has one."""
        case = self._state.case
        if self.current == "Diagnosis" and case and (case.marks.classes or case.marks.excluded):
            return None  # The model's own layer would show through the corrections.
        return next((role for role in VIEWS[self.current].fill if self.canvas.get(role) is not None), None)

    def _beneath(self) -> tuple[str, ...]:
        """Return the roles of the layers that show beneath the maps."""
        if self.current == "One band":
            return ("hi",) if self.canvas.get("hi") is not None else ("li",)
        if VIEWS[self.current].needs == "stain":
            return "stain", "tissue"
        return ("stain",) if self.is_on_stain else ("tissue",)

    def _apply_display_to_all(self) -> None:
        for role in LAYERS:
            if (layer := self.canvas.get(role)) is not None:
                self._apply_display(role, layer)

    def _apply_display(self, role: str, layer: Any) -> None:
        """Set the layer's visibility and opacity for the current view."""
        display = self.display
        if LAYERS[role].temporary:
            if role == "finding":
                layer.visible = not display.is_bare
            return
        if self.painting or LAYERS[role].for_painting:
            is_shown = LAYERS[role].for_painting
            is_plain_fill = role == "prediction"
        elif role in BENEATH:
            is_shown = role in self._beneath()
            is_plain_fill = False
        else:
            is_fill = role == self._fill()
            is_drawn_lines = role == "lines" and bool(self._drawing.map)
            is_shown = is_fill or is_drawn_lines or role in VIEWS[self.current].marks
            is_plain_fill = is_fill and role not in (*SCORE_COLOURS, "mask")
        if role in BENEATH:
            opacity = 1.0
        elif display.is_bare or (is_plain_fill and not display.is_filled):
            opacity = 0.0
        else:
            opacity = min(1, display.opacity * LAYERS[role].strength)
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
