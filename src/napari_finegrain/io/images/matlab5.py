"""The arrays of a MATLAB file of version 5 to 7.

Not scipy.io.loadmat: that loads every band, and a damaged file can crash the interpreter inside it.
"""

import math
import mmap
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ..limits import MAX_BANDS, MAX_LOADED_BYTES, check_count
from .raw import RawCube
from .variables import Variable, three_axes

HEADER_BYTES = 128

_MATRIX = 14
_COMPRESSED = 15
_UTF8 = 16
_STORED_AS = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_STORED_AS |= {_UTF8: "u1", 17: "u2", 18: "u4"}
_CELL = 1
_STRUCT = 2
_CHAR = 4
_NUMERIC = range(6, 16)
_COMPLEX = 0x800


@dataclass(frozen=True)
class _Element:
    """An element is a tagged run of bytes."""

    kind: int
    content: memoryview
    offset: int | None  # in the file, unless it was compressed
    byte_order: str

    def children(self) -> Iterator[_Element]:
        position = 0
        while position < len(self.content):
            kind, size = struct.unpack_from(f"{self.byte_order}II", self.content, position)
            start = position + 8
            if kind >> 16:
                # Up to four bytes are packed into the second half of the tag, and their size into the first.
                size = kind >> 16
                kind &= 0xFFFF
                start = position + 4
                position += 8
            elif kind == _COMPRESSED:
                position = start + size
            else:
                position = start + 8 * math.ceil(size / 8)
            if not kind or start + size > len(self.content):
                raise EOFError("a variable is cut short")
            offset = None if self.offset is None else self.offset + start
            yield _Element(kind, self.content[start : start + size], offset, self.byte_order)

    def numbers(self) -> Array:
        if self.kind not in _STORED_AS:
            raise ValueError(f"{self.kind} is no type of number")
        return np.frombuffer(self.content, self.byte_order + _STORED_AS[self.kind])


def variables(path: Path, byte_order: str) -> dict[str, Variable]:
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    by_name: dict[str, Variable] = {}
    inflated_bytes = 0
    for element in _Element(0, content[HEADER_BYTES:], HEADER_BYTES, byte_order).children():
        if element.kind == _COMPRESSED:
            tag = zlib.decompressobj().decompress(element.content[:1024], 8)
            _, content_size = struct.unpack(f"{byte_order}II", tag)
            size = 8 + content_size
            inflated_bytes += size
            check_count(path, inflated_bytes, MAX_LOADED_BYTES, "bytes to be loaded at once")
            inflater = zlib.decompressobj()
            inflated = memoryview(inflater.decompress(element.content, size + 8))
            if not inflater.eof:
                raise EOFError("a variable is cut short")
            element = next(_Element(0, inflated, None, byte_order).children())
        by_name.update(_named(path, element, None))
    return by_name


def as_texts(codes: Array) -> Array:
    """Return the text in each row of a matrix of character codes."""
    return np.array(["".join(map(chr, row)).strip() for row in np.atleast_2d(codes).tolist()])


def _named(path: Path, matrix: _Element, name: str | None) -> Iterator[tuple[str, Variable]]:
    """Yield numbers, text and lists of text with their names, from the fields of a structure too."""
    if matrix.kind != _MATRIX:
        raise ValueError("it has something other than a variable")
    if not matrix.content:
        return
    parts = matrix.children()
    flags = int(next(parts).numbers()[0])
    kind = flags & 0xFF
    if flags & _COMPLEX or kind not in (_CELL, _STRUCT, _CHAR, *_NUMERIC):
        return
    shape = tuple(next(parts).numbers().tolist())
    stored_name = bytes(next(parts).content).decode()
    name = name or stored_name
    if not name or not math.prod(shape):
        return
    if kind in _NUMERIC:
        yield name, _numeric(path, next(parts), shape)
    elif kind == _CHAR and len(shape) == 2:
        text = next(parts)
        codes = list(map(ord, bytes(text.content).decode())) if text.kind == _UTF8 else text.numbers()
        yield name, Variable(shape[:1], False, lambda: as_texts(np.reshape(codes, shape, order="F")))
    elif kind == _STRUCT and math.prod(shape) == 1:
        width = int(next(parts).numbers()[0])
        names = bytes(next(parts).content)
        for start, field in zip(range(0, len(names), width), parts, strict=True):
            field_name = names[start : start + width].partition(b"\0")[0].decode()
            yield from _named(path, field, f"{name}/{field_name}")
    elif kind == _CELL and math.prod(shape) <= MAX_BANDS:
        cells = [variable for cell in parts for _, variable in _named(path, cell, name)]
        if all(math.prod(cell.shape) == 1 for cell in cells):
            texts = Variable((len(cells),), False, lambda: np.array([cell.load().item() for cell in cells]))
            yield name, texts


def _numeric(path: Path, element: _Element, shape: tuple[int, ...]) -> Variable:
    values = element.numbers().reshape(shape, order="F")
    offset = element.offset
    if offset is None:
        return Variable(shape, True, lambda: values)
    dtype = values.dtype

    def cube(axes: str) -> RawCube:
        # MATLAB stores the first axis fastest.
        return RawCube(path, offset, dtype, *three_axes(shape[::-1], axes[::-1]))

    return Variable(shape, True, values.copy, cube)
