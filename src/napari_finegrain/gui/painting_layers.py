"""The layers of a scan that is being painted. They take the place of the open core's while that lasts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from napari.utils import Colormap

from ..core.classes import TissueClass
from ..report.figures import Caption
from ..report.maps import legend_of
from ..report.textures import Key, LabelMap, ring, textured
from ..session.levels import layer_data
from ..stain.rendering import BandMix
from .canvas import legend, placement
from .roles import LAYERS
from .tissue_layers import COLOURS, stain_layer
from .views import Views

if TYPE_CHECKING:
    from ..session.paint_job import PaintJob

_DOUBT = ("#FFFFFF00", "#FFFFFF00", "#FFFFFFE0")


class PaintingLayers:
    def __init__(self, views: Views) -> None:
        self._views = views
        self._canvas = views.canvas
        self._beneath = ""
        self._is_dark = False

    def put_ground(self, job: PaintJob) -> None:
        stack = job.ground.stack
        stain = job.ground.stain
        (look, source) = job.picture
        size = stack.pixel_size_um or (1, 1)
        self._canvas.remove("ground")
        if stain and stain.image and stain.can_lie_under_maps:
            data, options = stain_layer(stain.image, stain.alignment.to_um)
            self._beneath = f"Stain: {stain.path.name}"
            self._is_dark = False
        else:
            data = layer_data(source, (*stack.shape[1:], 3), np.uint8)
            options = placement(size) | COLOURS
            self._beneath = look.title
            self._is_dark = isinstance(look, BandMix)
        self._canvas.put("ground", data, lambda: options, labels=False)
        self._canvas.look_at([0, 0, *np.multiply(stack.shape[1:], size)], 1.1)

    def put_strokes(self, job: PaintJob, classes: Sequence[TissueClass]) -> None:
        from ..scan.survey import Grid

        grid = Grid(job.labels.shape, job.ground.stack.pixel_size_um or (1, 1))
        self._canvas.put_map("strokes", LabelMap(job.labels.source, legend_of(classes)), grid, np.uint16)

    def put_prediction(self, job: PaintJob, classes: Sequence[TissueClass], *, with_doubt: bool) -> None:
        from ..teaching.suggesting import STROKE_SIDE

        found = job.prediction
        entries = legend_of(classes)
        title = "Prediction from your strokes" if found else "Your strokes"
        ramp = ("Sure", "In doubt", ("#808080", "#808080", "#FFFFFF")) if found and with_doubt else None
        self._views.show_painting(
            job.name, Caption(title, "", self._beneath, list(entries.values()), ramp), self._is_dark
        )
        if found is None or not with_doubt:
            self._canvas.remove("unsure")
        if found is None:
            self._canvas.remove("prediction", "predicted_lines")
            return
        down, across = (found.step * size for size in job.ground.stack.pixel_size_um or (1, 1))
        place = placement((down, across), (found.window.top * down, found.window.left * across))
        values = found.classes.astype(np.uint16)
        last = max(entries)
        rows, cols = (
            np.arange(size) + start for size, start in zip(values.shape, found.window[:2], strict=True)
        )
        _, row, col = np.divide(found.suggestion, found.step)
        around = ring(rows - row, cols - col, max(8, STROKE_SIDE / found.step), 2)
        lines = np.where(around, around + last, textured(values, entries)).astype(np.uint16)
        ringed = {**entries, last + 1: Key("Paint here", "#000000"), last + 2: Key("Paint here", "#FFFFFF")}
        for role, data, own in (("prediction", values, entries), ("predicted_lines", lines, ringed)):
            self._canvas.restyle(role, (own, place))
            self._canvas.put(role, data, lambda own=own: place | legend(own))  # type: ignore[misc]
        if with_doubt:
            self._canvas.restyle("unsure", place)
            style = {"contrast_limits": (0, 1), "colormap": Colormap(list(_DOUBT), name="finegrain unsure")}
            self._canvas.put("unsure", np.nan_to_num(found.doubt), lambda: place | style, labels=False)

    def remove(self) -> None:
        self._canvas.remove(*(role for role, own in LAYERS.items() if own.for_painting))
        self._views.leave_painting()
