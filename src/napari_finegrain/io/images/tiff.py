"""OME-TIFF, ImageJ and plain TIFF."""

import math
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ...core.arrays import Array, Sliceable
from ...core.errors import FinegrainError
from ...core.orientation import ORIENTATIONS
from ...scan.stack import Stack
from ..limits import MAX_BANDS, SAVE_AGAIN, check_count, check_loadable
from . import ome_xml
from .choice import Hints, choose
from .metadata import calibration_of, check_is_bands, oriented, with_signal_checked, without_no_data
from .raw import RawCube
from .tiff_cube import pages_cube
from .units import named_bands, pixel_size, signal_named, to_um

# Image editors write these whatever the picture shows.
PRINTING_DPI = (1, 2.54, 72, 96, 100, 120, 144, 150, 200, 240, 300, 600, 1200)
RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# These are ImageJ's numbers for its calibration functions.
_STRAIGHT_LINE = 0
_NO_FUNCTION = 20
_ORIENTATION_BY_TAG = dict(enumerate(ORIENTATIONS, 1))
_UM_PER_INCH = 25_400


def read(path: Path, hints: Hints) -> Stack:
    with tifffile.TiffFile(path) as tiff:
        _check_pages(path, tiff)
        if tiff.is_ome:
            return _as_tagged(path, _read_ome(path, str(tiff.ome_metadata), hints), tiff.pages.first)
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
            stack = Stack(series_cube(path, choose(path, numbered, hints.variable)))
        if stack.shape[0] < imagej.get("images", 1):
            raise FinegrainError(f"{path} holds fewer bands than it claims. {SAVE_AGAIN}")
        labels = imagej.get("Labels", [])
        if isinstance(labels, str):
            labels = [labels]
        names = [_label_name(label) for label in labels]
        count = stack.shape[0]
        bands = named_bands(names, count) or named_bands(_page_names(tiff, count), count)
        if "T" in first.axes and not bands:
            check_is_bands(path, "time points", first.shape[first.axes.index("T")], hints)
        stack = replace(
            stack,
            bands=bands,
            pixel_size_um=resolution_um(tiff.pages.first, imagej),
            signal=signal_named(str(imagej.get("vunit", ""))),
            calibration=_imagej_calibration(path, imagej, count),
        )
        return with_signal_checked(_as_tagged(path, stack, tiff.pages.first))


def palette(path: Path) -> Array | None:
    """Return the palette as (index, RGB), or None if the pixels are not indices into one."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        if page.photometric != tifffile.PHOTOMETRIC.PALETTE or page.colormap is None:
            return None
        is_16_bit = page.colormap.max() > 255
        colours = page.colormap >> 8 if is_16_bit else page.colormap
        return np.asarray(colours.T, np.uint8)


def _as_tagged(path: Path, stack: Stack, page: Any) -> Stack:
    """Return the stack with TIFF's orientation, and with GDAL's no-data value, scale and offset."""
    no_data_text = page.tags.valueof("GDAL_NODATA")
    if no_data_text is not None:
        no_data = float(no_data_text.replace(",", "."))
        stack = replace(stack, data=without_no_data(path, stack.data, [no_data]))
    count = stack.shape[0]
    gains = np.array([float(text or 1) for text in _gdal_items(page, "scale", count)])
    offsets = np.array([float(text or 0) for text in _gdal_items(page, "offset", count)])
    stack = replace(stack, path=path, calibration=stack.calibration or calibration_of(gains, offsets, count))
    orientation = _ORIENTATION_BY_TAG.get(page.tags.valueof("Orientation"), "as-stored")
    return oriented(stack, orientation)


def _gdal_items(page: Any, role: str, count: int) -> list[str | None]:
    items = ElementTree.fromstring(page.tags.valueof("GDAL_METADATA") or "<none/>")
    by_band = {int(item.get("sample", 0)): item.text for item in items if item.get("role") == role}
    return [by_band.get(band) for band in range(count)]


def _page_names(tiff: Any, count: int) -> list[str | None]:
    """Return a name for each band, from its page's name, from Akoya's page description, or from GDAL's."""
    first = tiff.pages.first
    if len(tiff.pages) < count or not (tiff.is_qpi or "PageName" in first.tags):
        return _gdal_items(first, "description", count)
    pages = [tiff.pages.get(index, aspage=True) for index in range(count)]
    if tiff.is_qpi:
        # The XML declaration, if there is one, is left off.
        descriptions = [page.description.partition("?>")[2] or page.description for page in pages]
        roots = [ElementTree.fromstring(description) for description in descriptions]
        return [root.findtext("Biomarker") or root.findtext("Name") for root in roots]
    return [page.tags.valueof("PageName") for page in pages]


def _imagej_calibration(
    path: Path, imagej: dict[str, Any], count: int
) -> tuple[tuple[float, float], ...] | None:
    function = imagej.get("cf", _NO_FUNCTION)
    if function == _STRAIGHT_LINE:
        return calibration_of(float(imagej.get("c1", 1)), float(imagej.get("c0", 0)), count)
    if function != _NO_FUNCTION:
        raise FinegrainError(
            f"{path} has an ImageJ calibration that is not linear. Apply it with Image > Type > 32-bit, "
            "and save again."
        )
    return None


