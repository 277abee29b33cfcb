"""The layers, following the session: a preview at once when a control moves, the exact maps at rest."""

from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QObject, QTimer
from superqt.utils import qthrottled

from ..core.arrays import Array
from ..core.scratch import release
from ..planning.settings import thresholds_for
from ..review.edits import ALWAYS, NEVER
from ..scan.stack import Stack
from ..uncertainty.thresholds import Category
from . import levels
from .canvas import NAMES, Canvas, legend, placement
from .levels import Source, layer_data
from .reader import stack_layer
from .session import Session

if TYPE_CHECKING:
    from ..analysis.maps import Analysis
    from ..rescan.fuse import Fused
    from .snapshot import DisplayRanges, ReviewSnapshot

_THROTTLE_MS = 30
_WATCH_MS = 500
_SMALL_PIXELS = 200**2  # LI pixels; up to here, hidden layers are previewed too and nothing is watched
_PREVIEW = " (preview)"


class Layers(QObject):
    def __init__(self, canvas: Canvas, session: Session) -> None:
        super().__init__()
        self.canvas, self._session = canvas, session
        self._ranges: DisplayRanges | None = None
        self._hi: object = None
        self._last_fused: Array | None = None
        self._drawn: object = None  # the sorting that the layers show, if it is not a preview
        self._painted: object = None  # the marks that the paint layer holds
        self._redraw = QTimer(self)
        self._redraw.timeout.connect(self._watched)
        self._growing: Analysis | Fused | None = None
        self.after_update: Any = lambda is_new: None
        self._throttled = qthrottled(self.preview, _THROTTLE_MS, leading=True, parent=self)
        session.settings_changed.connect(self._throttled)
        session.snapshot_changed.connect(self.update)
        session.growing.connect(self._watch)
        session.fusing.connect(self._watch)
        session.view_centre = self._view_centre

    def update(self) -> None:
        """Show the exact maps, and bring back any layer that was deleted."""
        if (snapshot := self._session.snapshot) is None:
            return
        from ..analysis.categories import where_uncertain
        from ..planning.needs import mode_colours, mode_needs
        from ..review.rescan_status import RescanOutcome

        self._throttled.cancel()
        case, sorting = snapshot.review.case, snapshot.review.sorting
        analysis, model = case.analysis, case.analysis.model
        is_new = self._ranges is None or self._ranges.analysis.survey is not analysis.survey
        if snapshot.ranges is not self._ranges:
            self.canvas.remove_strays()
            self.canvas.outdate()
            self.canvas.remove("finding")
            self._ranges, self._last_fused, self._drawn = snapshot.ranges, None, None
        self._put_fixed(snapshot)
        if self._drawn is not sorting or any(map(self.canvas.needs, ("categories", "au_veil", "uar"))):
            self._drawn = sorting
            self._put_categories(levels.of(sorting.categories))
            self._put_score(
                "uar",
                lambda r, c: where_uncertain(sorting.categories[r, c], sorting.uar_score[r, c]),
                (-5, 5),
                "PuOr",
            )
        start = analysis.survey.start
        modes = zip(model.modes, mode_needs(model, start), mode_colours(model, start), strict=True)
        self._mode_legend = {
            k: (f"{need}: {mode.label}", colour) for k, (mode, need, colour) in enumerate(modes) if k
        }
        self._put_labels("plan", levels.of(snapshot.review.plan.modes), self._mode_legend)
        marks = {
            "corrections": (case.edits.classes, self._class_legend),
            "outcomes": (snapshot.outcomes, {o.value: (o.meaning, o.colour) for o in RescanOutcome}),
        }
        marks["excluded"] = (
            case.edits.excluded,
            {k: (why, "#333333") for k, why in enumerate(case.edits.reasons, 1)},
        )
        self.canvas.outdate("excluded")  # whose legend grows
        for role, (values, entries) in marks.items():
            if values is None and (role != "outcomes" or snapshot.exact):
                self.canvas.remove(role)
            elif values is None and self.canvas.needs(role):
                self._put_labels(role, levels.of(np.zeros(analysis.shape, np.uint8)), entries)
            elif values is not None:
                self._put_labels(role, levels.of(values), entries, values.dtype)
        self._put_paint()
        if snapshot.review.fused:
            self._last_fused = snapshot.review.fused.classes
            self._put_fused(levels.of(self._last_fused), exact=True)
        elif snapshot.exact:
            self.canvas.remove("fused", "beside")
        elif self.canvas.needs("fused") or (case.hi is not None and not case.delivered.patches):
            self._put_fused(self._fused_preview(levels.of(snapshot.review.plan.modes)), exact=False)
        self.after_update(is_new)

    def preview(self) -> None:
        snapshot, settings = self._session.snapshot, self._session.settings
        if snapshot is None or snapshot.ranges is not self._ranges or not self._session.busy:
            return

        review, analysis = snapshot.review, snapshot.ranges.analysis
        thresholds = thresholds_for(analysis, settings)

        def wanted(*roles: str) -> bool:
            layers = (self.canvas.get(role) for role in roles)
            return any(
                layer is not None and (layer.visible or analysis.tissue.size <= _SMALL_PIXELS)
                for layer in layers
            )

        def categories(rows: slice, cols: slice) -> Array:
            eu, au, drue = (each[rows, cols] for each in (analysis.eu, analysis.au, analysis.drue))
            return thresholds.categorise(eu, au, drue, review.sorting.uar_score[rows, cols] > 0)

        if wanted("categories", "au_veil"):
            self._drawn = None
            self._put_categories(categories, veil=wanted("au_veil"))
        if (
            snapshot.preview
            and settings.instrument == review.case.settings.instrument
            and wanted("plan", "fused")
        ):
            plan = snapshot.preview
            price = plan.price(thresholds, review.planner.cost_model.allowance(settings.budget))

            def modes(rows: slice, cols: slice) -> Array:
                return plan.modes(thresholds, price, rows, cols)

            if wanted("plan"):
                self._put_labels("plan", modes, self._mode_legend)
            if wanted("fused") and review.case.hi is not None and not review.case.delivered.patches:
                self._put_fused(self._fused_preview(modes), exact=False)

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
        self._put_labels("categories", source, {c.value: (c.meaning, c.colour) for c in Category})
        if veil:
            self._put_labels(
                "au_veil",
                lambda r, c: source(r, c) == Category.UE.value,
                {1: ("Unfamiliar tissue", "#808080")},
            )

    def _put_fixed(self, snapshot: "ReviewSnapshot") -> None:
        """The layers that no control changes."""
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
            self._hi, self._last_fused = hi, None
            self.canvas.outdate("hi")
        if hi is None:
            self.canvas.remove("hi")
        missing = set(filter(self.canvas.needs, NAMES))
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
        if "mask" in missing and self.canvas.get("mask") is not None:  # it is made when first viewed
            self.put_mask()

    def _put_stack(self, role: str, stack: Stack, corner_um: tuple[float, float]) -> None:
        data, options, _ = stack_layer(stack, role, corner_um)
        self.canvas.put(role, data, lambda: options, labels=False)

    def put_mask(self) -> Any:
        grid, entries = self._analysis.survey.grid, {1: ("Tissue", "#009E73")}
        return self.canvas.put(
            "mask",
            self._analysis.tissue.astype(np.uint8),
            lambda: placement(grid.pixel_um) | legend(entries) | {"opacity": 0.4},
        )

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
        assert self._session.case is not None
        marks, grid = self._session.case.edits.rescan, self._analysis.survey.grid
        if self._session.case.analysis is not self._analysis or (
            not self.canvas.needs("paint") and marks is self._painted
        ):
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
        layer, case = self.canvas.get("paint"), self._session.case
        if (
            layer is None
            or case is None
            or case.analysis is not self._analysis
            or layer.data.shape != case.analysis.shape
        ):
            return
        if (
            layer.data.any()
            if case.edits.rescan is None
            else not np.array_equal(layer.data, case.edits.rescan)
        ):
            self._session.edit(edits := case.edits.with_rescan(layer.data))
            self._painted = edits.rescan

    def _put_fused(self, source: Source, *, exact: bool) -> None:
        analysis = self._analysis
        layer = self._put_labels(
            "fused", source, self._class_legend, analysis.classes.dtype, analysis.model.hi.scale
        )
        if (name := layer.name.removesuffix(_PREVIEW) + ("" if exact else _PREVIEW)) != layer.name:
            layer.name = name
        layer.metadata["preview"] = not exact

    def _fused_preview(self, modes: Source) -> Source:
        """From whole scans in each mode. A large stack has none, and shows what the last exact map has."""
        analysis, last, cached = self._analysis, self._last_fused, self._session.whole_scans
        scale = analysis.model.hi.scale
        scans = cached[1] if cached and cached[0] == (analysis, self._hi) else None
        fine_modes, survey = (
            levels.coarse(each, analysis.shape, scale) for each in (modes, levels.of(analysis.classes))
        )

        def source(rows: slice, cols: slice) -> Array:
            if scans is None:
                return (
                    survey(rows, cols)
                    if last is None
                    else np.where(fine_modes(rows, cols), last[rows, cols], survey(rows, cols))
                )
            chosen, result = fine_modes(rows, cols), scans[0, rows, cols].copy()
            for mode in range(1, len(scans)):
                np.copyto(result, scans[mode, rows, cols], where=chosen == mode)
            return np.asarray(result)

        return source

    def _watch(self, growing: "Analysis | Fused | None") -> None:
        """A large stack's maps appear as they are computed."""
        self._redraw.stop()
        self.canvas.remove("growing")
        self._growing = growing
        if growing is not None:
            self._redraw.start(_WATCH_MS)

    def _watched(self) -> None:
        from ..analysis.maps import Analysis

        growing, snapshot = self._growing, self._session.snapshot
        if isinstance(growing, Analysis):
            grid, first = growing.survey.grid, self.canvas.get("growing") is None
            entries = {entry.value: (entry.name, entry.colour) for entry in growing.model.classes}
            data = layer_data(levels.of(growing.classes), grid.shape, growing.classes.dtype)
            self.canvas.put(
                "growing", data, lambda: placement(grid.pixel_um) | legend(entries)
            ).visible = True
            if first:
                self.canvas.look_at([0, 0, *np.multiply(grid.shape, grid.pixel_um)])
        elif growing is not None and snapshot is not None and self._session.tasks.has("fuse"):
            done = levels.coarse(levels.of(growing.done), self._analysis.shape, self._analysis.model.hi.scale)
            rest = self._fused_preview(levels.of(snapshot.review.plan.modes))
            self._put_fused(lambda r, c: np.where(done(r, c), growing.classes[r, c], rest(r, c)), exact=False)

    def _view_centre(self) -> tuple[float, float]:
        if self._ranges is None:
            return 0, 0
        row, col = np.divide(self.canvas.viewer.scene.camera.center[-2:], self._analysis.survey.grid.pixel_um)
        return float(row), float(col)
