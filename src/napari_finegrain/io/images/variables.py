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
from ...scan.stack import Signal, Stack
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
_GAIN = re.compile(r"scalefactor")  # netCDF's and xarray's
_OFFSET = re.compile(r"addoffset")  # netCDF's and xarray's
_FILL_VALUE = re.compile(r"fillvalue")
_MISSING_VALUE = re.compile(r"missingvalue|nodata(value)?")
_AXIS_LETTERS = {"x": "x|col|column|width", "y": "y|row|line|height", "t": "t|time", "z": "z|depth"}
_ORIGIN = re.compile(r"(stage)?originum")
_SIGNAL = re.compile(r"signal|units?")


@dataclass(frozen=True)
class Variable:
    """This is an array in a file, with its shape as the program that wrote it shows it."""

    shape: tuple[int, ...]
    is_numeric: bool
    load: Callable[[], Array]
    # This returns the lazy cube, given "b", "y" or "x" for each axis of `shape`, or "-" for one to drop.
    cube: Callable[[str], Sliceable] | None = None

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size != 1]


def cube_axis(name: str, size: int) -> str:
    """Return "y" or "x" for those axes. Any other is "b" for bands, or "-" to drop if its length is 1."""
    if name in ("y", "x"):
        return name
    return "b" if size > 1 else "-"


def three_axes(shape: tuple[int, ...], axes: str) -> tuple[tuple[int, ...], str]:
    """Return the shape and the letters of exactly three axes.

    Those marked "-" are dropped. Any of band, row and column that is missing is added, with a length of 1.
    """
    kept = tuple(size for size, axis in zip(shape, axes, strict=True) if axis != "-")
    missing = "".join(axis for axis in "byx" if axis not in axes)
    return (1,) * len(missing) + kept, missing + axes.replace("-", "")


def cube_shape(shape: tuple[int, ...], axes: str) -> tuple[int, ...]:
    """Return the (band, row, col) shape of an array that is stored with these axes."""
    shape, axes = three_axes(shape, axes)
    return tuple(shape[axes.index(axis)] for axis in "byx")


def upright(values: Array, axes: str) -> Array:
    """Return the values as (band, row, col)."""
    shape, axes = three_axes(values.shape, axes)
    return values.reshape(shape).transpose([axes.index(axis) for axis in "byx"])


def assemble(path: Path, variables: Mapping[str, Variable], hints: Hints) -> Stack:
    """Return the stack that a file's variables describe. Nested names are joined by slashes."""
    name = _image_name(path, variables, hints)
    image = variables[name]

    def detail(pattern: re.Pattern[str]) -> Array | None:
        return _nearest(variables, name, pattern)

    bands = _bands(detail(_BANDS))
    if len(image.long_axes) == 2:
        from_spectra = _as_list_of_spectra(path, variables, name, bands, hints)
        if from_spectra is not None:
            return from_spectra
    axes = _stated_axes(path, image, detail(_AXES), hints)
    if axes is None:
        band_count = len(bands) if bands else hints.band_count
        axes = _guessed_axes(path, image, band_count, stated=bands is not None)
    check_shape(path, *cube_shape(image.shape, axes))
    if image.cube:
        data = image.cube(axes)
    else:
        values = image.load()
        data = upright(values.astype(values.dtype.newbyteorder("="), copy=False), axes)
    count = data.shape[0]
    attributes = {key: variable for key, variable in variables.items() if key.startswith(f"{name}/")}
    stack = Stack(
        without_no_data(path, data, _no_data_values(attributes, name)),
        bands=bands if bands and len(bands) == count else None,
        pixel_size_um=_pixel_size(variables, name),
        signal=_signal(detail(_SIGNAL), name),
        origin_um=_origin(detail(_ORIGIN)),
        calibration=_calibration(attributes, name, count),
    )
    return with_signal_checked(stack)


def _image_name(path: Path, variables: Mapping[str, Variable], hints: Hints) -> str:
    """Return the name of the variable to read. Unless the user names one, a cube is preferred to a matrix."""
    images = [
        name
        for name, variable in variables.items()
        if variable.is_numeric and len(variable.long_axes) in (2, 3) and 0 not in variable.shape
    ]
    cubes = [name for name in images if len(variables[name].long_axes) == 3]
    offered = cubes if cubes and not hints.variable else images
    return choose(path, {name: name for name in offered}, hints.variable)


def _no_data_values(attributes: Mapping[str, Variable], image_name: str) -> list[float]:
    no_data: list[float] = []
    for pattern in (_FILL_VALUE, _MISSING_VALUE):
        values = _nearest(attributes, image_name, pattern)
        if values is not None:
            no_data.extend(map(float, values))
    return no_data


def _pixel_size(variables: Mapping[str, Variable], image_name: str) -> tuple[float, float] | None:
    size = _nearest(variables, image_name, _PIXEL_SIZE)
    if size is None:
        element_size = _nearest(variables, image_name, _ELEMENT_SIZE)
        # An element size of all ones is only the default.
        if element_size is not None and len(element_size) > 1 and (element_size != 1).any():
            size = element_size[-2:]
    if size is None or len(size) > 2:
        return None
    return pixel_size(float(size[0]), float(size[-1]))


