"""ENVI: a text header beside raw numbers."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.bands import Band
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..files import find_beside, read_text, reading
from ..limits import SAVE_AGAIN, check_shape
from . import agilent
from .choice import Hints
from .formats import ENVI_DATA_SUFFIXES
from .metadata import calibration_of, with_signal_checked, without_no_data
from .raw import RawCube
from .units import (
    INFRARED_CM1,
    named_bands,
    pair,
    pixel_size,
    signal_described,
    signal_named,
    to_um,
    wavenumbers,
)

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
INTERLEAVES = {"bsq": "byx", "bil": "ybx", "bip": "yxb"}
LARGEST_PIXEL_UM = 10_000  # ENVI fills in a pixel of one metre when it knows none
LARGEST_UNSTATED_UM = 500  # more, with no unit, was probably not meant in metres

_FIELD = re.compile(r"^([^;={}\n]+)=[ \t]*(?:\s*\{((?:[^{}]++|\{[^{}]*\})*+)\}|(.*))", re.MULTILINE)
_OMNIC_POSITION = re.compile(r"position 1 of \d+ positions, X = (-?\d+\.?\d*), Y = (-?\d+\.?\d*)")


class Header:
    def __init__(self, path: Path) -> None:
        header_path: Path | None = path
        if path.suffix.lower() != ".hdr":
            header_path = find_beside(path, f"{path.name}.hdr", f"{path.stem}.hdr")
        if header_path is None:
            raise FinegrainError(
                f"{path} has no header. Copy its .hdr (ENVI) or .bsp (Agilent) to the same folder."
            )
        self.path = header_path
        text = "\n".join(read_text(header_path).splitlines())
        if not text.lstrip().upper().startswith("ENVI"):
            raise FinegrainError(f"{header_path} does not start with ENVI. Export the image as ENVI again.")
        self._fields: dict[str, str] = {}
        without_comments = re.sub(r"(?m)^[ \t]*;.*", "", text)
        for key, braced, plain in _FIELD.findall(without_comments):
            if plain.startswith("{"):
                raise FinegrainError(f"{header_path} never closes the list of {key.strip()!r}. {SAVE_AGAIN}")
            self._fields[" ".join(key.lower().split())] = (braced or plain).strip()

    def text(self, key: str) -> str:
        return self._fields.get(key, "")

    def items(self, key: str) -> list[str]:
        text = self.text(key)
        if not text:
            return []
        return [item.strip() for item in text.removesuffix(",").split(",")]

    def integer(self, key: str, default: int | None = None) -> int:
        if key not in self._fields and default is not None:
            return default
        if not re.fullmatch(r"\d{1,30}", self.text(key)):
            raise self.error(key, "a whole number")
        return int(self.text(key))

    def numbers(self, key: str, count: int, default: float) -> Array:
        """Return `count` numbers. The header may list them all, or give one that stands for all."""
        try:
            return np.broadcast_to(np.array(self.items(key) or default, float), count)
        except ValueError as error:
            wanted = "a number" if count == 1 else f"{count} numbers, one for each band"
            raise self.error(key, wanted) from error

    def error(self, key: str, wanted: str) -> FinegrainError:
        problem = f"gives {key} as {self.text(key)[:40]!r}" if key in self._fields else f"has no {key!r} line"
        return FinegrainError(
            f"{self.path} {problem}. It must be {wanted}: mend the header, or export again."
        )


def read(path: Path, hints: Hints) -> Stack:
    header = Header(path)
    data_path = _data_beside(header.path) if header.path == path else path
    from_agilent = _is_from_agilent(header, data_path)
    stored = _cube(header, data_path, bottom_up=from_agilent)
    no_data = header.numbers("data ignore value", 1, np.nan).tolist()
    cube = without_no_data(data_path, stored, no_data)
    _, value_title = _plot_titles(header)
    signal = signal_named(value_title or header.text("data units"))
    if signal == "other":
        signal = signal_described(header.text("description"))
    count = cube.shape[0]
    stack = Stack(cube, _bands(header, count), signal=signal, calibration=_calibration(header, count))
    stack = with_signal_checked(_placed(stack, header))
    if from_agilent and (mosaic := find_beside(data_path, f"{data_path.stem}.dmt")):
        with reading(mosaic):
            return agilent.with_mosaic_details(stack, mosaic)
    return stack


def class_names(path: Path) -> list[str]:
    return Header(path).items("class names")


def _plot_titles(header: Header) -> tuple[str, str]:
    """Return the titles of a spectrum's band axis and value axis. A missing title is empty."""
    titles = [*header.items("z plot titles"), "", ""]
    return titles[0], titles[1]


def _data_beside(header: Path) -> Path:
    names = [header.stem, *(header.stem + suffix for suffix in ENVI_DATA_SUFFIXES)]
    if data_path := find_beside(header, *names):
        return data_path
    raise FinegrainError(f"{header} has no data file. Copy {header.stem}.dat, .img or .raw to its folder.")


def _is_from_agilent(header: Header, data_path: Path) -> bool:
    if header.integer("header offset", 0) != agilent.PREAMBLE_BYTES:
        return False
    with data_path.open("rb") as file:
        return file.read(len(agilent.MAGIC)) == agilent.MAGIC or header.text("description") == "IR Image"


