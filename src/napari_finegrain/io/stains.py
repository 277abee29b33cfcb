"""Colour images of stained sections, read only where and as finely as they are wanted."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, JpegImagePlugin

from ..core.arrays import Array, Sliceable
from ..core.errors import FinegrainError
from ..core.progress import Progress, silent
from ..core.windows import Window
from ..scan.stack import Stack
from .files import check_present, reading
from .images import ome_xml
from .images.tiff import resolution_um, series_cube
from .stain_names import PICTURE_SUFFIXES, is_stain_name

MOST_PICTURE_PIXELS = 100_000_000  # of a plain picture, which can only be decoded whole
_OVERVIEW_SIDE = 4096
_READ_SIDE = 2048  # pixels of the file along one read


@dataclass(frozen=True, eq=False)
class Stain:
    """This is a stained section's image.

    `levels` are (colour, row, col), from the finest to the coarsest, and all cover the whole image.
    """

    path: Path
    shape: tuple[int, int]  # at full size, in whose pixels QuPath counts
    pixel_um: float | None
    levels: tuple[Sliceable, ...]
    white: float = 255.0  # the stored value that is shown as white

    def shrinkage(self, level: Sliceable) -> float:
        return max(self.shape) / max(level.shape[1:])

    def read(self, level: Sliceable, rows: slice, cols: slice) -> Array:
        """Return part of a level as (row, col, 3) uint8. What is transparent is white."""
        values = np.asarray(level[:, rows, cols])
        if values.dtype != np.uint8:
            values = np.nan_to_num(values * np.float32(255 / self.white)).clip(0, 255).astype(np.uint8)
        colours = values[:3] if len(values) >= 3 else values[[0, 0, 0]]
        has_alpha = len(values) in (2, 4)
        if has_alpha and values[-1].any():
            colours = np.where(values[-1] > 0, colours, np.uint8(255))
        return np.ascontiguousarray(np.moveaxis(colours, 0, -1))

    def region(self, window: Window, shrinkage: float, progress: Progress = silent) -> tuple[Array, Array]:
        """Return a window of the full-size image, averaged down by up to `shrinkage`.

        Also return the affine from the result's (x, y) to the full size's, both from the top-left corner.
        """
        fine_enough = [level for level in self.levels if self.shrinkage(level) <= 1.01 * shrinkage]
        level = fine_enough[-1] if fine_enough else self.levels[0]
        down, across = np.divide(self.shape, level.shape[1:])
        step = max(1, min(int(shrinkage / self.shrinkage(level)), *level.shape[1:]))
        top = int(window.top / down)
        left = int(window.left / across)
        height = min(math.ceil((window.bottom / down - top) / step), (level.shape[1] - top) // step)
        width = min(math.ceil((window.right / across - left) / step), (level.shape[2] - left) // step)
        picture = np.full((max(height, 1), max(width, 1), 3), 255, np.uint8)
        for tile in Window(0, 0, height, width).tiles(max(1, _READ_SIDE // step)):
            progress(tile.top / height, "Reading the stain")
            rows, cols = tile.slices(step)
            rows = slice(top + rows.start, top + rows.stop)
            cols = slice(left + cols.start, left + cols.stop)
            picture[tile.slices()] = Image.fromarray(self.read(level, rows, cols)).reduce(step)
        to_full_size = np.array([[across * step, 0, across * left], [0, down * step, down * top], [0, 0, 1]])
        return picture, to_full_size

    def with_overview(self, progress: Progress = silent) -> Stain:
        """Return the stain with a level that fits on a screen.

        A large image that was saved without a pyramid is read through once to make that level.
        """
        if max(self.levels[-1].shape) <= 2 * _OVERVIEW_SIDE:
            return self
        picture, _ = self.region(Window.whole(self.shape), max(self.shape) / _OVERVIEW_SIDE, progress)
        return replace(self, levels=(*self.levels, np.moveaxis(picture, -1, 0)))


def read_stain(path: str | Path, pixel_um: float | None = None) -> Stain:
    """Open a stained section: SVS, NDPI, OME-TIFF, another TIFF, or a plain picture.

    Parameters
    ----------
    pixel_um : float, optional
        Supplies or overrides the file's.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> from napari_finegrain import sample
    >>> fg.read_stain(sample.STAIN).pixel_um
    0.55
    """
    path = Path(path)
    if pixel_um is not None and not 0 < pixel_um < math.inf:
        raise FinegrainError(f"{path}: {pixel_um} is no pixel size. Give a positive number of µm.")
    with reading(path):
        check_present(path)
        if not is_stain_name(path):
            raise FinegrainError(
                f"{path} is no stain that can be read. Export it as OME-TIFF, SVS, NDPI, JPEG or PNG."
            )
        stain = _read_picture(path) if path.suffix.lower() in PICTURE_SUFFIXES else _read_tiff(path)
    if min(stain.shape) < 16:
        raise FinegrainError(f"{path} is only {stain.shape[1]} x {stain.shape[0]} pixels. Choose the stain.")
    return replace(stain, pixel_um=pixel_um or stain.pixel_um)


def _read_picture(path: Path) -> Stain:
    # Pillow's own limit on pixels would refuse a JPEG that it can decode at an eighth of its size.
    opener = JpegImagePlugin.JpegImageFile if path.suffix.lower() in (".jpg", ".jpeg") else Image.open
    too_large = FinegrainError(
        f"{path} is too large for a plain picture, which can only be read whole. "
        "Export it as a pyramidal OME-TIFF, as QuPath can."
    )
    try:
        image = opener(path)
    except Image.DecompressionBombError:
        raise too_large from None
    with image:
        width, height = image.size
        excess = math.sqrt(width * height / MOST_PICTURE_PIXELS)
        if excess > 1:
            factor = 2 ** math.ceil(math.log2(excess))
            image.draft("RGB", (width // factor, height // factor))
        if math.prod(image.size) > 1.01 * MOST_PICTURE_PIXELS:
            raise too_large
        is_deep = image.mode.startswith("I")
        mode = "RGBA" if image.has_transparency_data else "RGB"
        values = np.asarray(image if is_deep or image.mode == mode else image.convert(mode))
    level = np.moveaxis(np.atleast_3d(values), -1, 0)
    white = 255.0
    if is_deep:
        white = float(values.max()) or 1.0
    return Stain(path, (height, width), None, (level,), white)


def _read_tiff(path: Path) -> Stain:
    with tifffile.TiffFile(path) as tiff:
        # Beside the slide, a file may hold its label and a photograph of the glass.
        number, series = max(enumerate(tiff.series), key=lambda pair: pair[1].size)
        levels = tuple(series_cube(path, level) for level in series.levels)
        page = series.keyframe
        size = resolution_um(series.keyframe, tiff.imagej_metadata or {})
        if tiff.is_ome:
            root = ome_xml.description_of(path, str(tiff.ome_metadata))
            size = ome_xml.described(Stack(levels[0]), root, number).pixel_size_um
        pixel_um = math.sqrt(size[0] * size[1]) if size else None
        if aperio := re.search(r"\|\s*MPP\s*=\s*(\d+(?:[.,]\d+)?)", page.description):
            pixel_um = float(aperio[1].replace(",", ".")) or None
    channels, rows, cols = levels[0].shape
    if channels > 4 or page.photometric == tifffile.PHOTOMETRIC.PALETTE:
        raise FinegrainError(f"{path} is no colour or grey picture. Export the stain as RGB.")
    white = 255.0
    if levels[0].dtype != np.uint8:
        coarsest = levels[-1]
        step = math.ceil(max(coarsest.shape) / 512)
        white = float(np.nanmax(coarsest[:, ::step, ::step])) or 1.0
    return Stain(path, (rows, cols), pixel_um, levels, white)
