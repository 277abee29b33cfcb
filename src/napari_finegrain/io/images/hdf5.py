"""HDF5 files, and the datasets inside the formats that are built on HDF5."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..limits import SAVE_AGAIN, check_loadable
from .choice import Hints
from .lazy import LazyCube
from .raw import RawCube
from .variables import Variable, assemble, cube_shape, three_axes, upright

HEAP_SIGNATURE = b"GCOL\x01\x00\x00\x00"


def read(path: Path, hints: Hints) -> Stack:
    with opened(path) as file:
        variables = {}
        for name, node in [("", file), *nodes(file)]:
            if isinstance(node, h5py.Dataset):
                variables[name] = dataset_variable(path, node)
            for key in node.attrs:
                shape = node.attrs.get_id(key).shape
                if shape is not None:
                    attribute_name = f"{name}/{key}".lstrip("/")
                    variables[attribute_name] = Variable(shape, False, partial(node.attrs.get, key))
        return assemble(path, variables, hints)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    with _HeapCheckingFile(path) as source, h5py.File(source, "r") as file:
        yield file


class _HeapCheckingFile(io.FileIO):
    """This file refuses a heap of strings in which an entry has no length, where libhdf5 loops for ever."""

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        start = bytes(memoryview(buffer)[:16])
        if count >= 16 and start.startswith(HEAP_SIGNATURE):
            resume = self.tell()
            heap_start = resume - count
            position = heap_start + 16
            end = heap_start + int.from_bytes(start[8:], "little")
            while position + 16 <= end:
                self.seek(position)
                number, size = struct.unpack("<H6xQ", self.read(16))
                # Entry 0 is the free space. Any other has a header, and is padded to 8 bytes.
                length = size if number == 0 else 16 + 8 * math.ceil(size / 8)
                if not 0 < length <= end - position:
                    raise ValueError("its heap of strings is broken")
                position += length
            self.seek(resume)
        return count


def nodes(file: Any) -> list[tuple[str, Any]]:
    """Return every group, and every dataset whose values lie in this file, with their names."""
    visited: list[tuple[str, Any]] = []
    file.visititems(lambda name, node: visited.append((name, node)))
    return [(name, node) for name, node in visited if isinstance(node, h5py.Group) or _is_stored_here(node)]


def _is_stored_here(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and not (node.shape is None or node.external or node.is_virtual)


def dataset_variable(path: Path, dataset: Any, *, reverse: bool = False) -> Variable:
    step = -1 if reverse else 1
    return Variable(
        dataset.shape[::step],
        dataset.dtype.kind in "biuf",
        partial(loaded, path, dataset),
        lambda axes: dataset_cube(path, dataset, axes[::step]),
    )


def loaded(path: Path, dataset: Any) -> Array:
    check_loadable(path, dataset.shape, dataset.dtype.itemsize)
    _load_filters(_filters_of(dataset))
    return np.asarray(dataset[()])


def _filters_of(dataset: Any) -> list[int]:
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(index)[0] for index in range(properties.get_nfilters())]


def _load_filters(codes: list[int]) -> None:
    if not all(map(h5py.h5z.filter_avail, codes)):
        # This adds Zstandard, Blosc, LZ4 and others, and is slow to import.
        import_module("hdf5plugin")


def dataset_cube(path: Path, dataset: Any, axes: str) -> LazyCube:
    """Return the dataset as a lazy cube.

    `axes` has one of "b", "y", "x" for each stored axis, or "-" for one of length 1.
    """
    cube = _ChunkedCube(path, dataset, axes)
    if not dataset.id.get_storage_size():
        raise FinegrainError(f"{path} claims an image of {dataset.shape}, and holds none of it. {SAVE_AGAIN}")
    # Only a dataset that is in one piece, and in NumPy's own number format, can be read in place.
    offset = dataset.id.get_offset()
    if offset is not None and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype):
        return RawCube(path, offset, dataset.dtype, *three_axes(dataset.shape, axes))
    return cube


class _ChunkedCube(LazyCube):
    def __init__(self, path: Path, dataset: Any, axes: str) -> None:
        super().__init__(path, cube_shape(dataset.shape, axes), dataset.dtype)
        check_loadable(path, dataset.chunks or (), self.dtype.itemsize)
        self._file = path.absolute()
        self._name = dataset.name
        self._axes = axes
        self._filters = _filters_of(dataset)

    def read_window(self, bands: list[int], rows: slice, cols: slice) -> Array:
        adjacent = bands[-1] - bands[0] + 1 == len(bands)
        band_key = slice(bands[0], bands[-1] + 1) if adjacent else bands
        keys = {"b": band_key, "y": rows, "x": cols, "-": slice(1)}
        stored_key = tuple(keys[axis] for axis in self._axes)
        _load_filters(self._filters)
        # As a Python file it takes no lock, which fails on many network shares and if it is open elsewhere.
        with self._file.open("rb") as source, h5py.File(source, "r") as file:
            return upright(file[self._name][stored_key], self._axes)
