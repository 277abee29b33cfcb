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

_PLAIN_SIDE = 2048
_CHEQUERS = 7  # along the scan's longer side
COLOURS = {"rgb": True, "contrast_limits": (0, 255), "interpolation2d": "linear"}


class TissueLayers:
    def __init__(self, canvas: Canvas, display: Display) -> None:
        self._canvas = canvas
        self._display = display
        self._tissue: object = None  # what the layers were made from
        self._image: object = None

    def look(self, snapshot: ReviewSnapshot) -> Look:
        own = self._display.look
        return own if own and set(own.bands) <= set(snapshot.tissue.bands) else snapshot.tissue.default_look

    def put(self, snapshot: ReviewSnapshot) -> None:
        self._put_tissue(snapshot)
        stain = snapshot.review.case.stain
        if stain is None or stain.image is None:
            self._canvas.remove("stain")
            return
        if stain.image is not self._image or self._canvas.get("stain") is None:
            self._image = stain.image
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
        if self._tissue == (tissue, look, is_chequered) and not self._canvas.needs("tissue"):
            return
        self._tissue = tissue, look, is_chequered
        shape = grid.shape[0] * tissue.scale, grid.shape[1] * tissue.scale
        source = _with_alpha(tissue.source(look, tissue.scale), shape, is_chequered)
        self._canvas.outdate("tissue")
        options = placement(grid.fine_pixel_um(tissue.scale)) | COLOURS
        self._canvas.put("tissue", layer_data(source, (*shape, 4), np.uint8), lambda: options, labels=False)


def _with_alpha(source: Source, shape: tuple[int, int], is_chequered: bool) -> Source:
    def picture(rows: slice, cols: slice) -> Array:
        colours = source(rows, cols)
        down, across = (
            np.arange(*span.indices(size)) * _CHEQUERS // max(shape)
            for span, size in zip((rows, cols), shape, strict=True)
        )
        is_clear = (down[:, None] + across) % 2 if is_chequered else np.zeros(colours.shape[:2], int)
        return np.dstack([colours, np.where(is_clear, np.uint8(0), np.uint8(255))])

    return picture


def beside(stain: PlacedStain) -> Array:
    """From the stain's pixels to µm, turned as it lies but moved to the right of the scan."""
    own = stain.alignment
    height, width = np.multiply(own.scan_shape, own.scan_pixel_um or 1)
    corners = corners_of(own.stain_shape, own.to_um)
    return np.asarray(
        shift(1.04 * width - corners[:, 0].min(), height / 2 - corners[:, 1].mean()) @ own.to_um
    )


def corners_of(shape: tuple[int, ...], affine: Array) -> Array:
    return mapped(affine, np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * shape[::-1])


def stain_layer(stain: Stain, to_um: Array) -> tuple[Any, dict[str, Any]]:
    levels = []
    for own, coarser in zip(stain.levels, [*stain.levels[1:], None], strict=True):
        read: Callable[..., Array] = partial(stain.read, own)
        levels.append(Level(read, (*own.shape[1:], 3), 0, 1, np.uint8))
        # Where the file has no level, every second or fourth pixel of a finer one serves.
        least = 1.5 * max(coarser.shape) if coarser is not None else _PLAIN_SIDE / 2
        step = 2
        while max(own.shape) / step > least:
            levels.append(Level(read, (*own.shape[1:], 3), 0, step, np.uint8))
            step *= 2
    data = np.asarray(levels[0]) if max(levels[0].shape) <= _PLAIN_SIDE else levels
    return data, COLOURS | {"affine": _napari_affine(stain, to_um), "units": ("um", "um")}


def _napari_affine(stain: Stain, to_um: Array) -> Array:
    """On (row, col), from the finest level's pixel centres."""
    affine = to_um @ zoom(stain.shrinkage(stain.levels[0])) @ shift(0.5, 0.5)
    return np.asarray(affine[np.ix_([1, 0, 2], [1, 0, 2])])
