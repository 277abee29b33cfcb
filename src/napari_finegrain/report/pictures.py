"""Maps as small colour pictures."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from ..core.arrays import Array

_MOST_SIDE = 900  # pixels


def thinned(image: Array, most: int = _MOST_SIDE) -> Array:
    rows, cols = image.shape[-2:]
    step = math.ceil(max(rows, cols) / most)
    # The remainder keeps the first pixel inside an image that is narrower than half a step.
    top = step // 2 % rows
    left = step // 2 % cols
    return np.array(image[..., top::step, left::step])


def coloured(labels: Array, colours: Mapping[int, str]) -> Array:
    table = np.full((max([0, *colours]) + 1, 3), 255, np.uint8)
    for value, colour in colours.items():
        table[value] = list(bytes.fromhex(colour[1:]))
    return np.asarray(table[thinned(labels)])


def hatched(labels: Array) -> Array:
    """Return only the labels' outlines and some diagonal lines, so that the map beneath still shows."""
    rows, cols = np.ogrid[: labels.shape[0], : labels.shape[1]]
    width = max(1, max(labels.shape) // 300)
    period = 7 * width
    lines = (rows % period // width) == (-cols % period // width)
    outlines = ndimage.minimum_filter(labels, 2 * width + 1, mode="constant") != labels
    return np.asarray(labels * (lines | outlines))
