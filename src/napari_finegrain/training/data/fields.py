"""Training tissue, cut into fields about the size of a core. Fine scans are read when needed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import Array
from ...core.windows import Window

ReadScan = Callable[[], Array]
HELD_BYTES = 640 * 2**20  # of raw scans, and as much again of one network's prepared input


class ScanCache:
    """The first scans are held in memory, while there is room. The rest stay in their files."""

    def __init__(self) -> None:
        self._room = HELD_BYTES

    def offer(self, scan: Array, read_again: ReadScan) -> ReadScan:
        """Return a function that gives the scan: from memory if there is room, and else `read_again`."""
        self._room -= scan.nbytes
        if self._room < 0:
            return read_again
        return np.ascontiguousarray(scan).view


@dataclass(eq=False)
class Field:
    core: int
    patient: str
    slide: str
    window: Window  # its place in its core
    li: Array  # (band, row, col), before the preprocessing
    read_hi: ReadScan
    labels: Array  # HI grid: 1 for the first class, and so on; 0 for unlabelled
    tissue: Array  # LI grid
    is_correction: bool = False
    scans: dict[int, ReadScan] = field(default_factory=dict)  # real scans of middle modes
    stand_ins: Array | None = None  # `labels`, with the HI network's confident answers where they were 0

    @property
    def targets(self) -> Array:
        return self.labels if self.stand_ins is None else self.stand_ins


def class_counts(labels: Array, classes: int) -> Array:
    """Return how many pixels each class has. Unlabelled pixels are not counted."""
    return np.bincount(labels.ravel(), minlength=classes + 1)[1:]
