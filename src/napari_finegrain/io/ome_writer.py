"""Stacks and maps as OME-TIFF."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..core.arrays import Array, Sliceable
from ..core.errors import FinegrainError
from ..core.scratch import release, scratch
from ..scan.stack import Stack
from .images import ome_xml, read_stack
from .limits import check_loadable

TILE = 256
MAP_TILE = 512
PYRAMID_ABOVE = 4096  # pixels on the longer side
PYRAMID_STEP = 4
BIGTIFF_ABOVE_BYTES = 3 * 2**30
BATCH_BYTES = 32 * 2**20
_COARSEST_SIDE = 1024  # pixels; a pyramid ends with the first level that is no longer than this
_DENSE_SHARE = 0.75  # a map of scores with more than this share of finite values is not compressed
_COMPRESSOR_THREADS = 4


def write_stack(path: str | Path, stack: Stack) -> None:
    """Write a (band, row, col) stack as OME-TIFF, with its bands, signal, pixel size and place on the stage.

    Examples
    --------
    >>> import napari_finegrain as fg
    >>> fg.write_stack("core.ome.tif", fg.simulate_core(0, side=16).li)
    >>> fg.read_stack("core.ome.tif").pixel_size_um
    (11.0, 11.0)
    """
    _write(Path(path), stack, "stack", TILE, [])


def write_map(path: str | Path, array: Sliceable, pixel_um: tuple[float, float], *, name: str) -> None:
    """Write a 2-D map a row of tiles at a time, with a pyramid if it is large."""
    longer_side = max(array.shape)
    pyramid_steps = []
    if longer_side > PYRAMID_ABOVE:
        step = 1
        while longer_side / step > _COARSEST_SIDE:
            step *= PYRAMID_STEP
            pyramid_steps.append(step)
    # Compression shrinks scores by a sixth, and takes a third of an analysis's time.
    # It is worth that only where much of the map is bare slide.
    is_dense = array.dtype.kind == "f" and np.isfinite(array[::16, ::16]).mean() > _DENSE_SHARE
    stack = Stack(_OneBand(array), (name,), pixel_um)
    _write(Path(path), stack, name, MAP_TILE, pyramid_steps, compress=not is_dense)


def read_map(path: str | Path) -> Array:
    """Read a 2-D map. A large one comes back on disk, as a memory map."""
    stack = read_stack(path)
    if stack.shape[0] != 1:
        raise FinegrainError(f"{path} has {stack.shape[0]} bands, and a map has one. Restore the original.")
    check_loadable(Path(path), stack.shape, stack.data.dtype.itemsize)
    values = scratch(stack.shape[1:], stack.data.dtype)
    for top in range(0, len(values), MAP_TILE):
        values[top : top + MAP_TILE] = stack.data[0, top : top + MAP_TILE]
        release(values)
    return values


class _OneBand:
    def __init__(self, plane: Sliceable) -> None:
        self._plane = plane
        self.shape = (1, *plane.shape)
        self.dtype = plane.dtype

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(self._plane, np.memmap):
            return self._plane[key[1:]]
        strip = np.array(self._plane[key[1:]])
        release(self._plane)
        return strip


def _write(
    path: Path, stack: Stack, name: str, tile: int, pyramid_steps: list[int], compress: bool = True
) -> None:
    bands, rows, cols = stack.shape
    dtype = np.dtype("float32") if stack.calibration else _storable_dtype(stack.data)
    is_big = math.prod(stack.shape) * dtype.itemsize > BIGTIFF_ABOVE_BYTES
    # Tiles are multiples of 16 pixels. A small image gets a small one, not padding.
    height = min(tile, 16 * math.ceil(rows / 16))
    width = min(tile, 16 * math.ceil(cols / 16))
    with tifffile.TiffWriter(path, bigtiff=is_big, ome=True) as writer:
        for step in (1, *pyramid_steps):
            writer.write(
                _tiles(stack, dtype, height, width, step),
                shape=(bands, math.ceil(rows / step), math.ceil(cols / step)),
                dtype=dtype,
                tile=(height, width),
                photometric="minisblack",
                compression="zlib" if compress else None,
                compressionargs={"level": 1} if compress else None,
                subifds=len(pyramid_steps) if step == 1 else None,
                subfiletype=0 if step == 1 else 1,
                software="napari-finegrain",
                metadata=ome_xml.metadata(stack, name) if step == 1 else None,
                buffersize=BATCH_BYTES,
                maxworkers=_COMPRESSOR_THREADS if rows * cols > 4 * tile**2 else 1,
            )


def _tiles(stack: Stack, dtype: np.dtype[Any], height: int, width: int, step: int) -> Iterator[Array]:
    bands, rows, _ = stack.shape
    for band in range(bands):
        for top in range(0, rows, height * step):
            strip_rows = slice(top, top + height * step, step)
            strip_cols = slice(None, None, step)
            if stack.calibration:
                strip = stack.calibrated([band], strip_rows, strip_cols)[0]
            else:
                strip = np.asarray(stack.data[band, strip_rows, strip_cols], dtype)
            for left in range(0, strip.shape[1], width):
                yield strip[:, left : left + width]


def _storable_dtype(data: Sliceable) -> np.dtype[Any]:
    """Return the type in which to store the values.

    OME has no half floats and no 64-bit integers, and viewers have no booleans.
    """
    if data.dtype.kind in "iu" and data.dtype.itemsize == 8:
        planes = (np.asarray(data[band, :, :]) for band in range(data.shape[0]))
        fits = all(plane.min() >= -(2**31) and plane.max() < 2**31 for plane in planes)
        return np.dtype("int32" if fits else "float64")
    substitutes = {"bool": "uint8", "float16": "float32"}
    return np.dtype(substitutes.get(data.dtype.name, data.dtype.name))
