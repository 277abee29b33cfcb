"""Windows of a TIFF, read straight from its tiles or strips.

Not tifffile's zarr store, which is several times slower on overlapping windows (benchmarks/libraries.py).
"""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ..limits import SAVE_AGAIN, check_holds, check_loadable
from .lazy import JoinedBands, LazyCube, overlaps
from .raw import RawCube
from .segment_cache import SEGMENTS

# Zstandard shrinks a constant image about 30,000 times.
MAX_COMPRESSION_RATIO = 100_000


class TiffPageCube(LazyCube):
    """This cube is one page of a TIFF. Its samples are the bands."""

    def __init__(self, path: Path, page: Any) -> None:
        layout = page.keyframe
        planes, depth, rows, cols, samples = layout.shaped
        super().__init__(path, (planes * samples, rows, cols), layout.dtype)
        self._file = path.absolute()
        self._samples = samples
        # A segment is a tile or a strip.
        self._segment_rows = layout.tilelength if layout.is_tiled else layout.rowsperstrip
        self._segment_cols = layout.tilewidth if layout.is_tiled else cols
        self._segment_shape = (self._segment_rows, self._segment_cols, samples)
        self._segments_down = math.ceil(rows / self._segment_rows)
        self._segments_across = math.ceil(cols / self._segment_cols)
        self._offsets = page.dataoffsets
        self._counts = page.databytecounts
        self._decode = partial(layout.decode, jpegtables=page.jpegtables, jpegheader=layout.jpegheader)
        self._blank = layout.nodata
        check_loadable(path, self._segment_shape, self.dtype.itemsize)
        segment_count = planes * self._segments_down * self._segments_across
        if depth != 1 or not len(self._offsets) == len(self._counts) == segment_count:
            raise FinegrainError(f"{path} does not hold the tiles or strips that it claims. {SAVE_AGAIN}")
        ends = map(sum, zip(self._offsets, self._counts, strict=True))
        check_holds(path, max(ends))
        if not layout.is_tiled:
            ratio = 1 if layout.compression == 1 else MAX_COMPRESSION_RATIO
            check_holds(path, self.size * int(np.min(layout.bitspersample)) // 8 // ratio)

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        window = self.empty_window(bands, rows, cols)
        # Interleaved samples share a segment; separate ones have a plane of segments each.
        planes: list[tuple[int, Any, Any]] = [(band, position, 0) for position, band in enumerate(bands)]
        if self._samples > 1:
            planes = [(0, slice(None), bands)]
        _, height, width = self.shape
        # Narrower windows overlap, so their segments will be wanted again.
        is_full_width = cols.stop - cols.start == width
        with self._file.open("rb", buffering=0) as file:
            for plane, target, samples in planes:
                for down, rows_in, rows_out, all_rows in overlaps(rows, self._segment_rows, height):
                    for across, cols_in, cols_out, _ in overlaps(cols, self._segment_cols, width):
                        index = (plane * self._segments_down + down) * self._segments_across + across
                        used_up = all_rows and is_full_width and len(bands) >= self._samples
                        decode = partial(self._read_segment, file, index)
                        segment = SEGMENTS.get((self.token, index), decode, keep=not used_up)
                        by_sample = segment[rows_in, cols_in].transpose(2, 0, 1)
                        window[target, rows_out, cols_out] = by_sample[samples]
        return window

    def _read_segment(self, file: Any, index: int) -> Array:
        if not self._counts[index]:
            # A sparse TIFF leaves blank tiles out.
            return np.full(self._segment_shape, self._blank, self.dtype)
        file.seek(self._offsets[index])
        encoded = file.read(self._counts[index])
        if len(encoded) < self._counts[index]:
            raise EOFError("it ends in the middle of its pixels")
        segment: Array = self._decode(encoded, index)[0][0]
        return segment


def pages_cube(path: Path, pages: Sequence[Any]) -> LazyCube:
    parts = [_page_cube(path, page) for page in pages]
    if len({part.shape for part in parts}) > 1:
        raise FinegrainError(f"{path} has bands of different sizes. Export them on one grid.")
    return parts[0] if len(parts) == 1 else JoinedBands(path, parts)


def _page_cube(path: Path, page: Any) -> LazyCube:
    # The planes of an OME-TIFF may lie in other files.
    source = path.with_name(page.parent.filehandle.name) if page.parent.is_ome else path
    source = source if source.exists() else path
    layout = page.keyframe
    planes, depth, rows, cols, samples = layout.shaped
    offsets = page.dataoffsets
    counts = page.databytecounts
    # Pixels that need no decoding and have no gaps between them can be read in place.
    if layout.is_final and offsets[-1] + counts[-1] - offsets[0] == sum(counts) == layout.nbytes:
        dtype = layout.dtype.newbyteorder(page.parent.byteorder)
        if samples > 1:
            return RawCube(source, offsets[0], dtype, (rows, cols, samples), "yxb")
        return RawCube(source, offsets[0], dtype, (planes * depth, rows, cols), "byx")
    return TiffPageCube(source, page)
