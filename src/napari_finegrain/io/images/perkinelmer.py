"""PerkinElmer Spotlight images (.fsm): tagged blocks, the last of which are one spectrum each."""

import struct
from pathlib import Path
from typing import IO

from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..limits import SAVE_AGAIN, check_holds, check_shape
from .choice import Hints
from .raw import RawCube
from .units import pair, pixel_size, signal_named, wavenumbers

MAGIC = b"PEPE"
FIRST_BLOCK = 44
GEOMETRY_BLOCK = 5100
SPECTRUM_BLOCK = 5105
MOST_OTHER_BLOCKS = 100

_TAG = struct.Struct("<HI")  # the kind of block, and its length
_GEOMETRY = struct.Struct("<4d24x2d8x3i")


def read(path: Path, hints: Hints) -> Stack:
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise FinegrainError(f"{path} is not a PerkinElmer image. Save it from Spotlight as .fsm.")
        geometry, first_spectrum, spectrum_bytes = _blocks(path, file)
        file.seek(geometry)
        _text(file)  # This skips the image's name.
        fields = _GEOMETRY.unpack(file.read(_GEOMETRY.size))
        x_step, y_step, band_step, first_band, x, y, cols, rows, count = fields
        *_, band_unit, value_unit = (_text(file) for _ in range(4))
    check_shape(path, count, rows, cols)
    bottom_up = y_step >= 0
    cube = RawCube(
        path, first_spectrum, "<f4", (rows, cols, count), "yxb", bottom_up=bottom_up, gap=_TAG.size
    )
    spare_bytes = path.stat().st_size - first_spectrum - rows * cols * (spectrum_bytes + _TAG.size)
    if spectrum_bytes != 4 * count or spare_bytes >= spectrum_bytes or x_step < 0:
        raise FinegrainError(f"{path} does not hold the {rows} × {cols} spectra that it claims. {SAVE_AGAIN}")
    bands = None
    if "cm" in band_unit:
        bands = wavenumbers(first_band + band_step * number for number in range(count))
    origin_row = rows - 0.5 if bottom_up else 0.5
    return Stack(
        cube,
        bands,
        pixel_size_um=pixel_size(abs(y_step), x_step),
        signal=signal_named(value_unit),
        origin_um=pair(y, x),
        origin_pixel=(origin_row, 0.5),
        stage_y_up=True,
    )


def _blocks(path: Path, file: IO[bytes]) -> tuple[int, int, int]:
    """Return where the geometry and the first spectrum start, and the length of a spectrum, in bytes."""
    position = FIRST_BLOCK
    geometry = None
    for _ in range(MOST_OTHER_BLOCKS):
        check_holds(path, position + _TAG.size)
        file.seek(position)
        kind, size = _TAG.unpack(file.read(_TAG.size))
        position += _TAG.size
        if kind == GEOMETRY_BLOCK:
            geometry = position
        elif kind == SPECTRUM_BLOCK and geometry:
            return geometry, position, size
        position += size
    raise FinegrainError(f"{path} holds no spectra. {SAVE_AGAIN}")


def _text(file: IO[bytes]) -> str:
    length = int.from_bytes(file.read(2), "little")
    return file.read(length).decode("latin-1")
