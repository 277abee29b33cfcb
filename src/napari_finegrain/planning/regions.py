"""A plan as rectangles, none overlapping within a round, and back as pixels."""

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
        chosen = (self.rounds == k for k in range(int(self.rounds.max(initial=0)) + 1))
        return [Regions(*(column[own] for column in vars(self).values())) for own in chosen]

    def followed_by(self, later: Regions) -> Regions:
        later = replace(later, rounds=later.rounds + np.uint8(len(self.by_round())))
        return Regions(*map(np.concatenate, zip(vars(self).values(), vars(later).values(), strict=True)))

    def raster(self, shape: tuple[int, int]) -> Array:
        """The mode of the last region that holds each pixel's centre; else 0."""
        return self.at(np.arange(shape[0]), np.arange(shape[1]))

    def at(self, rows: Array, cols: Array) -> Array:
        """The same, for these rising rows and columns only."""
        first, *later = (_raster(own.boxes, own.modes, rows, cols) for own in self.by_round())
        for own in later:
            np.copyto(first, own, where=own > 0)
        return first


def _raster(boxes: Array, values: Array, rows: Array, cols: Array) -> Array:
    top, bottom = np.searchsorted(rows + 0.5, boxes[:, ::2].T)
    left, right = np.searchsorted(cols + 0.5, boxes[:, 1::2].T)
    if len(boxes) * _PIXELS_AS_SLOW_AS_A_BOX < len(rows) * len(cols):
        painted = np.zeros((len(rows), len(cols)), np.uint8)
        for k, value in enumerate(values.tolist()):
            painted[top[k] : bottom[k], left[k] : right[k]] += np.uint8(value)
        return painted
    steps = np.zeros((len(rows) + 1, len(cols) + 1), np.int16)
    for row, col, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        np.add.at(steps, (row, col), sign * values.astype(np.int16))
    return steps.cumsum(axis=0, dtype=np.int16).cumsum(axis=1, dtype=np.int16)[:-1, :-1].astype(np.uint8)


def areas(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def rectangles(taken: Array) -> Array:
    """(rectangle, 4) covering the true cells: runs along rows, joined where the next row repeats them."""
    rows, edges = np.nonzero(np.diff(taken, axis=1, prepend=False, append=False))
    rows = rows[::2]
    lefts = edges[::2]
    rights = edges[1::2]
    order = np.argsort((lefts * (taken.shape[1] + 1) + rights), kind="stable")
    rows = rows[order]
    lefts = lefts[order]
    rights = rights[order]
    repeats = (np.diff(rows, prepend=-2) == 1) & (np.diff(lefts, prepend=-1) == 0)
    first = np.flatnonzero(~(repeats & (np.diff(rights, prepend=-1) == 0)))
    heights = np.diff(first, append=len(rows))
    return np.stack([rows[first], lefts[first], rows[first] + heights, rights[first]], axis=1)


def in_scan_order(boxes: Array) -> Array:
    """Row by row, there and back, so that the stage never returns empty."""
    backwards = np.unique(boxes[:, 0], return_inverse=True)[1] % 2 == 1
    return np.asarray(boxes[np.lexsort((np.where(backwards, -boxes[:, 1], boxes[:, 1]), boxes[:, 0]))])
