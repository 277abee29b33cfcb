"""OME-TIFF, ImageJ and plain TIFF."""

import math
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import tifffile

from ...core.arrays import Sliceable
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..limits import MAX_BANDS, SAVE_AGAIN, check_count, check_loadable
from . import ome_xml
from .choice import Hints, choose
from .raw import RawCube
from .tiff_cube import pages_cube
from .units import named_bands, pixel_size, to_um

# Image editors write these whatever the picture shows.
PRINTING_DPI = (1, 2.54, 72, 96, 100, 120, 144, 150, 200, 240, 300, 600, 1200)
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}


def read(path: Path, hints: Hints) -> Stack:
    with tifffile.TiffFile(path) as tiff:
        _check_pages(path, tiff)
        if tiff.is_ome:
            return _read_ome(path, tiff, hints.variable)
        imagej = tiff.imagej_metadata or {}
        check_count(path, int(imagej.get("images", 1)), MAX_BANDS, "bands")
        first = tiff.series[0]
        # Pages that were written one at a time are a series each. Smaller ones are thumbnails.
        alike = [series for series in tiff.series if series.shape == first.shape]
        if not all(_is_thumbnail(series, first) for series in tiff.series if series.shape != first.shape):
            raise FinegrainError(f"{path} has pages of different sizes. Export its bands again, on one grid.")
        if len(alike) > 1 and first.ndim == 2:
            stack = Stack(pages_cube(path, [series.keyframe for series in alike]))
        else:
            numbered = {str(number): series for number, series in enumerate(alike, 1)}
            stack = Stack(_series_cube(path, choose(path, numbered, hints.variable)))
        if stack.shape[0] < imagej.get("images", 1):
            raise FinegrainError(f"{path} holds fewer bands than it claims. {SAVE_AGAIN}")
        labels = imagej.get("Labels", [])
        names = [_label_name(label) for label in ([labels] if isinstance(labels, str) else labels)]
        size = _resolution_um(tiff.pages.first, imagej.get("unit"))
        return replace(stack, bands=named_bands(names, stack.shape[0]), pixel_size_um=size)


def _check_pages(path: Path, tiff: Any) -> None:
    """tifffile ends the list of pages at a broken link, which would drop bands in silence."""
    if len(tiff.pages):
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        if link == struct.pack(tiff.tiff.offsetformat, 0):
            return
    raise FinegrainError(f"{path} ends before its last page. {SAVE_AGAIN}")


def _is_thumbnail(series: Any, image: Any) -> bool:
    small, full = series.keyframe, image.keyframe
    return bool(
        small.is_reduced
        or (0 < small.imagelength < full.imagelength and 0 < small.imagewidth < full.imagewidth)
    )


def _read_ome(path: Path, tiff: Any, variable: str | None) -> Stack:
    root = ome_xml.parse(path, tiff.ome_metadata)
    names = ome_xml.image_names(root)
    if len(set(names)) < len(names) or not all(names):
        names = [str(number) for number in range(1, len(names) + 1)]
    number = choose(path, {name: number for number, name in enumerate(names)}, variable)
    if len(tiff.series) != len(names) or tiff.series[number].kind != "ome":
        raise FinegrainError(f"{path} does not hold the images that it describes. {SAVE_AGAIN}")
    return ome_xml.described(Stack(_series_cube(path, tiff.series[number])), root, number)


def _series_cube(path: Path, series: Any) -> Sliceable:
    axes = "".join(axis.lower() if axis in "YX" else "b" for axis in series.axes)
    kept = [(axis, size) for axis, size in zip(axes, series.shape, strict=True) if axis != "b" or size > 1]
    if len(kept) == 2:
        kept.insert(0, ("b", 1))
    axes, shape = "".join(axis for axis, _ in kept), tuple(size for _, size in kept)
    if sorted(axes) != ["b", "x", "y"]:
        raise FinegrainError(
            f"{path} has the axes {series.axes}, of sizes {series.shape}. "
            "Export one time point and one focal plane, with only bands, rows and columns."
        )
    if series.is_truncated and series.dataoffset:  # ImageJ describes only the first page of a large file
        return RawCube(
            path, series.dataoffset, series.dtype.newbyteorder(series.parent.byteorder), shape, axes
        )
    pages = list(series)
    if any(page is None for page in pages):
        raise FinegrainError(f"{path} lacks some of its bands, or the files that hold them. {SAVE_AGAIN}")
    cube = pages_cube(path, pages)
    order = [axes.index(axis) for axis in "byx"]
    if cube.size != math.prod(shape):
        raise FinegrainError(f"{path} does not hold the {shape} values that it claims. {SAVE_AGAIN}")
    if axes == "byx" or (axes == "yxb" and len(pages) == 1):
        return cube
    check_loadable(path, shape, cube.dtype.itemsize)  # the pages cut across the bands
    loaded: Sliceable = series.asarray().reshape(shape).transpose(order)
    return loaded


def _label_name(label: str) -> str:
    """ImageJ labels a slice with the name of the file that it came from, then that file's description."""
    return re.sub(r"\.tiff?$", "", label.partition("\n")[0], flags=re.IGNORECASE)


def _resolution_um(page: Any, imagej_unit: str | None) -> tuple[float, float] | None:
    unit = imagej_unit or RESOLUTION_UNITS.get(page.resolutionunit)
    resolutions = [page.tags.valueof(f"{axis}Resolution") for axis in "YX"]
    if not all(isinstance(value, tuple) and value[0] for value in resolutions):
        return None
    size = pixel_size(*(to_um(length / pixels, str(unit)) for pixels, length in resolutions))
    if (
        size
        and not imagej_unit
        and any(math.isclose(25_400 / size[0], dpi, rel_tol=1e-3) for dpi in PRINTING_DPI)
    ):
        return None
    return size
