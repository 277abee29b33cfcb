"""Agilent Resolutions Pro: one detector tile (.bsp and .dat), or a mosaic of them (.dmt and .dmd)."""

import configparser
import math
import re
import struct
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.bands import Band
from ...core.errors import FinegrainError
from ...scan.stack import Signal, Stack
from ..files import find_beside, read_text, reading, visible_files
from ..limits import MAX_BANDS, MAX_TEXT_BYTES, SAVE_AGAIN, check_count, check_holds
from .choice import Hints
from .lazy import LazyCube, overlaps
from .raw import RawCube
from .units import pair, pixel_size, signal_named, wavenumbers

PREAMBLE_BYTES = 1020
MAGIC = b"\x00rG\x00"
DETECTOR_SIDES = (64, 128)
_LONGEST_UNIT_NAME = 40  # bytes

_TILE = re.compile(r"(?P<mosaic>.+)_(?P<col>\d{4})_(?P<row>\d{4})\.dmd", re.IGNORECASE)
# The settings are a stream of fields, most of which follow their length as a 32-bit integer.
_AXIS = re.compile(rb"Data.{12}1\.00.{12}(.{8}).{4}(.{4}).{4}(.{4})", re.DOTALL)
_UNIT = re.compile(rb"Parms.{0,80}?Wavenumber.{8}(.{4})", re.DOTALL)
_DETECTOR_PIXEL = re.compile(rb"FPA Pixel Size.{0,60}?1\.00.{12}(.{8})", re.DOTALL)
_AGGREGATION = re.compile(rb"PixelAggregationSize[\x00-\x08]{0,64}(\d{0,3})")


@dataclass(frozen=True)
class ScanSettings:
    bands: tuple[Band, ...]
    signal: Signal
    detector_pixel_um: float | None
    aggregation: int | None  # detector pixels on a side of an image pixel

    def pixel_size_um(self, tile_side: int | None) -> tuple[float, float] | None:
        aggregation = self.aggregation
        if not aggregation and tile_side in DETECTOR_SIDES:
            aggregation = 1
        if not aggregation or not self.detector_pixel_um:
            return None
        size = self.detector_pixel_um * aggregation
        return pixel_size(size, size)


def read(path: Path, hints: Hints) -> Stack:
    if path.suffix.lower() == ".bsp":
        settings = _settings(path)
        tile = _tile(_companion(path, f"{path.stem}.dat"), len(settings.bands))
        return Stack(tile, settings.bands, settings.pixel_size_um(tile.shape[1]), settings.signal)
    if tile_name := _TILE.fullmatch(path.name):
        path = _companion(path, f"{tile_name['mosaic']}.dmt")
    settings = _settings(path)
    info = _mosaic_info(path)
    cube = _Mosaic(path, len(settings.bands), info)
    return Stack(cube, settings.bands, settings.pixel_size_um(cube.side), settings.signal, _origin(info))


def with_mosaic_details(export: Stack, mosaic: Path) -> Stack:
    """Return a mosaic's ENVI export, with what only the .dmt beside it says."""
    settings = _settings(mosaic)
    size = export.pixel_size_um or settings.pixel_size_um(None)
    origin = _origin(_mosaic_info(mosaic))
    return replace(export, pixel_size_um=size, signal=settings.signal, origin_um=origin)


class _Mosaic(LazyCube):
    """Tile 0000_0000 is at the top left. A tile that is missing has no data."""

    def __init__(self, path: Path, bands: int, info: dict[str, float]) -> None:
        self._tiles: dict[tuple[int, int], RawCube] = {}
        for file in visible_files(path.parent):
            tile_name = _TILE.fullmatch(file.name)
            if tile_name and tile_name["mosaic"].casefold() == path.stem.casefold():
                self._tiles[int(tile_name["row"]), int(tile_name["col"])] = _tile(file, bands)
        if not self._tiles:
            raise FinegrainError(
                f"{path} has no tiles. Copy {path.stem}_0000_0000.dmd and the rest to its folder."
            )
        sides = {tile.shape[1] for tile in self._tiles.values()}
        if len(sides) > 1:
            raise FinegrainError(f"{path} has tiles of different sizes. Copy its .dmd files again.")
        self.side = sides.pop()
        down = max(int(info.get("ircollectfilesy", 0)), 1 + max(row for row, _ in self._tiles))
        across = max(int(info.get("ircollectfilesx", 0)), 1 + max(col for _, col in self._tiles))
        super().__init__(path, (bands, down * self.side, across * self.side), np.float32)

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        window = self.empty_window(bands, rows, cols)
        for down, rows_in, rows_out, _ in overlaps(rows, self.side, self.shape[1]):
            for across, cols_in, cols_out, _ in overlaps(cols, self.side, self.shape[2]):
                tile = self._tiles.get((down, across))
                if tile is None:
                    window[:, rows_out, cols_out] = np.nan
                else:
                    window[:, rows_out, cols_out] = tile.read_window(bands, rows_in, cols_in)
        return window


