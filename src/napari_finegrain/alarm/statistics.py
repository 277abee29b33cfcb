"""What the alarm knows of a region: a short list of statistics, each with a plain reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band, band_name
from ..core.windows import Window

REGION_SIDE = 56  # LI pixels: about one core
_NEIGHBOURS = 3  # bands further apart in the list are not correlated, to keep it short
_TINY = 1e-4
_TYPICAL = 0.9


@dataclass(frozen=True)
class Statistic:
    group: str
    low: str  # what an unusually low value means
    high: str


def regions_of(shape: tuple[int, ...]) -> list[list[Window]]:
    """Rows of regions, all of about one size."""
    rows, cols = (
        np.linspace(0, n, max(1, round(n / REGION_SIDE)) + 1).round().astype(int).tolist() for n in shape
    )
    return [
        [Window(top, left, bottom, right) for left, right in pairwise(cols)] for top, bottom in pairwise(rows)
    ]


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
        *each("drue", "{} is rebuilt unusually (DRUE)"),
        Statistic("drue", "rows are rebuilt unusually (DRUE)", "stripes along rows"),
        Statistic("drue", "columns are rebuilt unusually (DRUE)", "stripes along columns"),
        Statistic("eu", "the tissue is unusually uniform (EU)", "the tissue is unlike the training set (EU)"),
        *each("level", "{} is unusually weak", "{} is unusually strong"),
        *each("contrast", "{} is flat", "{} has unusually high contrast"),
        *each("floor", "{} dips unusually low", "the baseline of {} is raised"),
        *each("texture", "{} is blurred", "{} is noisy"),
        Statistic("pattern", "rows are unusually alike", "stripes along rows"),
        Statistic("pattern", "columns are unusually alike", "stripes along columns"),
        Statistic("pattern", "there is little detail", "a pattern repeats, as fringes do"),
        *(Statistic("correlation", sentence, sentence) for sentence in unlike),
        Statistic("critic", "", "it looks like a damaged scan"),
    ]


def typical_pixels(eu: Array, tissue: Array) -> Array:
    """The region's tissue less its strangest tenth. A fold or a fibre is for the maps to show; the alarm is
    for a scan that is wrong as a whole."""
    own = eu[tissue]
    kept = int(len(own) * _TYPICAL)
    return np.asarray(tissue & (eu <= np.partition(own, kept)[kept]))


def summarise(bands: Array, drue_bands: Array, eu: Array, where: Array, artefact_odds: float) -> Array:
    """One region's statistics, over the pixels `where`.

    `bands` is the LI network's input, and `drue_bands` the difference of its two reconstructions.
    """
    values, drue = (
        each.reshape(len(each), -1).compress(where.ravel(), axis=1) for each in (bands, drue_bands)
    )
    size = np.abs(drue).mean(axis=1) + _TINY
    level = values.mean(axis=1)
    spread = values.std(axis=1) + 1e-2
    (roughness, rows, cols) = _steps(bands, where)
    (_, drue_rows, drue_cols) = _steps(drue_bands, where)
    standard = (values - level[:, None]) / spread[:, None]
    correlations = standard @ standard.T / standard.shape[1]
    lowest = values.shape[1] // 50
    return np.concatenate(
        [
            np.log(size),
            drue.mean(axis=1) / size,
            np.log(np.abs(drue) + _TINY).mean(axis=1),
            [_streaks(drue_rows), _streaks(drue_cols.T)],
            [np.log(eu[where] + _TINY).mean()],
            level,
            np.log(spread),
            np.partition(values, lowest, axis=1)[:, lowest],
            np.log((roughness + _TINY) / spread),
            [_streaks(rows), _streaks(cols.T), _periodicity(rows[:, 1:] + cols[1:])],
            np.arctanh([correlations[pair] * 0.999 for pair in _pairs(len(bands))]),
            [artefact_odds],
        ]
    )


def _steps(bands: Array, where: Array) -> tuple[Array, Array, Array]:
    """Each band's mean step between neighbours; and the steps down and across, summed over the bands and
    squashed so that a few strong edges count for little."""
    pairs = where[1:] & where[:-1], where[:, 1:] & where[:, :-1]
    steps = (bands[:, 1:] - bands[:, :-1]) * pairs[0], (bands[:, :, 1:] - bands[:, :, :-1]) * pairs[1]
    mean = np.sum([np.abs(each).sum(axis=(1, 2)) for each in steps], axis=0) / max(
        1, sum(map(np.count_nonzero, pairs))
    )
    down, across = (np.tanh(each / (mean[:, None, None] + _TINY)).sum(axis=0) for each in steps)
    return mean, down, across


def _streaks(steps: Array) -> float:
    """How much the steps along one row agree, against what chance would give."""
    return float(np.log(((steps.sum(axis=1) ** 2).sum() + 1) / ((steps**2).sum() + 1)))


def _periodicity(steps: Array) -> float:
    """The strongest single frequency against the average one."""
    power = np.abs(np.fft.rfft2(steps)) ** 2 if steps.size else np.zeros(1)
    return float(np.log((power.max() + 1) / (power.mean() + 1)))
