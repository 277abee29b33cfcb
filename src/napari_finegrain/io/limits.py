"""The largest input that is accepted. Readers check a header's claims here before they allocate."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..core.errors import FinegrainError

MAX_PIXELS = 20_000_000_000  # in one band; a 25 × 75 mm slide at 1.1 µm has 1.5 billion
MAX_SIDE = 1_000_000
MAX_BANDS = 20_000
MAX_CLASSES = 1_000
MAX_CLASS_VALUE = 65_535
MAX_VERTICES = 20_000_000  # in one annotation file
MAX_OUTLINE_PIXELS = 200_000_000  # the total height of the sides of its polygons
MAX_LOADED_BYTES = 8 * 2**30  # of anything that can only be decoded whole
MAX_DRAWING_BYTES = 2**30
MAX_TEXT_BYTES = 64 * 2**20  # tables and headers
MAX_INFLATION = 2_000  # deflate, the compression of PNG, MATLAB and NumPy files, stops near 1,032 to 1

SAVE_AGAIN = "The file is damaged or incomplete: copy or export it again."


def check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FinegrainError(
            f"{path} claims {count:,} {what}, and the limit is {limit:,}. "
            "If the file is not damaged, split it into smaller ones."
        )


def check_shape(path: Path, bands: int, rows: int, cols: int) -> None:
    if min(bands, rows, cols) < 1:
        raise FinegrainError(f"{path} claims {bands} bands of {rows} × {cols} pixels. {SAVE_AGAIN}")
    check_count(path, bands, MAX_BANDS, "bands")
    check_count(path, max(rows, cols), MAX_SIDE, "pixels on a side")
    check_count(path, rows * cols, MAX_PIXELS, "pixels")


def check_loadable(path: Path, shape: Sequence[int], itemsize: int) -> None:
    check_count(path, math.prod(map(int, shape)) * itemsize, MAX_LOADED_BYTES, "bytes to be loaded at once")


def check_holds(path: Path, needed_bytes: int) -> None:
    size = path.stat().st_size
    if needed_bytes > size:
        raise FinegrainError(
            f"{path} is too short: its header needs {needed_bytes:,} bytes and it has {size:,}. {SAVE_AGAIN}"
        )
