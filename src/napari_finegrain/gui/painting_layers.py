"""The layers of a scan that is being painted. They take the place of the open core's while that lasts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.utils import Colormap

from ..core.arrays import Array
from ..core.classes import TissueClass
from ..report.figures import Caption
from ..report.maps import legend_of
from ..report.textures import Key, LabelMap, Legend, ring, textured
from ..session.levels import layer_data
from ..stain.rendering import BandMix
from .canvas import legend, placement
from .roles import LAYERS
from .tissue_layers import COLOURS, stain_layer
from .views import Views

if TYPE_CHECKING:
    from ..session.paint_job import PaintJob

_DOUBT_COLOURS = ("#FFFFFF00", "#FFFFFF00", "#FFFFFFE0")


class PaintingLayers:
    def __init__(self, views: Views) -> None:
        self._views = views
        self._canvas = views.canvas
        self._beneath = ""
        self._is_dark = False

    def put_ground(self, job: PaintJob) -> None:
        stack = job.ground.stack
        stain = job.ground.stain
        look, source = job.picture
        pixel_um = stack.pixel_size_um or (1, 1)
        self._canvas.remove("ground")
        if stain and stain.image and stain.can_lie_under_maps:
            data, options = stain_layer(stain.image, stain.alignment.to_um)
            self._beneath = f"Stain: {stain.path.name}"
            self._is_dark = False
        else:
            data = layer_data(source, (*stack.shape[1:], 3), np.uint8)
            options = placement(pixel_um) | COLOURS
            self._beneath = look.title
            self._is_dark = isinstance(look, BandMix)
        self._canvas.put("ground", data, lambda: options, labels=False)
        self._canvas.look_at([0, 0, *np.multiply(stack.shape[1:], pixel_um)], 1.1)

    def put_strokes(self, job: PaintJob, classes: Sequence[TissueClass]) -> None:
        from ..scan.survey import Grid

        grid = Grid(job.labels.shape, job.ground.stack.pixel_size_um or (1, 1))
        self._canvas.put_map("strokes", LabelMap(job.labels.source, legend_of(classes)), grid, np.uint16)

    def put_prediction(self, job: PaintJob, classes: Sequence[TissueClass], *, with_doubt: bool) -> None:
        from ..teaching.suggesting import STROKE_SIDE

        prediction = job.prediction
        entries = legend_of(classes)
        title = "Prediction from your strokes" if prediction else "Your strokes"
        ramp = None
        if prediction and with_doubt:
            ramp = ("Sure", "In doubt", ("#808080", "#808080", "#FFFFFF"))
        caption = Caption(title, "", self._beneath, list(entries.values()), ramp)
        self._views.show_painting(job.name, caption, self._is_dark)
        if prediction is None or not with_doubt:
            self._canvas.remove("unsure")
        if prediction is None:
            self._canvas.remove("prediction", "predicted_lines")
            return
        window = prediction.window
        step = prediction.step
        scan_pixel_um = job.ground.stack.pixel_size_um or (1, 1)
        height_um, width_um = (step * size for size in scan_pixel_um)
        place = placement((height_um, width_um), (window.top * height_um, window.left * width_um))
        labels = prediction.classes.astype(np.uint16)

        # The ring around the suggested stroke takes the two labels after the last class.
        last_label = max(entries)
        rows = np.arange(labels.shape[0]) + window.top
        cols = np.arange(labels.shape[1]) + window.left
        _, centre_row, centre_col = np.divide(prediction.suggestion, step)
        radius = max(8, STROKE_SIDE / step)
        ring_labels = ring(rows - centre_row, cols - centre_col, radius, 2)
        lines = np.where(ring_labels, ring_labels + last_label, textured(labels, entries)).astype(np.uint16)
        ring_entries = {
            last_label + 1: Key("Paint here", "#000000"),
            last_label + 2: Key("Paint here", "#FFFFFF"),
        }
        self._put_labels("prediction", labels, entries, place)
        self._put_labels("predicted_lines", lines, {**entries, **ring_entries}, place)
        if with_doubt:
            self._canvas.restyle("unsure", place)
            colours = Colormap(list(_DOUBT_COLOURS), name="finegrain unsure")
            style = {"contrast_limits": (0, 1), "colormap": colours}
            self._canvas.put("unsure", np.nan_to_num(prediction.doubt), lambda: place | style, labels=False)

    def _put_labels(self, role: str, labels: Array, entries: Legend, place: dict[str, Any]) -> None:
        self._canvas.restyle(role, (entries, place))
        self._canvas.put(role, labels, lambda: place | legend(entries))

    def remove(self) -> None:
        roles = [role for role in LAYERS if LAYERS[role].for_painting]
        self._canvas.remove(*roles)
        self._views.leave_painting()
