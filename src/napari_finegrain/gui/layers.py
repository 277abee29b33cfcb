"""The maps' layers, following the state: a preview at once when a control moves, the exact maps at rest."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils import Colormap
from qtpy.QtCore import QObject, QTimer, Signal  # type: ignore[attr-defined]
from superqt.utils import qthrottled

from ..core import sources
from ..core.arrays import Array
from ..core.sources import Source
from ..core.sparse_map import Stroke
from ..report import maps
from ..report.textures import Key, LabelMap
from ..scan.stack import Stack
from ..session.levels import layer_data
from ..session.preview import LiveMaps, live_maps
from ..session.state import DockState
from .canvas import Canvas, legend, placement
from .reader import stack_layer

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..review.case import Case
    from ..session.snapshot import DisplayRanges, ReviewSnapshot

_THROTTLE_MS = 30
_GROWING_REDRAW_MS = 500
_SMALL_PIXELS = 200**2  # For a scan of up to this many LI pixels, hidden layers are previewed too.
_PREVIEW = " (preview)"
MASK = {1: Key("Tissue", "#009E73")}
DISPUTED = {1: Key("Marked differently in two windows", "#FFFFFF")}
# Low scores are clear, so that the tissue shows.
SCORE_COLOURS = {
    "eu": ("#00C85300", "#00C85300", "#00C853C0", "#FFFF60", "#FFFF60"),
    "drue": ("#00C85300", "#00C85300", "#00C853C0", "#FFFF60", "#FFFF60"),
    "au": ("#00BCD400", "#00BCD4C0", "#FFFF60"),
    "uar": ("#FFB000", "#FFFFFF60", "#00BCD4"),
}


class Layers(QObject):
    updated = Signal(bool)  # It says whether the layers are of another survey than before.
    previewed = Signal()
    mask_painted = Signal(object)
    painted = Signal(object)  # It carries the case's marks, with a new stroke.

    def __init__(self, canvas: Canvas, state: DockState) -> None:
        super().__init__()
        self.canvas = canvas
        self._state = state
        self.live: LiveMaps | None = None
        self._ranges: DisplayRanges | None = None
        self._hi: object = None
        self._shown_sorting: object = None  # The layers show these categories. It is None in a preview.
        self._shown_rescan_marks: object = None  # The paint layer holds these.
        self._shown_marks: object = None  # The other layers of marks hold these.
        self._redraw = QTimer(self)
        self._redraw.timeout.connect(self._draw_growing)
        self._throttled = qthrottled(self.preview, _THROTTLE_MS, leading=True, parent=self)
        state.on("settings", self._settings_moved)
        state.on("refit", self._refitted)
        state.on("case", self._follow_marks)
        state.on("snapshot", self.update)
        state.on("growing", self._follow_growing)

    def update(self) -> None:
        """Show the exact maps, and bring back any layer that was deleted."""
        if (snapshot := self._state.snapshot) is None:
            return
        self._throttled.cancel()
        is_new = self._ranges is None or self._analysis.survey is not snapshot.ranges.analysis.survey
        if snapshot.ranges is not self._ranges:
            self.canvas.remove_strays()
            self.canvas.outdate()
            self.canvas.remove("finding", "changed")
            self._ranges = snapshot.ranges
            self._shown_sorting = None
        self.live = live_maps(snapshot, snapshot.review.case)
        self._put_fixed(snapshot)
        self._put_survey_doubt(snapshot)
        self._put_live(self.live, ("current", "plan", "fused"))
        self._shown_marks = None
        self._follow_marks()
        self.updated.emit(is_new)

    def preview(self) -> None:
        snapshot = self._state.snapshot
        case = self._state.case
        if snapshot is None or case is None or snapshot.ranges is not self._ranges or not self._state.busy:
            return
        self.live = live_maps(snapshot, case, self._state.refit)
        self._shown_sorting = None
        roles = tuple(role for role in ("categories", "current", "plan", "fused") if self._is_previewed(role))
        self._put_live(self.live, roles)
        self.previewed.emit()

    def put_mask(self) -> None:
        grid = self._analysis.survey.grid
        is_new = self.canvas.get("mask") is None
        data = self._analysis.tissue.astype(np.uint8)
        layer = self.canvas.put("mask", data, lambda: placement(grid.pixel_um) | legend(MASK))
        if is_new:
            layer.events.paint.connect(lambda: self.mask_painted.emit(layer.data))

    @property
    def mask_is_painted(self) -> bool:
        layer = self.canvas.get("mask")
        return layer is not None and not np.array_equal(layer.data > 0, self._analysis.tissue)

    def put_finding(self, where: Stroke) -> None:
        """Dim all else, so that nothing covers what is to be judged."""
        scale = self._analysis.model.hi.scale
        height, width = np.multiply(self._analysis.shape, scale)

        def outside(rows: slice, cols: slice) -> Array:
            return ~where.at(np.arange(*rows.indices(height)), np.arange(*cols.indices(width)))

        layer = self._put("finding", LabelMap(outside, {1: Key("", "#000000")}, scale))
        layer.opacity = 0.4
        layer.visible = True

    def put_paint(self) -> None:
        case = self._state.case
        if case is None or self._ranges is None or case.analysis is not self._analysis:
            return
        rescan_marks = case.marks.rescan
        grid = self._analysis.survey.grid
        if not self.canvas.needs("paint") and rescan_marks is self._shown_rescan_marks:
            return
        is_new = self.canvas.get("paint") is None
        self._shown_rescan_marks = rescan_marks
        if rescan_marks is None:
            data = np.zeros(grid.shape, np.uint8)
        else:
            data = rescan_marks.coarse.astype(np.uint8)
        layer = self.canvas.put("paint", data, lambda: placement(grid.pixel_um) | legend(maps.PAINTING))
        layer.brush_size = max(2, min(grid.shape) // 16)
        if is_new:
            layer.events.paint.connect(lambda: QTimer.singleShot(0, self._take_paint))
            # napari's undo and users' scripts change the data without painting.
            layer.events.set_data.connect(lambda: QTimer.singleShot(0, self._take_paint))

    def view_centre(self) -> tuple[float, float]:
        if self._ranges is None:
            return 0, 0
        row, col = np.divide(self.canvas.viewer.scene.camera.center[-2:], self._analysis.survey.grid.pixel_um)
        return float(row), float(col)

    @property
    def _analysis(self) -> Analysis:
        assert self._ranges is not None
        return self._ranges.analysis

    def _settings_moved(self) -> None:
        self._throttled()

    def _refitted(self) -> None:
        if self._state.refit:
            self.preview()

    def _is_previewed(self, role: str) -> bool:
        layer = self.canvas.get(role)
        return layer is not None and (layer.visible or self._analysis.tissue.size <= _SMALL_PIXELS)

    def _put(self, role: str, label_map: LabelMap) -> Any:
        return self.canvas.put_map(role, label_map, self._analysis.survey.grid)

    def _put_or_remove(self, role: str, label_map: LabelMap | None) -> None:
        if label_map is None:
            self.canvas.remove(role)
        else:
            self._put(role, label_map)

    def _put_live(self, live: LiveMaps, roles: tuple[str, ...]) -> None:
        live_by_role = {
            "categories": live.survey_doubt,
            "current": live.current_doubt,
            "plan": live.plan,
            "fused": live.fused,
        }
        for role in roles:
            self._put_or_remove(role, live_by_role[role])
        if (layer := self.canvas.get("fused")) is not None:
            name = layer.name.removesuffix(_PREVIEW)
            if not live.is_exact:
                name += _PREVIEW
            if name != layer.name:
                layer.name = name
            layer.metadata["preview"] = not live.is_exact

    def _put_survey_doubt(self, snapshot: ReviewSnapshot) -> None:
        from ..analysis.categories import where_uncertain

        sorting = snapshot.review.sorting

        def uar(rows: slice, cols: slice) -> Array:
            return where_uncertain(sorting.categories[rows, cols], sorting.uar_score[rows, cols])

        if self._shown_sorting is not sorting or any(map(self.canvas.needs, ("categories", "uar"))):
            self._shown_sorting = sorting
            self._put("categories", LabelMap(sources.of(sorting.categories), maps.DOUBT))
            self._put_score("uar", uar, (-5, 5))

    def _put_marks(self, case: Case) -> None:
        marks = case.marks
        self._shown_marks = case.marks
        corrections = None
        excluded = None
        disputed = None
        if marks.classes:
            corrections = maps.marks_map(marks.classes, maps.legend_of(case.classes))
        if marks.excluded:
            excluded = maps.marks_map(marks.excluded, maps.exclusion_legend(marks))
        if (disputed_pixels := marks.disputed_pixels) is not None:
            disputed = LabelMap(sources.of(disputed_pixels), DISPUTED)
        self._put_or_remove("corrections", corrections)
        self._put_or_remove("excluded", excluded)
        self._put_or_remove("disputed", disputed)

    def _put_score(self, role: str, source: Source, limits: tuple[float, float]) -> None:
        grid = self._analysis.survey.grid

        def options() -> dict[str, Any]:
            colours = Colormap(list(SCORE_COLOURS[role]), name=f"finegrain {role}")
            return placement(grid.pixel_um) | {"contrast_limits": limits, "colormap": colours}

        self.canvas.put(role, layer_data(source, grid.shape, np.float32), options, labels=False)

    def _put_fixed(self, snapshot: ReviewSnapshot) -> None:
        """Put the layers that no control changes."""
        from ..report.pictures import hatched
        from ..scan.survey import aligned

        analysis = self._analysis
        needs = self.canvas.needs
        hi = snapshot.review.case.hi
        survey = analysis.survey
        if hi is not self._hi:
            self._hi = hi
            self.canvas.outdate("hi")
        if needs("li"):
            self._put_stack("li", survey.stack, (0, 0))
        if hi is None:
            self.canvas.remove("hi")
        elif needs("hi"):
            fitted, offset = aligned(hi, survey.stack, survey.grid, analysis.model.hi)
            top, left = (-np.multiply(offset, fitted.pixel_size_um or 0)).tolist()
            self._put_stack("hi", fitted, (top, left))
        if needs("classes"):
            self._put("classes", maps.survey_map(analysis))
        for role in filter(needs, ("eu", "drue", "au")):
            highest = snapshot.ranges.histograms[f"tau_{role}"].edges[-1]
            self._put_score(role, sources.of(getattr(analysis, role)), (0, highest))
        if not analysis.verdict.where.any():
            self.canvas.remove("alarm")
        elif needs("alarm"):
            self._put("alarm", LabelMap(sources.of(hatched(analysis.verdict.where)), maps.ALARM))
        if needs("mask") and self.canvas.get("mask") is not None:  # It is first made when it is viewed.
            self.put_mask()

    def _put_stack(self, role: str, stack: Stack, corner_um: tuple[float, float]) -> None:
        data, options, _ = stack_layer(stack, role, corner_um)
        self.canvas.put(role, data, lambda: options, labels=False)

    def _follow_marks(self) -> None:
        case = self._state.case
        if case is None or self._ranges is None or case.analysis is not self._analysis:
            return
        if case.marks is not self._shown_marks:
            self._put_marks(case)
        if case.marks.rescan is not None or self.canvas.get("paint") is not None:
            self.put_paint()

    def _take_paint(self) -> None:
        layer = self.canvas.get("paint")
        case = self._state.case
        if layer is None or case is None or case.analysis is not self._analysis:
            return
        stored = 0 if case.marks.rescan is None else case.marks.rescan.coarse
        if layer.data.shape == case.analysis.shape and (layer.data != stored).any():
            marks = case.marks.with_rescan(layer.data)
            self._shown_rescan_marks = marks.rescan
            self.painted.emit(marks)

    def _follow_growing(self) -> None:
        """Start or stop the redrawing by which a large stack's maps appear as they are computed."""
        self._redraw.stop()
        self.canvas.remove("growing")
        if self._state.growing is not None:
            self._redraw.start(_GROWING_REDRAW_MS)

    def _draw_growing(self) -> None:
        from ..analysis.maps import Analysis

        growing = self._state.growing
        live = self.live
        if isinstance(growing, Analysis):
            grid = growing.survey.grid
            is_new = self.canvas.get("growing") is None
            layer = self.canvas.put_map("growing", maps.survey_map(growing), grid)
            layer.visible = True
            if is_new:
                self.canvas.look_at([0, 0, *np.multiply(grid.shape, grid.pixel_um)])
        elif growing is not None and live and live.fused and not live.is_exact:
            preview = live.fused
            done = sources.coarse(sources.of(growing.done), self._analysis.shape, preview.scale)

            def fused_so_far(rows: slice, cols: slice) -> Array:
                return np.where(done(rows, cols), growing.classes[rows, cols], preview.source(rows, cols))

            self._put("fused", replace(preview, source=fused_so_far))
