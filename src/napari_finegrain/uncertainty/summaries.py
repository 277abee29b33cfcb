"""What the alarm knows of a region: a short list of statistics, each with a plain reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..arrays import Array
from ..bands import Band, band_name

REGION_SIDE = 56  # LI pixels: about one core
_NEIGHBOURS = 3  # bands further apart in the list are not correlated, to keep it short
_TINY = 1e-4


@dataclass(frozen=True)
class Statistic:
    group: str
    low: str  # what an unusually low value means
    high: str


def region_edges(size: int) -> Array:
    return np.linspace(0, size, max(1, round(size / REGION_SIDE)) + 1).round().astype(int)


def _pairs(count: int) -> list[tuple[int, int]]:
    return [(a, b) for a, b in combinations(range(count), 2) if b - a <= _NEIGHBOURS]


def statistics(bands: Sequence[Band]) -> list[Statistic]:
    """In the order of `summarise`."""
    names = [f"band {band_name(band)}" for band in bands]

    def each(group: str, low: str, high: str | None = None) -> list[Statistic]:
        return [Statistic(group, low.format(name), (high or low).format(name)) for name in names]

    unlike = [f"{names[a]} and {names[b]} do not vary together as usual" for a, b in _pairs(len(names))]
    return [
        *each("drue", "{} is rebuilt unusually (DRUE)"),
        *each("drue", "{} is rebuilt unusually (DRUE)"),
        Statistic("eu", "the tissue is unusually uniform (EU)", "the tissue is unlike the training set (EU)"),
        *each("level", "{} is unusually weak", "{} is unusually strong"),
        *each("contrast", "{} is flat", "{} has unusually high contrast"),
        *each("floor", "{} dips unusually low", "the baseline of {} is raised"),
        *each("peak", "{} is unusually weak", "{} is unusually strong"),
        *each("texture", "{} is blurred", "{} is noisy"),
        Statistic("stripes", "stripes along columns", "stripes along rows"),
        *(Statistic("correlation", sentence, sentence) for sentence in unlike),
    ]


def summarise(bands: Array, drue_bands: Array, eu: Array, valid: Array) -> tuple[Array, Array]:
    """For one row of regions: (region, statistic), and each region's count of pixels with data.

    `bands` is the LI network's input, and `drue_bands` the difference of its two reconstructions.
    """
    starts = region_edges(valid.shape[1])[:-1]
    whole = bool(valid.all())

    def total(values: Array) -> Array:
        return np.asarray(np.add.reduceat(values.sum(axis=-2, dtype=np.float32), starts, axis=-1), float)

    def mean(values: Array, where: Array = valid) -> Array:
        return np.asarray(total(values if whole else np.where(where, values, 0)) / np.maximum(total(where), 1))

    def roughness(axis: int) -> Array:
        steps = np.abs(np.diff(bands, axis=axis, prepend=bands.take([0], axis=axis)))
        return mean(steps, valid & np.roll(valid, 1, axis=axis))

    size, level = mean(np.abs(drue_bands)) + _TINY, mean(bands)
    spread = np.sqrt(np.maximum(mean(bands * bands) - level**2, 0)) + 1e-2
    down, across = roughness(-2) + _TINY, roughness(-1) + _TINY
    rising = np.exp(2 * bands.clip(-6, 6))
    correlations = [
        (mean(bands[a] * bands[b]) - level[a] * level[b]) / (spread[a] * spread[b])
        for a, b in _pairs(len(bands))
    ]
    columns = [
        *np.log(size),
        *mean(drue_bands) / size,
        mean(np.log(eu + _TINY)),
        *level,
        *np.log(spread),
        *-np.log(mean(1 / (rising * rising)) + 1e-12) / 4,  # soft minimum
        *np.log(mean(rising) + 1e-12) / 2,  # soft maximum
        *np.log((down + across) / spread),
        np.log(down / across).mean(axis=0),
        *np.arctanh(np.clip(correlations, -0.999, 0.999)),
    ]
    return np.stack(columns, axis=1), total(valid)
