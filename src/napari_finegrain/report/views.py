"""A case's maps over its tissue, as pictures for a page."""

import math

import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..review.case import Case
from .textures import LabelMap, Legend, line_scale, textured
from .tissue import TissuePicture, stain_picture

_MOST_SIDE = 1000  # pixels
_FILL = 0.2  # the opacity of a region between its lines


class Pictures:
    def __init__(self, case: Case) -> None:
        shape = case.analysis.shape
        self._shape = shape
        self._scale = line_scale(shape, case.analysis.model.hi.scale)
        step = math.ceil(max(shape) * self._scale / _MOST_SIDE)
        lengths = [size * self._scale for size in shape]
        rows, cols = (slice(min(step, length) // 2, length, step) for length in lengths)
        self._spans = rows, cols
        if case.stain and case.stain.can_lie_under_maps:
            size = len(range(rows.stop)[rows]), len(range(cols.stop)[cols])
            self.title = f"the stain {case.stain.path.name}"
            self.tissue = stain_picture(case.stain, size, step / self._scale)
        else:
            tissue = TissuePicture(case)
            self.title = tissue.default_look.title
            self.tissue = tissue.source(tissue.default_look, self._scale)(rows, cols)

    def under(self, *maps: LabelMap) -> Array:
        """Return the tissue with these maps drawn over it, as (row, col, 3) uint8."""
        picture = Image.fromarray(self.tissue)
        for label_map in maps:
            values = label_map.on(self._shape, self._scale)(*self._spans)
            colours, is_filled = _table(label_map.legend)
            opacity = is_filled.take(values) * np.uint8(255 * _FILL)
            opacity[textured(values, label_map.legend) > 0] = 255
            picture.paste(Image.fromarray(colours.take(values, axis=0)), mask=Image.fromarray(opacity))
        return np.array(picture)


def _table(legend: Legend) -> tuple[Array, Array]:
    """Return two tables by a map's value: its colour, and whether its region is filled."""
    size = max([0, *legend]) + 1
    colours = np.zeros((size, 3), np.uint8)
    is_filled = np.zeros(size, bool)
    for value, key in legend.items():
        colours[value] = list(bytes.fromhex(key.colour[1:7]))
        is_filled[value] = key.texture != "none"
    return colours, is_filled


def scale_bar(width_um: float) -> tuple[float, str]:
    """Return a round length in µm of at most a quarter of this width, and its label."""
    power = 10 ** math.floor(math.log10(width_um / 4))
    length = max(digit * power for digit in (1, 2, 5) if digit * power <= width_um / 4)
    label = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    return length, label