def _signal(stated: Array | None, image_name: str) -> Signal:
    if stated is not None:
        return signal_named(_texts(stated)[0])
    short_name = image_name.rpartition("/")[2]
    # A variable called A or T may be anything.
    return signal_named(short_name) if len(short_name) > 3 else "other"


def _origin(stated: Array | None) -> tuple[float, float] | None:
    if stated is None or len(stated) != 2:
        return None
    return pair(float(stated[0]), float(stated[1]))


def _calibration(
    attributes: Mapping[str, Variable], image_name: str, count: int
) -> tuple[tuple[float, float], ...] | None:
    gain = _nearest(attributes, image_name, _GAIN)
    offset = _nearest(attributes, image_name, _OFFSET)
    return calibration_of(1 if gain is None else gain, 0 if offset is None else offset, count)


def _as_list_of_spectra(
    path: Path, variables: Mapping[str, Variable], name: str, bands: tuple[Band, ...] | None, hints: Hints
) -> Stack | None:
    """Return the stack from a matrix that has a position for each spectrum.

    Return None if the matrix is an image of one band.
    """
    sizes = [variables[name].shape[axis] for axis in variables[name].long_axes]
    vectors = {
        key: variable
        for key, variable in variables.items()
        if variable.is_numeric and len(variable.long_axes) == 1 and max(variable.shape) in sizes
    }
    # Quasar calls the positions map_x and map_y.
    x_vectors = [vector for key, vector in vectors.items() if _plain(key) == "mapx"]
    y_vectors = [vector for key, vector in vectors.items() if _plain(key) == "mapy"]
    if x_vectors and y_vectors:
        x = np.ravel(x_vectors[0].load())
        y = np.ravel(y_vectors[0].load())
        matrix = variables[name].load().reshape(sizes)
        spectra = matrix.T if len(matrix) == len(x) else matrix
        return mapped(path, spectra, x, y, bands if bands and len(bands) == len(spectra) else None)
    band_count = len(bands) if bands else hints.band_count
    possible_axes = [vector for key, vector in vectors.items() if _plain(key) not in "xy"]
    are_spectral = (_is_spectral_axis(np.ravel(vector.load())) for vector in possible_axes)
    if band_count in sizes or (not hints.variable and any(are_spectral)):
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
    """Return a letter for each axis, or None if the file does not name the image's axes."""
    names = _axis_names(stated)
    if len(names) != len(image.shape):
        return None
    letters = [_axis_letter(name) for name in names]
    if letters.count("x") != 1 or letters.count("y") != 1:
        return None
    axes = ""
    for letter, size in zip(letters, image.shape, strict=True):
        if letter in "tz":
            check_is_bands(path, "time points" if letter == "t" else "focal planes", size, hints)
        axes += cube_axis(letter, size)
    if axes.count("b") > 1:
        raise FinegrainError(f"{path} has the axes {', '.join(names)}. Export only bands, rows and columns.")
    return axes


def _axis_names(stated: Array | None) -> list[str]:
    """Return the names in ilastik's axistags, or in a list or text with a name or a letter for each axis."""
    if stated is None or stated.dtype.kind in "biuf":
        return []
    texts = _texts(stated)
    if len(texts) != 1:
        return texts
    text = texts[0]
    if text.lstrip().startswith("{"):
        return [axis["key"] for axis in json.loads(text)["axes"]]
    words = re.findall(r"\w+", text)
    return words if len(words) > 1 else list(text)


def _axis_letter(name: str) -> str:
    for letter, spellings in _AXIS_LETTERS.items():
        if re.fullmatch(f"({spellings})s?", name.lower()):
            return letter
    return "b"


def _nearest(variables: Mapping[str, Variable], image_name: str, pattern: re.Pattern[str]) -> Array | None:
    """Return a short list with such a name, from the image itself, from beside it, or from a group above."""
    parts = image_name.split("/")
    for depth in range(len(parts), -1, -1):
        for name, variable in variables.items():
            group = name.split("/")[:-1]
            is_list = len(variable.long_axes) <= 1 and 0 < math.prod(variable.shape) <= MAX_BANDS
            if is_list and group == parts[:depth] and pattern.fullmatch(_plain(name)):
                return np.ravel(variable.load())
    return None


def _texts(values: Array) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values.tolist()]


def _bands(values: Array | None) -> tuple[Band, ...] | None:
    if values is None:
        return None
    if values.dtype.kind not in "iuf":
        return named_bands(_texts(values), len(values))
    only_counts_them = values.max() <= len(values)
    return None if only_counts_them else wavenumbers(values)


def _guessed_axes(path: Path, image: Variable, band_count: int | None, *, stated: bool) -> str:
    """Return the letters for (row, col, band), unless the number of bands fits only another axis."""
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
