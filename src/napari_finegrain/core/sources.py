"""Maps that are worked out only for the rows and columns that are asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array

Source = Callable[[slice, slice], Array]  # from rows and columns, with steps, to their values


def of(array: Any) -> Source:
    return lambda rows, cols: array[..., rows, cols]


def coarse(source: Source, size: tuple[int, int], factor: int) -> Source:
    """Return a source on the LI grid of `size` as it is seen on a grid `factor` times as fine."""

    def fine(rows: slice, cols: slice) -> Array:
        coarse_rows = np.arange(*rows.indices(size[0] * factor)) // factor
        coarse_cols = np.arange(*cols.indices(size[1] * factor)) // factor
        if not len(coarse_rows) or not len(coarse_cols):
            return np.zeros((len(coarse_rows), len(coarse_cols)), np.uint8)
        down = span_over(coarse_rows, rows)
        across = span_over(coarse_cols, cols)
        values = source(down, across).take((coarse_cols - across.start) // across.step, axis=1)
        return np.asarray(values.take((coarse_rows - down.start) // down.step, axis=0))

    def span_over(coarse_places: Array, fine_span: slice) -> slice:
        step = max(1, (fine_span.step or 1) // factor)
        return slice(coarse_places[0], coarse_places[-1] + 1, step)

    return fine


def centres(span: slice, size: int, scale: int) -> Array:
    """Return the centres, in LI pixels, of a span of a grid `scale` times as fine as `size` LI pixels."""
    return np.asarray((np.arange(*span.indices(size * scale)) + 0.5) / scale)


def interpolated(values: Array, rows: Array, cols: Array) -> Array:
    """Return values interpolated bilinearly over the last two axes, at places counted from the corner."""
    for axis, places in ((-2, rows), (-1, cols)):
        places = (places - 0.5).clip(0, values.shape[axis] - 1)
        before = places.astype(int)
        share = (places - before).astype(np.float32)
        if axis == -2:
            share = share[:, None]
        first = values.take(before, axis)
        second = values.take(before + 1, axis, mode="clip")
        values = np.where(np.isnan(second), first, first + (second - first) * share)
    return values
