"""NumPy's .npy and .npz. Arrays of objects are pickles, and are never loaded."""

import math
import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from ...core.arrays import Array
from ...core.errors import FinegrainError
from ...scan.stack import Stack
from ..limits import SAVE_AGAIN, check_loadable
from .choice import Hints
from .raw import RawCube
from .variables import Variable, assemble, three_axes

# A smaller array in an archive is loaded whole, which also tests its checksum.
LAZY_ABOVE_BYTES = 16 * 2**20


def read(path: Path, hints: Hints) -> Stack:
    with path.open("rb") as file:
        if path.suffix.lower() == ".npy":
            variable = _variable(path, file, path.stat().st_size, offset=0)
            if variable is None:
                raise FinegrainError(f"{path} holds pickled objects, which are unsafe. Save a plain array.")
            return assemble(path, {"array": variable}, hints)
        archive = zipfile.ZipFile(file)
        variables = {}
        for member in archive.infolist():
            lazy = member.compress_type == zipfile.ZIP_STORED and member.file_size > LAZY_ABOVE_BYTES
            offset = _member_offset(file, member) if lazy else None
            if variable := _variable(path, archive.open(member), member.file_size, offset):
                variables[member.filename.removesuffix(".npy")] = variable
        if archive.infolist() and not variables:
            raise FinegrainError(f"{path} holds pickled objects, which are unsafe. Save plain arrays.")
        return assemble(path, variables, hints)


def _variable(path: Path, file: IO[bytes], size: int, offset: int | None) -> Variable | None:
    """Return the array in a .npy stream, or None if it holds pickled objects.

    `offset` is where `file` starts in the file at `path`, if it can be read there in place.
    """
    if np.lib.format.read_magic(file) == (1, 0):
        shape, column_major, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, column_major, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        return None
    start = file.tell()
    if start + math.prod(shape) * dtype.itemsize != size:
        raise FinegrainError(f"{path} does not hold the {shape} values that it claims. {SAVE_AGAIN}")

    def load() -> Array:
        check_loadable(path, shape, dtype.itemsize)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)

    def cube(position: int, axes: str) -> RawCube:
        step = -1 if column_major else 1
        return RawCube(path, position, dtype, *three_axes(shape[::step], axes[::step]))

    cube_in_place = None if offset is None else partial(cube, offset + start)
    return Variable(shape, dtype.kind in "biuf", load, cube_in_place)


def _member_offset(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    """Return where a member's bytes start: after its 30-byte header, its name and its extra field."""
    file.seek(member.header_offset)
    name_length, extra_length = struct.unpack("<26xHH", file.read(30))
    return int(member.header_offset + 30 + name_length + extra_length)