def _cube(header: Header, data_path: Path, *, bottom_up: bool) -> RawCube:
    sizes = {"b": header.integer("bands"), "y": header.integer("lines"), "x": header.integer("samples")}
    check_shape(header.path, *sizes.values())
    axes = INTERLEAVES.get(header.text("interleave").lower(), "byx" if sizes["b"] == 1 else None)
    if axes is None:
        raise header.error("interleave", "bsq, bil or bip")
    if header.integer("data type") not in DATA_TYPES:
        raise header.error("data type", "that of real numbers (1 to 5, or 12 to 15)")
    if header.integer("byte order", 0) > 1:
        raise header.error("byte order", "0 or 1")
    if header.integer("file compression", 0):
        raise header.error("file compression", "0, with the data uncompressed")
    byte_order = ">" if header.integer("byte order", 0) else "<"
    dtype = np.dtype(byte_order + DATA_TYPES[header.integer("data type")])
    offset = header.integer("header offset", 0)
    needed = math.prod(sizes.values()) * dtype.itemsize
    held = data_path.stat().st_size - offset
    # A little padding is harmless. Whole extra lines or bands mean that the header describes other data.
    is_too_long = held > needed and any(held % (needed // size) == 0 for size in sizes.values())
    if held < needed or is_too_long:
        raise FinegrainError(
            f"{data_path} is too {'short' if held < needed else 'long'}: {header.path.name} describes "
            f"{needed + offset:,} bytes and it has {held + offset:,}. Copy both files again."
        )
    return RawCube(data_path, offset, dtype, [sizes[axis] for axis in axes], axes, bottom_up=bottom_up)


def _bands(header: Header, count: int) -> tuple[Band, ...] | None:
    if not header.items("wavelength"):
        return named_bands(header.items("band names"), count)
    try:
        values = np.array(header.items("wavelength"), float).reshape(count)
    except ValueError as error:
        raise header.error("wavelength", f"{count} numbers, one for each band") from error
    unit = header.text("wavelength units").lower()
    if unit in ("", "unknown"):
        band_title, _ = _plot_titles(header)
        unit = band_title.lower()
    if re.search(r"wavenumber|cm\W*1|1/cm|cm⁻¹", unit):
        return wavenumbers(values)
    bare_unit = re.sub(r".*\((.*)\)", r"\1", unit)  # "wavelength (nm)" becomes "nm".
    if micrometres := to_um(1, bare_unit):
        return wavenumbers(1e4 / (values * micrometres)) if values.min() > 0 else None
    if unit != "index" and INFRARED_CM1[0] <= values.min() and values.max() <= INFRARED_CM1[1]:
        return wavenumbers(values)
    return named_bands(header.items("band names"), count)


def _calibration(header: Header, count: int) -> tuple[tuple[float, float], ...] | None:
    has_data_gains = header.text("data gain values") or header.text("data offset values")
    prefix = "data" if has_data_gains else "data reflectance"
    gains = header.numbers(f"{prefix} gain values", count, 1)
    offsets = header.numbers(f"{prefix} offset values", count, 0)
    (divisor,) = header.numbers("reflectance scale factor", 1, 1)
    if not divisor > 0:
        raise header.error("reflectance scale factor", "above 0")
    if has_data_gains and divisor != 1:
        raise header.error(
            "reflectance scale factor", "left out where there are gains, since either may be meant"
        )
    # "bbl" is the bad band list, in which 0 marks a bad band.
    is_good = header.numbers("bbl", count, 1) != 0
    return calibration_of(np.where(is_good, gains / divisor, np.nan), offsets / divisor, count)


def _placed(stack: Stack, header: Header) -> Stack:
    """Return the stack with its pixel size and stage position, from whichever field has them."""
    first_spectrum = _OMNIC_POSITION.search(header.text("description"))
    # After a projection's name, "map info" has a pixel's column and row, its x and y, and the pixel size.
    grid, unit = _numbers_and_unit(header.items("map info")[1:])
    if size := _pixel_size(grid[4:6], unit):
        col, row, x, y = grid[:4]
        origin = pair(to_um(y, unit), to_um(x, unit))
        turn = float(_keyed(header.items("map info"), "rotation") or 0)
        stack = replace(stack, pixel_size_um=size, origin_um=origin, origin_pixel=(row - 1, col - 1))
        stack = replace(stack, stage_y_up=True, stage_turn_degrees=turn)
    sizes, unit = _numbers_and_unit(header.items("pixel size"))
    # ENVI's own unit is the metre, which Thermo's export uses. OMNIC writes millimetres without saying so.
    default_unit = "mm" if first_spectrum else "m"
    size = _pixel_size(sizes, unit or default_unit)
    if size and (unit or first_spectrum or max(size) <= LARGEST_UNSTATED_UM):
        stack = replace(stack, pixel_size_um=size)
    if first_spectrum:
        origin = float(first_spectrum[2]), float(first_spectrum[1])
        stack = replace(stack, origin_um=origin, origin_pixel=(0.5, 0.5), stage_y_up=False)
    return stack


def _numbers_and_unit(items: list[str]) -> tuple[list[float], str | None]:
    numbers = [float(item) for item in items if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", item)]
    return numbers, _keyed(items, "units")


def _keyed(items: list[str], key: str) -> str | None:
    """Return the value of the first item of the form `key=value`."""
    for item in items:
        if item.lower().startswith(key):
            return item.partition("=")[2]
    return None


def _pixel_size(x_and_y: list[float], unit: str | None) -> tuple[float, float] | None:
    if len(x_and_y) != 2:
        return None
    x, y = x_and_y
    size = pixel_size(to_um(y, unit), to_um(x, unit))
    return size if size and max(size) <= LARGEST_PIXEL_UM else None
