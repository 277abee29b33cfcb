"""Finding the cube and its details among the named arrays of a MATLAB, HDF5 or NumPy file."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Sliceable
from ...core.bands import Band
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..limits import MAX_BANDS, check_shape
from .choice import Hints, choose
from .units import named_bands, pair, pixel_size, signal_named, wavenumbers

# Names are compared in lower case, without underscores and the like.
_BANDS = re.compile(r"(wavenumbers?|wavenums?|wns?|bands|bandnames|channelnames)(cm1?)?")
_PIXEL_SIZE = re.compile(r"pixel(size)?(um|microns?)")
_ORIGIN = re.compile(r"(stage)?originum")
_SIGNAL = re.compile(r"signal|units?")


@dataclass(frozen=True)
class Variable:
    """An array in a file, with its shape as the program that wrote it shows it."""

    shape: tuple[int, ...]
    is_numeric: bool
    load: Callable[[], Array]
    # Given one of "b", "y", "x" for each axis of `shape` or "-" for an axis to drop, the lazy cube.
    cube: Callable[[str], Sliceable] | None = None

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size != 1]


def three_axes(shape: tuple[int, ...], axes: str) -> tuple[tuple[int, ...], str]:
    """Without the dropped axes, and with one of length 1 for any of band, row and column that is missing."""
    kept = tuple(size for size, axis in zip(shape, axes, strict=True) if axis != "-")
    missing = "".join(axis for axis in "byx" if axis not in axes)
    return (1,) * len(missing) + kept, missing + axes.replace("-", "")


def upright(values: Array, axes: str) -> Array:
    shape, axes = three_axes(values.shape, axes)
    return values.reshape(shape).transpose([axes.index(axis) for axis in "byx"])


def assemble(path: Path, variables: Mapping[str, Variable], hints: Hints) -> Stack:
    """Nested names are joined by slashes."""
    images = {
        name: item
        for name, item in variables.items()
        if item.is_numeric and len(item.long_axes) in (2, 3) and 0 not in item.shape
    }
    cubes = {name: item for name, item in images.items() if len(item.long_axes) == 3}
    offered = images if hints.variable else cubes or images
    name = choose(path, {name: name for name in offered}, hints.variable)
    image = images[name]

    def detail(pattern: re.Pattern[str]) -> Array | None:
        return _nearest(variables, name, pattern)

    bands = _bands(detail(_BANDS))
    axes = _axes(path, image, len(bands) if bands else hints.band_count, stated=bands is not None)
    shape, order = three_axes(image.shape, axes)
    check_shape(path, *(shape[order.index(axis)] for axis in "byx"))
    if image.cube:
        data = image.cube(axes)
    else:
        values = image.load()
        data = upright(values.astype(values.dtype.newbyteorder("="), copy=False), axes)
    size, origin, unit = detail(_PIXEL_SIZE), detail(_ORIGIN), detail(_SIGNAL)
    own_name = name.rpartition("/")[2]
    return Stack(
        data,
        bands if bands and len(bands) == data.shape[0] else None,
        pixel_size(float(size[0]), float(size[-1])) if size is not None and len(size) <= 2 else None,
        # A variable called A or T may be anything.
        signal_named(_texts(unit)[0] if unit is not None else own_name if len(own_name) > 3 else ""),
        pair(float(origin[0]), float(origin[1])) if origin is not None and len(origin) == 2 else None,
    )


def _nearest(variables: Mapping[str, Variable], image: str, pattern: re.Pattern[str]) -> Array | None:
    """A short list with such a name: on the image itself, beside it, or in a group above it."""
    parts = image.split("/")
    for depth in range(len(parts), -1, -1):
        for name, item in variables.items():
            *group, own = name.split("/")
            is_list = len(item.long_axes) <= 1 and 0 < math.prod(item.shape) <= MAX_BANDS
            if is_list and group == parts[:depth] and pattern.fullmatch(re.sub(r"[\W_]", "", own.lower())):
                return np.ravel(item.load())
    return None


def _texts(values: Array) -> list[str]:
    return [item.decode() if isinstance(item, bytes) else str(item) for item in values.tolist()]


def _bands(values: Array | None) -> tuple[Band, ...] | None:
    if values is None or (values.dtype.kind in "iuf" and values.max() <= len(values)):  # only a count
        return None
    return wavenumbers(values) if values.dtype.kind in "iuf" else named_bands(_texts(values), len(values))


def _axes(path: Path, image: Variable, band_count: int | None, *, stated: bool) -> str:
    """(row, col, band), unless the number of bands fits only another axis."""
    sizes = [image.shape[axis] for axis in image.long_axes]
    order = "yx" if len(sizes) == 2 else "yxb"
    if len(sizes) == 3 and band_count not in (None, sizes[2]):
        if band_count in sizes:
            order = "byx" if band_count == sizes[0] else "ybx"
        elif stated:
            raise FinegrainError(
                f"{path} lists {band_count} bands for a cube of {tuple(sizes)}. List one for each band."
            )
    elif len(sizes) == 2 and stated and band_count in sizes:
        raise FinegrainError(f"{path} holds a list of spectra, not an image. Save it as (row, column, band).")
    letters = dict(zip(image.long_axes, order, strict=True))
    return "".join(letters.get(axis, "-") for axis in range(len(image.shape)))