def _check_pages(path: Path, tiff: Any) -> None:
    """Refuse a broken link between pages. tifffile ends the list there, which drops bands in silence."""
    if len(tiff.pages):
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        if link == struct.pack(tiff.tiff.offsetformat, 0):
            return
    raise FinegrainError(f"{path} ends before its last page. {SAVE_AGAIN}")


def _is_thumbnail(series: Any, image: Any) -> bool:
    small = series.keyframe
    full = image.keyframe
    return bool(
        small.is_reduced
        or (0 < small.imagelength < full.imagelength and 0 < small.imagewidth < full.imagewidth)
    )


def _read_ome(path: Path, xml: str, hints: Hints) -> Stack:
    root = ome_xml.description_of(path, xml)
    names = ome_xml.image_names(root)
    if len(set(names)) < len(names) or not all(names):
        names = [str(number) for number in range(1, len(names) + 1)]
    offered = {name: number for number, name in enumerate(names)}
    if hints.variable is None:
        in_this_file = {
            name: number for name, number in offered.items() if ome_xml.lies_in(root, number, path)
        }
        if in_this_file:
            offered = in_this_file
    number = choose(path, offered, hints.variable)
    with tifffile.TiffFile(path, omexml=ElementTree.tostring(root, "unicode")) as tiff:
        if len(tiff.series) != len(names) or tiff.series[number].kind != "ome":
            raise FinegrainError(f"{path} does not hold the images that it describes. {SAVE_AGAIN}")
        series = tiff.series[number]
        cube = series_cube(path, series)
        sizes = dict(zip(series.axes, series.shape, strict=True))
        for axis, what in (("T", "time points"), ("Z", "focal planes")):
            check_is_bands(path, what, sizes.get(axis, 1), hints)
        return ome_xml.described(Stack(cube), root, number)


def series_cube(path: Path, series: Any) -> Sliceable:
    axes = "".join(axis.lower() if axis in "YX" else "b" for axis in series.axes)
    kept = [(axis, size) for axis, size in zip(axes, series.shape, strict=True) if axis != "b" or size > 1]
    if len(kept) == 2:
        kept.insert(0, ("b", 1))
    axes = "".join(axis for axis, _ in kept)
    shape = tuple(size for _, size in kept)
    if sorted(axes) != ["b", "x", "y"]:
        raise FinegrainError(
            f"{path} has the axes {series.axes}, of sizes {series.shape}. "
            "Export one time point and one focal plane, with only bands, rows and columns."
        )
    if series.is_truncated and series.dataoffset:
        # ImageJ describes only the first page of a large file.
        dtype = series.dtype.newbyteorder(series.parent.byteorder)
        return RawCube(path, series.dataoffset, dtype, shape, axes)
    pages = list(series)
    if any(page is None for page in pages):
        raise FinegrainError(f"{path} lacks some of its bands, or the files that hold them. {SAVE_AGAIN}")
    cube = pages_cube(path, pages)
    order = [axes.index(axis) for axis in "byx"]
    if cube.size != math.prod(shape):
        raise FinegrainError(f"{path} does not hold the {shape} values that it claims. {SAVE_AGAIN}")
    if axes == "byx" or (axes == "yxb" and len(pages) == 1):
        return cube
    # The pages cut across the bands, so the image can only be loaded whole.
    check_loadable(path, shape, cube.dtype.itemsize)
    loaded: Sliceable = series.asarray().reshape(shape).transpose(order)
    return loaded


def _label_name(label: str) -> str:
    """Return the name in a slice's label, without its suffix.

    ImageJ labels a slice with the name of the file that it came from, and then that file's description.
    """
    return re.sub(r"\.tiff?$", "", label.partition("\n")[0], flags=re.IGNORECASE)


def resolution_um(page: Any, imagej: dict[str, Any]) -> tuple[float, float] | None:
    imagej_unit = imagej.get("unit")
    unit = imagej_unit or RESOLUTION_UNITS.get(page.resolutionunit)
    y_unit = imagej.get("yunit", unit)
    resolutions = [page.tags.valueof(f"{axis}Resolution") for axis in "YX"]
    if not all(isinstance(value, tuple) and value[0] for value in resolutions):
        return None
    # Each resolution is a fraction: so many pixels in such a length.
    (y_pixels, y_length), (x_pixels, x_length) = resolutions
    height = to_um(y_length / y_pixels, str(y_unit))
    width = to_um(x_length / x_pixels, str(unit))
    size = pixel_size(height, width)
    if size is None or imagej_unit:
        return size
    is_for_printing = any(math.isclose(_UM_PER_INCH / size[0], dpi, rel_tol=1e-3) for dpi in PRINTING_DPI)
    return None if is_for_printing else size
