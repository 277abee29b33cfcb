"""Maps that are worked out only for the rows and columns that are asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array

Source = Callable[[slice, slice], Array]  # from rows and columns, with steps, to their values


def of(array: Any) -> Source:
    return lambda rows, cols: array[..., rows, cols]


def coarse(source: Source, size: tuple[int, int], factor: int) -> Source:
    """A source on the LI grid of `size`, seen on one `factor` times as fine."""

    def fine(rows: slice, cols: slice) -> Array:
        wanted = [
            np.arange(*span.indices(n * factor)) // factor for span, n in zip((rows, cols), size, strict=True)
        ]
        if not all(map(len, wanted)):
            return np.zeros([len(each) for each in wanted], np.uint8)
        steps = (max(1, (span.step or 1) // factor) for span in (rows, cols))
        down, across = (slice(own[0], own[-1] + 1, step) for own, step in zip(wanted, steps, strict=True))
        values = source(down, across).take((wanted[1] - across.start) // across.step, axis=1)
        return np.asarray(values.take((wanted[0] - down.start) // down.step, axis=0))

    return fine


def centres(span: slice, size: int, scale: int) -> Array:
    """In LI pixels, for a span of a grid that is `scale` times as fine as `size` of them."""
    return np.asarray((np.arange(*span.indices(size * scale)) + 0.5) / scale)


def interpolated(values: Array, rows: Array, cols: Array) -> Array:
    """Bilinear, over the last two axes, at places counted from the corner."""
    for axis, places in ((-2, rows), (-1, cols)):
        places = (places - 0.5).clip(0, values.shape[axis] - 1)
        before = places.astype(int)
        share = (places - before).astype(np.float32).reshape(-1, *[1] * (axis == -2))
        first = values.take(before, axis)
        second = values.take(before + 1, axis, mode="clip")
        values = np.where(np.isnan(second), first, first + (second - first) * share)
    return values
