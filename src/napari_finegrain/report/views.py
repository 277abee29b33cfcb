"""A case's maps over its tissue, as pictures for a page."""

import io
import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.digests import digest_of
from ..rescan.patches import PlacedRescans
from ..review.case import Case
from ..review.drawn import Drawn
from ..scan.mosaic import under
from ..scan.stamps import file_stamp, stamp_of
from .textures import LabelMap, Legend, line_scale, textured
from .tissue import TissuePicture, stain_picture

_MOST_SIDE = 1000  # pixels
_THUMBNAIL_SIDE = 160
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
        self._step = step
        self.drawn = case.kept.drawings(case.analysis, _tissue_digest(case), lambda: self._draw_tissue(case))

    def _draw_tissue(self, case: Case) -> Drawn:
        rows, cols = self._spans
        if case.stain and case.stain.can_lie_under_maps:
            size = len(range(rows.stop)[rows]), len(range(cols.stop)[cols])
            picture = stain_picture(case.stain, size, self._step / self._scale)
            return Drawn(picture, f"the stain {case.stain.path.name}")
        tissue = TissuePicture(case)
        return Drawn(tissue.source(tissue.default_look, self._scale)(rows, cols), tissue.default_look.title)

    def jpeg(self, *maps: LabelMap) -> bytes:
        """Return the tissue with these maps drawn over it."""
        return self._file(maps, _as_jpeg)

    def thumbnail(self, label_map: LabelMap) -> bytes:
        """Return a small PNG of the tissue under one map."""
        return self._file([label_map], _as_thumbnail)

    def _file(self, maps: Sequence[LabelMap], encode: Callable[[Image.Image], bytes]) -> bytes:
        values = [label_map.on(self._shape, self._scale)(*self._spans) for label_map in maps]
        legends = [dict(label_map.legend) for label_map in maps]
        digest = digest_of(encode.__name__, legends, *values)
        if digest not in self.drawn.files:
            self.drawn.files[digest] = encode(self._under(values, legends))
        return self.drawn.files[digest]

    def _under(self, maps: Sequence[Array], legends: Sequence[Legend]) -> Image.Image:
        picture = Image.fromarray(self.drawn.tissue)
        for values, legend in zip(maps, legends, strict=True):
            colours, is_filled = _table(legend)
            opacity = is_filled.take(values) * np.uint8(255 * _FILL)
            opacity[textured(values, legend) > 0] = 255
            picture.paste(Image.fromarray(colours.take(values, axis=0)), mask=Image.fromarray(opacity))
        return picture


def _tissue_digest(case: Case) -> str:
    """Return a digest of all but the analysis that the tissue's picture depends on."""
    stain = case.stain
    if stain and stain.can_lie_under_maps:
        return digest_of(stain.alignment.to_scan, file_stamp(stain.path))
    hi = stamp_of(under(case.analysis.survey.stack, case.hi)) if case.hi else ""
    return digest_of(hi, PlacedRescans(case.analysis, case.delivered).digest)


def _as_jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "jpeg", quality=88, subsampling=0)
    return file.getvalue()


def _as_thumbnail(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    picture.save(file, "png")
    return file.getvalue()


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
