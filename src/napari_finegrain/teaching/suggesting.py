"""Where the next stroke would teach the most."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..core.arrays import Array

STROKE_SIDE = 25  # pixels of the scan
_RARITY = 0.75  # classes are weighted by their share of the strokes to the minus this


class Suggestion(NamedTuple):
    worth: float
    row: int
    col: int


def best_place(
    classes: Array, doubt: Array, painted: Array, counts: dict[int, int], step: int = 1
) -> Suggestion:
    """Return the square with the most doubt, counting classes more the less of them has been painted.

    The maps' pixel is `step` of the scan's, and `counts` is of the painted pixels of all cores.
    """
    side = max(3, STROKE_SIDE // step)
    total = sum(counts.values())
    rarity = np.zeros(max([int(classes.max()), *counts]) + 1, np.float32)
    for value, count in counts.items():
        rarity[value] = (count / total + 0.01) ** -_RARITY
    is_new = ~ndimage.maximum_filter(painted, 2 * side)
    worth = ndimage.uniform_filter(np.nan_to_num(doubt) * rarity[classes] * is_new, side, mode="constant")
    row, col = np.unravel_index(worth.argmax(), worth.shape)
    return Suggestion(float(worth[row, col]), int(row), int(col))
