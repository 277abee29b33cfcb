"""A slide at the size at which its cores are looked for, from a scan or a stained picture."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from ..core.arrays import Array
from ..core.errors import MissingDetailError
from ..core.progress import Progress, silent
from ..core.windows import Window
from ..io.images import read_stack
from ..io.stain_names import PICTURE_SUFFIXES, SLIDE_SUFFIXES
from ..io.stains import Stain, read_stain
from ..scan.preprocess import amide_index
from ..scan.regrid import Pair, Regridded
from ..scan.stack import Stack

_SIDE = 1300  # pixels along the overview, roughly
_MOST_BANDS = 12  # evenly spaced bands that are read from a scan with no Amide I
_READ_VALUES = 2**23  # values that are read at once


@dataclass(frozen=True, eq=False)
class Overview:
    path: Path
    picture: Array  # (row, col, 3) uint8
    tissue: Array  # from 0 on bare slide to 1 on any tissue, however pale
    pixel_um: float  # of this picture
    file_pixel_um: Pair
    extent_um: Pair
    is_stain: bool
    has_scale: bool = True  # else a pixel of the file is counted as 1 µm


def read_overview(path: Path, details: dict[str, Any], progress: Progress = silent) -> Overview:
    """Read the overview of a scan or a stained picture. `details` are the keywords of `read_stack`."""
    if path.suffix.lower() not in (*PICTURE_SUFFIXES, *SLIDE_SUFFIXES):
        stack = read_stack(path, **details)
        is_colour = stack.shape[0] in (3, 4) and stack.data.dtype == np.uint8 and stack.bands is None
        if not (is_colour and path.suffix.lower() in (".tif", ".tiff")):
            return _of_scan(path, stack, progress)
    return _of_stain(read_stain(path, details.get("pixel_um")), progress)


def _of_stain(stain: Stain, progress: Progress) -> Overview:
    picture, to_stain = stain.region(Window.whole(stain.shape), max(stain.shape) / _SIDE * 1.4, progress)
    darkness = 255 - picture.min(axis=-1).astype(np.float32)
    size = stain.pixel_um or 1.0
    extent = stain.shape[0] * size, stain.shape[1] * size
    return Overview(
        path=stain.path,
        picture=picture,
        tissue=_tissue(darkness),
        pixel_um=size * to_stain[0, 0],
        file_pixel_um=(size, size),
        extent_um=extent,
        is_stain=True,
        has_scale=bool(stain.pixel_um),
    )


def _of_scan(path: Path, stack: Stack, progress: Progress) -> Overview:
    size = stack.pixel_size_um
    if size is None:
        raise MissingDetailError(
            f"{stack.name} does not say its pixel size. Give it (--pixel-um).", ("pixel_um",)
        )
    band_count, rows, cols = stack.shape
    extent = rows * size[0], cols * size[1]
    pixel = max(size) * math.ceil(max(extent) / max(size) / (1.4 * _SIDE))
    amide = amide_index(stack.bands or ())
    if amide is None:
        indices = np.linspace(0, band_count - 1, min(band_count, _MOST_BANDS)).round().astype(int).tolist()
    else:
        indices = [amide]
    view = Regridded(stack, tuple(indices), (pixel / size[0], pixel / size[1]))
    whole = Window(0, 0, max(1, int(extent[0] / pixel)), max(1, int(extent[1] / pixel)))
    parts = []
    for strip in whole.strips(int(_READ_VALUES / (len(view.indices) * view.step[0] * view.step[1]))):
        progress(strip.top / whole.bottom, "Reading the slide")
        parts.append(view.read(strip))
    values = np.concatenate(parts, axis=1)
    bare = np.nanquantile(values, 0.05, axis=(1, 2), keepdims=True)
    values = np.nan_to_num(values - bare).clip(0)
    highest = np.quantile(values, 0.99, axis=(1, 2), keepdims=True)
    density = (values / (highest + 1e-12)).mean(axis=0)
    grey = 247 - 200 * np.sqrt(density / (np.quantile(density, 0.99) + 1e-12)).clip(0, 1)
    picture = np.dstack([grey.astype(np.uint8)] * 3)
    return Overview(path, picture, _tissue(density), pixel, size, extent, is_stain=False)


def _tissue(density: Array) -> Array:
    """Return a map from 0 on bare slide to 1 on tissue.

    Tissue is what rises above the bare slide nearby by a small part of what usual tissue shows.
    """
    smooth = ndimage.gaussian_filter(density.astype(np.float32), 1)
    step = max(1, max(smooth.shape) // 200)
    opening_side = max(smooth.shape) // step // 3
    coarse = ndimage.grey_opening(
        ndimage.median_filter(smooth[::step, ::step], 3), opening_side, mode="nearest"
    )
    bare = coarse.repeat(step, 0).repeat(step, 1)[: len(smooth), : smooth.shape[1]]
    above = (smooth - ndimage.maximum_filter(bare, 2 * step + 1)).clip(0)
    if not above.any():
        return np.zeros(above.shape, np.float32)
    levels = np.log1p(above / (0.02 * np.quantile(above, 0.99) + 1e-12))
    is_tissue = levels > threshold_otsu(levels)
    noise = float(np.quantile(above[~is_tissue], 0.7))
    usual = float(np.quantile(above[is_tissue], 0.5))
    low = max(2 * noise, 0.1 * usual)
    return np.asarray(((above - low) / (0.2 * usual)).clip(0, 1))
