"""Telling quickly whether a scan has changed, however large it is."""

import math
from pathlib import Path

import numpy as np

from ..core.digests import digest_of
from .stack import Stack

_MOST_VALUES = 2**25  # A larger scan is known by its file's time, and by a few of its rows.
_SAMPLED_ROWS = 4


def stamp_of(stack: Stack) -> str:
    bands = range(stack.shape[0])
    geometry = stack.shape, stack.bands, stack.pixel_size_um, stack.origin_um, stack.origin_pixel
    if math.prod(stack.shape) <= _MOST_VALUES:
        return digest_of(geometry, stack.read(bands))
    rows = np.linspace(0, stack.shape[1] - 1, _SAMPLED_ROWS + 2).astype(int)[1:-1]
    sampled = [stack.read(bands[-1:], slice(row, row + 1)) for row in rows.tolist()]
    return digest_of(geometry, file_stamp(stack.path), *sampled)


def file_stamp(path: Path | None) -> tuple[str, int, int] | None:
    if path is None or not path.exists():
        return None
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns
