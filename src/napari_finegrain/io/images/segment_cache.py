"""Decoded tiles and strips, shared by all stacks, so that neighbouring windows decode each one once."""

import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable

import numpy as np

from ...core.arrays import Array

MEMORY_BYTES = 256 * 2**20
SPILL_ABOVE_BYTES = 8 * 2**20
MAX_SPILLED = 64


class _Spilled:
    """This keeps a large segment in a nameless temporary file.

    Ten single-strip bands would not fit in the cache's memory.
    """

    def __init__(self, values: Array) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._file.write(np.ascontiguousarray(values).data)
        self._file.flush()
        self._shape = values.shape
        self._dtype = values.dtype

    def mapped(self) -> Array:
        return np.memmap(self._file, self._dtype, "r", shape=self._shape)


class SegmentCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._small: OrderedDict[Hashable, Array] = OrderedDict()
        self._spilled: OrderedDict[Hashable, _Spilled] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable, decode: Callable[[], Array], *, keep: bool) -> Array:
        with self._lock:
            if key in self._small:
                self._small.move_to_end(key)
                return self._small[key]
            if key in self._spilled:
                self._spilled.move_to_end(key)
                return self._spilled[key].mapped()
        values = decode()
        if keep:
            self._keep(key, values)
        return values

    def _keep(self, key: Hashable, values: Array) -> None:
        spilled = _Spilled(values) if values.nbytes > SPILL_ABOVE_BYTES else None
        with self._lock:
            if spilled:
                self._spilled[key] = spilled
            elif key not in self._small:
                self._small[key] = values
                self._bytes += values.nbytes
            while self._bytes > MEMORY_BYTES:
                _, oldest = self._small.popitem(last=False)
                self._bytes -= oldest.nbytes
            while len(self._spilled) > MAX_SPILLED:
                self._spilled.popitem(last=False)


SEGMENTS = SegmentCache()
