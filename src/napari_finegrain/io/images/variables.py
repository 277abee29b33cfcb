"""Finding the cube and its details among the named arrays of a MATLAB, HDF5 or NumPy file."""

import json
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
from .metadata import calibration_of, check_is_bands, with_signal_checked, without_no_data
from .stage_grid import mapped
from .units import INFRARED_CM1, named_bands, pair, pixel_size, signal_named, wavenumbers

# Names are compared in lower case, without underscores and the like.
_BANDS = re.compile(r"(wavenumbers?|wavenums?|wns?|bands|bandnames|channelnames)(cm1?)?")
_PIXEL_SIZE = re.compile(r"pixel(size)?(um|microns?)")
_ELEMENT_SIZE = re.compile(r"elementsizeum")  # Fiji's and ilastik's, as z, y and x
_AXES = re.compile(r"axistags|axes|axisorder|dimensionlabels|arraydimensions|dims|dimorder")
_GAIN, _OFFSET = re.compile(r"scalefactor"), re.compile(r"addoffset")  # as netCDF and xarray name them
_MISSING = re.compile(r"fillvalue"), re.compile(r"missingvalue|nodata(value)?")
_POSITIONS = re.compile(r"mapx"), re.compile(r"mapy")  # Quasar's
_AXIS_LETTERS = {"x": "x|col|column|width", "y": "y|row|line|height", "t": "t|time", "z": "z|depth"}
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
    if len(image.long_axes) == 2 and (listed := _as_list_of_spectra(path, variables, name, bands, hints)):
        return listed
    axes = _stated_axes(path, image, detail(_AXES), hints) or _axes(
        path, image, len(bands) if bands else hints.band_count, stated=bands is not None
    )
    shape, order = three_axes(image.shape, axes)
    check_shape(path, *(shape[order.index(axis)] for axis in "byx"))
    if image.cube:
        data = image.cube(axes)
    else:
        values = image.load()
        data = upright(values.astype(values.dtype.newbyteorder("="), copy=False), axes)
    size = detail(_PIXEL_SIZE)
    origin = detail(_ORIGIN)
    unit = detail(_SIGNAL)
    if size is None and (element := detail(_ELEMENT_SIZE)) is not None and len(element) > 1:
        size = element[-2:] if (element != 1).any() else None  # all ones is the default
    own_name = name.rpartition("/")[2]
    attributes = {key: item for key, item in variables.items() if key.startswith(f"{name}/")}
    gain, offset, *missing = (_nearest(attributes, name, pattern) for pattern in (_GAIN, _OFFSET, *_MISSING))
    stack = Stack(
        without_no_data(path, data, [float(value) for each in missing if each is not None for value in each]),
        bands if bands and len(bands) == data.shape[0] else None,
        pixel_size(float(size[0]), float(size[-1])) if size is not None and len(size) <= 2 else None,
        # A variable called A or T may be anything.
        signal_named(_texts(unit)[0] if unit is not None else own_name if len(own_name) > 3 else ""),
        pair(float(origin[0]), float(origin[1])) if origin is not None and len(origin) == 2 else None,
        calibration=calibration_of(
            1 if gain is None else gain, 0 if offset is None else offset, data.shape[0]
        ),
    )
    return with_signal_checked(stack)


def _as_list_of_spectra(
    path: Path, variables: Mapping[str, Variable], name: str, bands: tuple[Band, ...] | None, hints: Hints
) -> Stack | None:
    """A matrix with a position for each spectrum. None if it is an image of one band."""
    sizes = [variables[name].shape[axis] for axis in variables[name].long_axes]
    vectors = {
        key: item
        for key, item in variables.items()
        if item.is_numeric and len(item.long_axes) == 1 and max(item.shape) in sizes
    }
    found = [
        [item for key, item in vectors.items() if pattern.fullmatch(_plain(key))] for pattern in _POSITIONS
    ]
    if all(found):
        x, y = (np.ravel(each[0].load()) for each in found)
        matrix = variables[name].load().reshape(sizes)
        spectra = matrix.T if len(matrix) == len(x) else matrix
        return mapped(path, spectra, x, y, bands if bands and len(bands) == len(spectra) else None)
    spectral = (
        _is_spectral_axis(np.ravel(item.load())) for key, item in vectors.items() if _plain(key) not in "xy"
    )
    if (len(bands) if bands else hints.band_count) in sizes or (not hints.variable and any(spectral)):
        raise FinegrainError(
            f"{path} holds a list of spectra, not an image. Save it as (row, column, band), or with each "
            "spectrum's position in map_x and map_y."
        )
    return None


def _is_spectral_axis(values: Array) -> bool:
    steps = np.diff(values.astype(float))
    in_range = INFRARED_CM1[0] <= values.min() and values.max() <= INFRARED_CM1[1]
    return bool(in_range and ((steps > 0).all() or (steps < 0).all()))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.rpartition("/")[2].lower())


def _stated_axes(path: Path, image: Variable, stated: Array | None, hints: Hints) -> str | None:
    """From ilastik's axistags, or from a name or a letter for each axis."""
    names = [] if stated is None or stated.dtype.kind in "biuf" else _texts(stated)
    if len(names) == 1 and names[0].lstrip().startswith("{"):
        names = [axis["key"] for axis in json.loads(names[0])["axes"]]
    elif len(names) == 1:
        words = re.findall(r"\w+", names[0])
        names = words if len(words) > 1 else list(names[0])
    if len(names) != len(image.shape):
        return None
    letters = [
        next((key for key, words in _AXIS_LETTERS.items() if re.fullmatch(f"({words})s?", name.lower())), "b")
        for name in names
    ]
    if letters.count("x") != 1 or letters.count("y") != 1:
        return None
    for letter, size in zip(letters, image.shape, strict=True):
        if letter in "tz":
            check_is_bands(path, "time points" if letter == "t" else "focal planes", size, hints)
    axes = "".join(
        a if a in "xy" else "b" if n > 1 else "-" for a, n in zip(letters, image.shape, strict=True)
    )
    if axes.count("b") > 1:
        raise FinegrainError(f"{path} has the axes {', '.join(names)}. Export only bands, rows and columns.")
    return axes


def _nearest(variables: Mapping[str, Variable], image: str, pattern: re.Pattern[str]) -> Array | None:
    """A short list with such a name: on the image itself, beside it, or in a group above it."""
    parts = image.split("/")
    for depth in range(len(parts), -1, -1):
        for name, item in variables.items():
            group = name.split("/")[:-1]
            is_list = len(item.long_axes) <= 1 and 0 < math.prod(item.shape) <= MAX_BANDS
            if is_list and group == parts[:depth] and pattern.fullmatch(_plain(name)):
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
    letters = dict(zip(image.long_axes, order, strict=True))
    return "".join(letters.get(axis, "-") for axis in range(len(image.shape)))
