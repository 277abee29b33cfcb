"""A plan as rectangles, none overlapping within a round, and back as pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array

_PIXELS_AS_SLOW_AS_A_BOX = 500


@dataclass(frozen=True, eq=False)
class Regions:
    """One entry a rectangle, grouped by round and mode, and in scan order."""

    boxes: Array  # (region, 4): top, left, bottom and right, in LI pixels; frames need not be whole pixels
    modes: Array
    costs: Array  # in LI scans
    minutes: Array  # zero without an instrument; a mode's set-up is counted with its first region
    rounds: Array  # 0, and more for the later rounds of a simulation

    def __len__(self) -> int:
        return len(self.modes)

    @classmethod
    def none(cls) -> Regions:
        return cls(np.zeros((0, 4)), np.zeros(0, np.uint8), np.zeros(0), np.zeros(0), np.zeros(0, np.uint8))

    def is_same_as(self, other: Regions) -> bool:
        return np.array_equal(self.boxes, other.boxes) and np.array_equal(self.modes, other.modes)

    def by_round(self) -> list[Regions]:
        last_round = int(self.rounds.max(initial=0))
        return [self._where(self.rounds == number) for number in range(last_round + 1)]

    def _where(self, chosen: Array) -> Regions:
        return Regions(
            self.boxes[chosen],
            self.modes[chosen],
            self.costs[chosen],
            self.minutes[chosen],
            self.rounds[chosen],
        )

    def followed_by(self, later: Regions) -> Regions:
        """Return these regions and the later ones, whose rounds are numbered on from these."""
        rounds_before = np.uint8(len(self.by_round()))
        return concatenated([self, replace(later, rounds=later.rounds + rounds_before)])

    def raster(self, shape: tuple[int, int]) -> Array:
        """Return the mode of the last region that holds each pixel's centre, or 0 where none does."""
        return self.at(np.arange(shape[0]), np.arange(shape[1]))

    def at(self, rows: Array, cols: Array) -> Array:
        """Return the `raster` at these rising rows and columns only."""
        first_round, *later_rounds = self.by_round()
        modes = _raster(first_round.boxes, first_round.modes, rows, cols)
        for regions in later_rounds:
            later_modes = _raster(regions.boxes, regions.modes, rows, cols)
            np.copyto(modes, later_modes, where=later_modes > 0)
        return modes


def concatenated(parts: Sequence[Regions]) -> Regions:
    return Regions(
        np.concatenate([part.boxes for part in parts]),
        np.concatenate([part.modes for part in parts]),
        np.concatenate([part.costs for part in parts]),
        np.concatenate([part.minutes for part in parts]),
        np.concatenate([part.rounds for part in parts]),
    )


def _raster(boxes: Array, values: Array, rows: Array, cols: Array) -> Array:
    """Return the value of the box that holds each pixel's centre. The boxes must not overlap."""
    tops, bottoms = np.searchsorted(rows + 0.5, boxes[:, [0, 2]].T)
    lefts, rights = np.searchsorted(cols + 0.5, boxes[:, [1, 3]].T)
    if len(boxes) * _PIXELS_AS_SLOW_AS_A_BOX < len(rows) * len(cols):
        painted = np.zeros((len(rows), len(cols)), np.uint8)
        for top, left, bottom, right, value in zip(
            tops, lefts, bottoms, rights, values.tolist(), strict=True
        ):
            painted[top:bottom, left:right] += np.uint8(value)
        return painted
    # With many boxes it is quicker to mark only their corners, and fill them in by running sums.
    signed = values.astype(np.int16)
    corners = np.zeros((len(rows) + 1, len(cols) + 1), np.int16)
    np.add.at(corners, (tops, lefts), signed)
    np.add.at(corners, (tops, rights), -signed)
    np.add.at(corners, (bottoms, lefts), -signed)
    np.add.at(corners, (bottoms, rights), signed)
    filled = corners.cumsum(axis=0, dtype=np.int16).cumsum(axis=1, dtype=np.int16)
    return filled[:-1, :-1].astype(np.uint8)


def areas(boxes: Array) -> Array:
    heights = boxes[..., 2] - boxes[..., 0]
    widths = boxes[..., 3] - boxes[..., 1]
    return np.asarray(heights * widths)


def rectangles(taken: Array) -> Array:
    """Return (rectangle, 4) boxes that cover the true cells.

    They are the runs along each row, joined where the next row repeats them.
    """
    rows, edges = np.nonzero(np.diff(taken, axis=1, prepend=False, append=False))
    rows = rows[::2]
    lefts = edges[::2]
    rights = edges[1::2]
    # Runs with the same ends are brought together, from the top down.
    order = np.argsort(lefts * (taken.shape[1] + 1) + rights, kind="stable")
    rows = rows[order]
    lefts = lefts[order]
    rights = rights[order]
    is_next_row = np.diff(rows, prepend=-2) == 1
    has_same_ends = (np.diff(lefts, prepend=-1) == 0) & (np.diff(rights, prepend=-1) == 0)
    first_runs = np.flatnonzero(~(is_next_row & has_same_ends))
    heights = np.diff(first_runs, append=len(rows))
    tops = rows[first_runs]
    return np.stack([tops, lefts[first_runs], tops + heights, rights[first_runs]], axis=1)


def in_scan_order(boxes: Array) -> Array:
    """Return the boxes row by row, there and back, so that the stage never returns empty."""
    tops = boxes[:, 0]
    lefts = boxes[:, 1]
    _, row_numbers = np.unique(tops, return_inverse=True)
    along_row = np.where(row_numbers % 2 == 1, -lefts, lefts)
    return np.asarray(boxes[np.lexsort((along_row, tops))])
