"""Training tissue, cut into fields about the size of a core and kept on disk once memory fills."""

from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array, scratch

_IN_MEMORY_BYTES = 2**30
_CHUNK_BYTES = 2**29


class Shelf:
    """Holds many arrays, in a few scratch files rather than one each."""

    def __init__(self, in_memory_bytes: int = _IN_MEMORY_BYTES) -> None:
        self._memory_left = in_memory_bytes
        self._free: Array = np.zeros(0, np.uint8)

    def keep(self, array: Array) -> Array:
        self._memory_left -= array.nbytes
        if self._memory_left >= 0:
            return np.ascontiguousarray(array)
        size = -(-array.nbytes // 64) * 64
        if size > len(self._free):
            self._free = scratch((max(size, _CHUNK_BYTES),), np.uint8, on_disk=True)
        kept = self._free[: array.nbytes].view(array.dtype).reshape(array.shape)
        self._free = self._free[size:]
        kept[...] = array
        return kept


@dataclass(eq=False)
class Field:
    core: int
    patient: str
    slide: str
    li: Array  # raw (band, row, col)
    hi: Array
    labels: Array  # HI grid: 1 for the first class, and so on; 0 for unlabelled
    tissue: Array  # LI grid
    is_correction: bool = False
    scans: dict[int, Array] = field(default_factory=dict)  # real scans of middle modes
    stand_ins: Array | None = None  # `labels`, with the HI network's confident answers where they were 0

    @property
    def targets(self) -> Array:
        return self.labels if self.stand_ins is None else self.stand_ins
