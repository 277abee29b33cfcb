"""The layers, following the state: a preview at once when a control moves, the exact maps at rest."""

from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal  # type: ignore[attr-defined]
from superqt.utils import qthrottled

from ..core.arrays import Array
from ..core.scratch import release
from ..review.edits import ALWAYS, NEVER, Edits
from ..scan.stack import Stack
from ..session import levels, preview
from ..session.levels import Source, layer_data
from ..session.state import DockState
from ..uncertainty.thresholds import Category
from .canvas import Canvas, legend, placement
from .reader import stack_layer
from .roles import LAYERS

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..session.snapshot import DisplayRanges, ReviewSnapshot

_THROTTLE_MS = 30
_WATCH_MS = 500
_SMALL_PIXELS = 200**2  # LI pixels; up to here, hidden layers are previewed too and nothing is watched
_PREVIEW = " (preview)"
_CATEGORIES = {category.value: (category.meaning, category.colour) for category in Category}


class Layers(QObject):
    updated = Signal(bool)  # whether they are of another survey than before
    mask_painted = Signal(object)
    painted = Signal(object)  # the case's marks, with a new stroke

    def __init__(self, canvas: Canvas, state: DockState) -> None:
        super().__init__()
        self.canvas, self._state = canvas, state
        self._ranges: DisplayRanges | None = None
        self._hi: object = None
        self._drawn: object = None  # the survey's categories that the layers show, if it is not a preview
        self._painted: object = None  # the marks that the paint layer holds
        self._plan_entries: dict[int, tuple[str, str]] = {}
        self._redraw = QTimer(self)
        self._redraw.timeout.connect(self._watched)
        self._throttled = qthrottled(self.preview, _THROTTLE_MS, leading=True, parent=self)
        state.on("settings", self._settings_moved)
        state.on("case", self._put_paint)
        state.on("snapshot", self.update)
        state.on("growing", self._watch)

    def update(self) -> None:
        """Show the exact maps, and bring back any layer that was deleted."""
        if (snapshot := self._state.snapshot) is None:
            return
        self._throttled.cancel()
        is_new = self._ranges is None or self._analysis.survey is not snapshot.ranges.analysis.survey
        if snapshot.ranges is not self._ranges:
            self.canvas.remove_strays()
            self.canvas.outdate()
            self.canvas.remove("finding")
            self._ranges, self._drawn = snapshot.ranges, None
        self._put_fixed(snapshot)
        self._put_doubt(snapshot)
        self._put_plan(snapshot, levels.of(snapshot.review.plan.modes))
        self._put_marks(snapshot.review.case.edits)
        self._put_paint()
        self._put_rescans(snapshot)
        self.updated.emit(is_new)

    def preview(self) -> None:
        snapshot, case = self._state.snapshot, self._state.case
        if snapshot is None or case is None or snapshot.ranges is not self._ranges or not self._state.busy:
            return
        if self._is_watched("categories", "au_veil"):
            self._drawn = None
            self._put_categories(preview.survey_categories(snapshot, case), veil=self._is_watched("au_veil"))
        if self._is_watched("current"):
            self._put_labels("current", preview.current_categories(snapshot, case), _CATEGORIES)
        if self._is_watched("plan", "fused") and (modes := preview.plan(snapshot, case)):
            if self._is_watched("plan"):
                self._put_plan(snapshot, modes)
            if self._is_watched("fused") and case.hi is not None and not case.delivered.patches:
                self._put_fused(preview.fused(snapshot, modes), exact=False)

    def _settings_moved(self) -> None:
        self._throttled()

    def _is_watched(self, *roles: str) -> bool:
        layers = [layer for role in roles if (layer := self.canvas.get(role)) is not None]
        return any(layer.visible or self._analysis.tissue.size <= _SMALL_PIXELS for layer in layers)

    def _put_doubt(self, snapshot: "ReviewSnapshot") -> None:
        from ..analysis.categories import where_uncertain

        survey = snapshot.review.sorting

        def uar(rows: slice, cols: slice) -> Array:
            return where_uncertain(survey.categories[rows, cols], survey.uar_score[rows, cols])

        if self._drawn is not survey or any(map(self.canvas.needs, ("categories", "au_veil", "uar"))):
            self._drawn = survey
            self._put_categories(levels.of(survey.categories))
            self._put_score("uar", uar, (-5, 5), "PuOr")

    def _put_marks(self, edits: Edits) -> None:
        self.canvas.outdate("excluded")  # whose legend grows
        reasons = {k: (why, "#333333") for k, why in enumerate(edits.reasons, 1)}
        self._put_or_remove("corrections", edits.classes, self._class_legend)
        self._put_or_remove("excluded", edits.excluded, reasons)
        disputed = None if edits.disputed_pixels is None else edits.disputed_pixels.view(np.uint8)
        self._put_or_remove("disputed", disputed, {1: ("Marked differently in two windows", "#FFFFFF")})

    def _put_rescans(self, snapshot: "ReviewSnapshot") -> None:
        from ..review.rescan_status import RescanOutcome

        review, outcomes = (
            snapshot.review,
            {each.value: (each.meaning, each.colour) for each in RescanOutcome},
        )
        if not snapshot.exact:  # the layers stay until the simulated re-scans are in
            self._put_fused(preview.fused(snapshot, levels.of(review.plan.modes)), exact=False)
            self._put_labels("current", preview.current_categories(snapshot, review.case), _CATEGORIES)
            if self.canvas.needs("outcomes"):
                self._put_labels("outcomes", levels.of(np.zeros_like(review.plan.modes)), outcomes)
            return
        self._put_or_remove("outcomes", snapshot.outcomes, outcomes)
        self._put_or_remove(
            "current", review.current.categories if review.current.rescans else None, _CATEGORIES
        )
        if review.fused:
            self._put_fused(levels.of(review.fused.classes), exact=True)
        else:
            self.canvas.remove("fused", "beside")

    def _put_or_remove(self, role: str, values: Array | None, entries: dict[int, tuple[str, str]]) -> None:
        if values is None:
            self.canvas.remove(role)
        else:
            self._put_labels(role, levels.of(values), entries, values.dtype)

    def _put_plan(self, snapshot: "ReviewSnapshot", modes: Source) -> None:
        from ..planning.needs import mode_colours, scan_label, survey_need

        analysis, offered = self._analysis, snapshot.modes
        colours = mode_colours(analysis, offered) | mode_colours(analysis, snapshot.review.plan.scans)
        entries = {
            key: (f"{survey_need(analysis, mode)}: {scan_label(analysis, mode)}", colours[key])
            for key, mode in offered.items()
        }
        if entries != self._plan_entries:
            self._plan_entries = entries
            self.canvas.outdate("plan")
        self._put_labels("plan", modes, entries)

    @property
    def _analysis(self) -> "Analysis":
        assert self._ranges is not None
        return self._ranges.analysis

    @property
    def _class_legend(self) -> dict[int, tuple[str, str]]:
        return {entry.value: (entry.name, entry.colour) for entry in self._analysis.model.classes}

    def _put_labels(
        self,
        role: str,
        source: Source,
        entries: dict[int, tuple[str, str]],
        dtype: Any = np.uint8,
        scale: int = 1,
        left_um: float = 0,
    ) -> Any:
        grid = self._analysis.survey.grid
        data = layer_data(source, (grid.shape[0] * scale, grid.shape[1] * scale), dtype)
        return self.canvas.put(
            role, data, lambda: placement(grid.fine_pixel_um(scale), (0, left_um)) | legend(entries)
        )

    def _put_score(self, role: str, source: Source, limits: tuple[float, float], colours: str) -> None:
        grid, style = self._analysis.survey.grid, {"contrast_limits": limits, "colormap": colours}
        self.canvas.put(
            role,
            layer_data(source, grid.shape, np.float32),
            lambda: placement(grid.pixel_um) | style,
            labels=False,
        )

    def _put_categories(self, source: Source, veil: bool = True) -> None:
        self._put_labels("categories", source, _CATEGORIES)
        if veil:
            self._put_labels(
                "au_veil",
                lambda r, c: source(r, c) == Category.UE.value,
                {1: ("Unfamiliar tissue", "#808080")},
            )

    def _put_fixed(self, snapshot: "ReviewSnapshot") -> None:
        """The layers that no control changes."""
        from ..alarm.verdict import ALARM_LEGEND
        from ..report.pictures import hatched
        from ..scan.survey import aligned

        analysis, ranges, hi = self._analysis, snapshot.ranges, snapshot.review.case.hi
        survey, dtype = analysis.survey, analysis.classes.dtype
        stack, size = survey.stack, survey.stack.shape[1:]
        pixel_um = survey.grid.fine_pixel_um(survey.scale)

        def false_colour(rows: slice, cols: slice) -> Array:
            channels = [
                (stack.data[k, rows, cols] - low) * (255 / (high - low))
                for k, low, high in ranges.colour_ranges
            ]
            release(stack.data)
            return np.asarray(np.nan_to_num(np.stack(channels, axis=-1)).clip(0, 255))

        if hi is not self._hi:
            self._hi = hi
            self.canvas.outdate("hi")
        if hi is None:
            self.canvas.remove("hi")
        missing = set(filter(self.canvas.needs, LAYERS))
        if "li" in missing:
            self._put_stack("li", stack, (0, 0))
        if "hi" in missing and hi is not None:
            fitted, offset = aligned(hi, stack, survey.grid, analysis.model.hi)
            top, left = (-np.multiply(offset, fitted.pixel_size_um or 0)).tolist()
            self._put_stack("hi", fitted, (top, left))
        if "tissue" in missing:
            data = layer_data(false_colour, (*size, 3), np.uint8)
            self.canvas.put(
                "tissue",
                data,
                lambda: placement(pixel_um) | {"rgb": True, "contrast_limits": (0, 255)},
                labels=False,
            )
        if "classes" in missing:
            self._put_labels("classes", levels.of(analysis.classes), self._class_legend, dtype)
        for role, colours in (("eu", "magma"), ("drue", "magma"), ("au", "viridis")):
            if role in missing:
                self._put_score(
                    role,
                    levels.of(getattr(analysis, role)),
                    (0, ranges.histograms[f"tau_{role}"].edges[-1]),
                    colours,
                )
        if not analysis.verdict.where.any():
            self.canvas.remove("alarm")
        elif "alarm" in missing:
            self._put_labels("alarm", levels.of(hatched(analysis.verdict.where)), ALARM_LEGEND)
        if "mask" in missing and self.canvas.get("mask") is not None:  # it is made when first viewed
            self.put_mask()

    def _put_stack(self, role: str, stack: Stack, corner_um: tuple[float, float]) -> None:
        data, options, _ = stack_layer(stack, role, corner_um)
        self.canvas.put(role, data, lambda: options, labels=False)

    def put_mask(self) -> Any:
        grid, entries = self._analysis.survey.grid, {1: ("Tissue", "#009E73")}
        is_new = self.canvas.get("mask") is None
        layer = self.canvas.put(
            "mask",
            self._analysis.tissue.astype(np.uint8),
            lambda: placement(grid.pixel_um) | legend(entries) | {"opacity": 0.4},
        )
        if is_new:
            layer.events.paint.connect(lambda: self.mask_painted.emit(layer.data))
        return layer

    def put_beside(self) -> None:
        analysis, grid = self._analysis, self._analysis.survey.grid
        left = -1.03 * grid.shape[1] * grid.pixel_um[1]
        self._put_labels(
            "beside", levels.of(analysis.classes), self._class_legend, analysis.classes.dtype, left_um=left
        )

    def put_finding(self, mask: Array) -> None:
        """Dim all else, so that nothing covers what is to be judged."""
        layer = self._put_labels("finding", levels.of(~mask), {1: ("", "#000000")})
        layer.opacity, layer.visible = 0.55, True

    def _put_paint(self) -> None:
        case = self._state.case
        if case is None or self._ranges is None or case.analysis is not self._analysis:
            return
        marks, grid = case.edits.rescan, self._analysis.survey.grid
        if not self.canvas.needs("paint") and marks is self._painted:
            return
        is_new, self._painted = self.canvas.get("paint") is None, marks
        entries = {ALWAYS: ("Always re-scan", "#EE3377"), NEVER: ("Never re-scan", "#000000")}
        data = np.zeros(grid.shape, np.uint8) if marks is None else marks.copy()
        layer = self.canvas.put(
            "paint", data, lambda: placement(grid.pixel_um) | legend(entries) | {"opacity": 0.6}
        )
        layer.brush_size = max(2, min(grid.shape) // 16)
        if is_new:
            layer.events.paint.connect(lambda: QTimer.singleShot(0, self._take_paint))
            layer.events.set_data.connect(lambda: QTimer.singleShot(0, self._take_paint))  # undo, and scripts

    def _take_paint(self) -> None:
        layer, case = self.canvas.get("paint"), self._state.case
        if layer is None or case is None or case.analysis is not self._analysis:
            return
        known = 0 if case.edits.rescan is None else case.edits.rescan
        if layer.data.shape == case.analysis.shape and (layer.data != known).any():
            edits = case.edits.with_rescan(layer.data)
            self._painted = edits.rescan
            self.painted.emit(edits)

    def _put_fused(self, source: Source, *, exact: bool) -> None:
        analysis = self._analysis
        layer = self._put_labels(
            "fused", source, self._class_legend, analysis.classes.dtype, analysis.model.hi.scale
        )
        if (name := layer.name.removesuffix(_PREVIEW) + ("" if exact else _PREVIEW)) != layer.name:
            layer.name = name
        layer.metadata["preview"] = not exact

    def _watch(self) -> None:
        """A large stack's maps appear as they are computed."""
        self._redraw.stop()
        self.canvas.remove("growing")
        if self._state.growing is not None:
            self._redraw.start(_WATCH_MS)

    def _watched(self) -> None:
        from ..analysis.maps import Analysis

        growing, snapshot = self._state.growing, self._state.snapshot
        if isinstance(growing, Analysis):
            grid, first = growing.survey.grid, self.canvas.get("growing") is None
            entries = {entry.value: (entry.name, entry.colour) for entry in growing.model.classes}
            data = layer_data(levels.of(growing.classes), grid.shape, growing.classes.dtype)
            self.canvas.put(
                "growing", data, lambda: placement(grid.pixel_um) | legend(entries)
            ).visible = True
            if first:
                self.canvas.look_at([0, 0, *np.multiply(grid.shape, grid.pixel_um)])
        elif growing is not None and snapshot is not None and not snapshot.exact:
            done = levels.coarse(levels.of(growing.done), self._analysis.shape, self._analysis.model.hi.scale)
            rest = preview.fused(snapshot, levels.of(snapshot.review.plan.modes))
            self._put_fused(lambda r, c: np.where(done(r, c), growing.classes[r, c], rest(r, c)), exact=False)

    def view_centre(self) -> tuple[float, float]:
        if self._ranges is None:
            return 0, 0
        row, col = np.divide(self.canvas.viewer.scene.camera.center[-2:], self._analysis.survey.grid.pixel_um)
        return float(row), float(col)
