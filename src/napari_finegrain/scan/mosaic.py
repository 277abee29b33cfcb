"""One core of a microarray's scan: a window on its file, which keeps its place on the stage."""

from dataclasses import replace

import numpy as np

from ..core.errors import FinegrainError
from ..core.windows import Window
from .regrid import described
from .stack import Stack
from .stage import stage_of

Box = tuple[float, float, float, float]  # x, y, width and height, in µm from a file's top-left corner


def core_in(mosaic: Stack, box: Box | None) -> Stack:
    """Return the core in this box, to the nearest pixels. With no box, the core is the whole file."""
    if box is None:
        return mosaic
    x, y, width, height = box
    size = np.array(described(mosaic)[1])
    corners = (np.array([[y, x], [y + height, x + width]]) / size).round().astype(int)
    wanted = Window(*corners.ravel().tolist())
    window = wanted.overlap(Window.whole(mosaic.shape))
    down, across = (size * mosaic.shape[1:]).tolist()
    if min(window.shape) < 1 or 2 * np.prod(window.shape) < np.prod(wanted.shape):
        raise FinegrainError(
            f"The core at x {x:g}, y {y:g} µm, of {width:g} x {height:g} µm, does not lie in {mosaic.name}, "
            f"which is {across:.0f} x {down:.0f} µm. Measure it in µm from that file's top-left corner."
        )
    top, left = (size * (window.top, window.left)).tolist()
    core = mosaic.crop(window.top, window.left, *window.shape)
    return replace(core, in_file_um=(top, left, down, across))


def under(core: Stack, mosaic: Stack) -> Stack:
    """Return the core's tissue in a second scan of the slide, which may start elsewhere on the stage."""
    if core.in_file_um is None:
        return mosaic
    y, x = core.corner_um
    if None not in (core.origin_um, mosaic.origin_um):
        corner_on_stage = stage_of(core).to_stage(np.zeros(2))
        y, x = stage_of(mosaic).to_image(corner_on_stage).tolist()
    height, width = np.multiply(core.shape[1:], described(core)[1]).tolist()
    return core_in(mosaic, (x, y, width, height))
