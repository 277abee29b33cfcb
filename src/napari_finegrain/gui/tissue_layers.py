"""The layers beneath the maps: the tissue that is computed from the scan, and the real stain."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.affine import mapped, shift, zoom
from ..core.arrays import Array
from ..core.sources import Source
from ..session.levels import Level, layer_data
from .canvas import Canvas, placement
from .display import Display

if TYPE_CHECKING:
    from ..io.stains import Stain
    from ..review.attachments import PlacedStain
    from ..session.snapshot import ReviewSnapshot
    from ..stain.rendering import Look

_MAX_PLAIN_SIDE = 2048  # A stain of more pixels along a side is shown through lazy levels.
_CHEQUERS = 7  # This many lie along the scan's longer side.
COLOURS = {"rgb": True, "contrast_limits": (0, 255), "interpolation2d": "linear"}


class TissueLayers:
    def __init__(self, canvas: Canvas, display: Display) -> None:
        self._canvas = canvas
        self._display = display
        # The two layers were last made from these.
        self._tissue_inputs: object = None
        self._stain_image: object = None

    def look(self, snapshot: ReviewSnapshot) -> Look:
        """Return the look that the user chose if this scan has its bands, and else the default."""
        chosen = self._display.look
        if chosen and set(chosen.bands) <= set(snapshot.tissue.bands):
            return chosen
        return snapshot.tissue.default_look

    def put(self, snapshot: ReviewSnapshot) -> None:
        self._put_tissue(snapshot)
        stain = snapshot.review.case.stain
        if stain is None or stain.image is None:
            self._canvas.remove("stain")
            return
        if stain.image is not self._stain_image or self._canvas.get("stain") is None:
            self._stain_image = stain.image
            self._canvas.remove("stain")
            data, options = stain_layer(stain.image, stain.alignment.to_um)
            self._canvas.put("stain", data, lambda: options, labels=False)
        to_um = beside(stain) if self._display.view == "Stain beside the scan" else stain.alignment.to_um
        layer = self._canvas.get("stain")
        affine = _napari_affine(stain.image, to_um)
        if not np.allclose(layer.affine.affine_matrix, affine):
            layer.affine = affine

    def _put_tissue(self, snapshot: ReviewSnapshot) -> None:
        tissue = snapshot.tissue
        look = self.look(snapshot)
        grid = snapshot.ranges.analysis.survey.grid
        is_chequered = self._display.view == "Stain's fit"
        if self._tissue_inputs == (tissue, look, is_chequered) and not self._canvas.needs("tissue"):
            return
        self._tissue_inputs = tissue, look, is_chequered
        shape = grid.shape[0] * tissue.scale, grid.shape[1] * tissue.scale
        source = _with_alpha(tissue.source(look, tissue.scale), shape, is_chequered)
        self._canvas.outdate("tissue")
        options = placement(grid.fine_pixel_um(tissue.scale)) | COLOURS
        self._canvas.put("tissue", layer_data(source, (*shape, 4), np.uint8), lambda: options, labels=False)


def _with_alpha(source: Source, shape: tuple[int, int], is_chequered: bool) -> Source:
    def picture(rows: slice, cols: slice) -> Array:
        colours = source(rows, cols)
        if is_chequered:
            chequer_rows = np.arange(*rows.indices(shape[0])) * _CHEQUERS // max(shape)
            chequer_cols = np.arange(*cols.indices(shape[1])) * _CHEQUERS // max(shape)
            is_clear = (chequer_rows[:, None] + chequer_cols) % 2
        else:
            is_clear = np.zeros(colours.shape[:2], int)
        return np.dstack([colours, np.where(is_clear, np.uint8(0), np.uint8(255))])

    return picture


def beside(stain: PlacedStain) -> Array:
    """Return the affine from the stain's pixels to µm, turned as it lies but moved right of the scan."""
    alignment = stain.alignment
    height, width = np.multiply(alignment.scan_shape, alignment.scan_pixel_um or 1)
    corners = corners_of(alignment.stain_shape, alignment.to_um)
    shift_x = 1.04 * width - corners[:, 0].min()
    shift_y = height / 2 - corners[:, 1].mean()
    return np.asarray(shift(shift_x, shift_y) @ alignment.to_um)


def corners_of(shape: tuple[int, ...], affine: Array) -> Array:
    """Return the (x, y) to which the affine takes the four corners of an image of this shape."""
    return mapped(affine, np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * shape[::-1])


def stain_layer(stain: Stain, to_um: Array) -> tuple[Any, dict[str, Any]]:
    """Return the data and the options of a stain's layer."""
    levels = []
    for stored, coarser in zip(stain.levels, [*stain.levels[1:], None], strict=True):
        read: Callable[..., Array] = partial(stain.read, stored)
        levels.append(Level(read, (*stored.shape[1:], 3), 0, 1, np.uint8))
        # Where the file has no level, every second or fourth pixel of a finer one serves.
        smallest_side = 1.5 * max(coarser.shape) if coarser is not None else _MAX_PLAIN_SIDE / 2
        step = 2
        while max(stored.shape) / step > smallest_side:
            levels.append(Level(read, (*stored.shape[1:], 3), 0, step, np.uint8))
            step *= 2
    data = np.asarray(levels[0]) if max(levels[0].shape) <= _MAX_PLAIN_SIDE else levels
    return data, COLOURS | {"affine": _napari_affine(stain, to_um), "units": ("um", "um")}


def _napari_affine(stain: Stain, to_um: Array) -> Array:
    """Return the affine as napari wants it: on (row, col), from the finest level's pixel centres."""
    affine = to_um @ zoom(stain.shrinkage(stain.levels[0])) @ shift(0.5, 0.5)
    y_first = [1, 0, 2]
    return np.asarray(affine[np.ix_(y_first, y_first)])