def _companion(path: Path, name: str) -> Path:
    if companion := find_beside(path, name):
        return companion
    raise FinegrainError(f"{path} needs {name}. Copy it to the same folder.")


def _tile(path: Path, bands: int) -> RawCube:
    size = path.stat().st_size
    side = math.isqrt(max(size - PREAMBLE_BYTES, 0) // (4 * bands))
    with path.open("rb") as file:
        preamble = file.read(26)
    # A file cut to a quarter of its length is still a square, but not the one that its preamble states.
    stated_side = int.from_bytes(preamble[24:], "little") if preamble.startswith(MAGIC) else side
    if side == 0 or size != PREAMBLE_BYTES + 4 * bands * side**2 or stated_side > side:
        raise FinegrainError(
            f"{path} has {size:,} bytes, which is no whole tile of {bands} bands. {SAVE_AGAIN}"
        )
    return RawCube(path, PREAMBLE_BYTES, "<f4", (bands, side, side), "byx", bottom_up=True)


def _settings(path: Path) -> ScanSettings:
    with reading(path):
        stream = _spectrum_stream(path)
    axis = _AXIS.search(stream)
    if axis is None:
        raise FinegrainError(f"{path} has no wavenumbers. {SAVE_AGAIN}")
    step, first, count = struct.unpack("<dii", b"".join(axis.groups()))
    check_count(path, count, MAX_BANDS, "bands")
    bands = wavenumbers(step * (first + number) for number in range(count))
    if not bands or step <= 0:
        raise FinegrainError(f"{path} has no wavenumbers. {SAVE_AGAIN}")
    pixel = _DETECTOR_PIXEL.search(stream)
    aggregation = _AGGREGATION.search(stream)
    return ScanSettings(
        bands,
        signal=signal_named(_unit_name(stream)),
        detector_pixel_um=struct.unpack("<d", pixel[1])[0] if pixel else None,
        aggregation=int(aggregation[1]) if aggregation and aggregation[1] else None,
    )


def _unit_name(stream: bytes) -> str:
    length_field = _UNIT.search(stream)
    if length_field is None:
        return ""
    start = length_field.end()
    length = min(int.from_bytes(length_field[1], "little"), _LONGEST_UNIT_NAME)
    return stream[start : start + length].decode("latin-1")


def _spectrum_stream(path: Path) -> bytes:
    """Return the stream of settings, out of the file's OLE container.

    Searching the file's own bytes would miss any field that falls across two of its sectors.
    """
    import olefile

    check_count(path, path.stat().st_size, MAX_TEXT_BYTES, "bytes of settings")
    with path.open("rb") as file:
        header = file.read(76).ljust(76, b"\0")
        # olefile allocates whatever sector sizes and counts the header states.
        shift, small_shift, fat_sectors, small_fat_sectors = struct.unpack_from("<HH10xI16xI", header, 30)
        if not header.startswith(olefile.MAGIC) or shift not in (9, 12) or small_shift != 6:
            raise FinegrainError(f"{path} is not an Agilent settings file. {SAVE_AGAIN}")
        check_holds(path, (fat_sectors + small_fat_sectors) << shift)
        container = olefile.OleFileIO(file, raise_defects=olefile.DEFECT_INCORRECT)
        names = [name for name in container.listdir() if name[0] == "Spectra" and name[-1] != "IndexTable"]
        if not names:
            raise FinegrainError(f"{path} holds no spectrum. {SAVE_AGAIN}")
        return bytes(container.openstream(names[0]).read())


def _mosaic_info(path: Path) -> dict[str, float]:
    """Return the numbers in IrMosaicInfo.cfg.

    That file has the same name for every mosaic, so it is ignored in a folder that holds several.
    """
    info = find_beside(path, "IrMosaicInfo.cfg")
    if info is None or sum(file.suffix.lower() == ".dmt" for file in visible_files(path.parent)) > 1:
        return {}
    with reading(info):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(read_text(info))
        entries = [(key, text) for section in parser.values() for key, text in section.items()]
        # The instrument's computer may write decimal commas.
        return {key: float(text.replace(",", ".")) for key, text in entries if key.startswith("ircollect")}


def _origin(info: dict[str, float]) -> tuple[float, float] | None:
    y = info.get("ircollectstartstagecoordinatesabsy")
    x = info.get("ircollectstartstagecoordinatesabsx")
    return pair(y, x)
