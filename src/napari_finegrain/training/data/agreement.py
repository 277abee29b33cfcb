"""Whether a core's LI file, HI file and labels show the same tissue in the same place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from ...core.arrays import Array, has_data
from ...core.orientation import ORIENTATIONS

MOST_OFFSET = 8  # LI pixels
# Two scans show the same tissue if they correlate by _CHANCE over the root of the number of pixels, kept
# within these limits. Little tissue needs the higher correlation, since it can match by chance.
_SAME_TISSUE = (0.4, 0.7)
_CHANCE = 18
_ENOUGH_PIXELS = 80
_ENOUGH_LABELS = 300
_WORTHWHILE = 0.3  # an offset must mend this share of the mismatch


class Match(NamedTuple):
    correlation: float
    is_same: bool
    offset: tuple[float, float]  # where LI's tissue lies in HI, less where it lies in LI; in LI pixels


class LabelFit(NamedTuple):
    """Each number is the share of the image's variance that lies between the labels' classes."""

    unturned: float
    best_turned: float
    turn: str  # what must be done to the labels to get that


def match_scans(li: Array, hi: Array) -> Match | None:
    """Return how well two scans match, or None if they show too little to tell.

    Both are (band, row, col), with the same bands, on the LI grid.
    """
    li_detail, li_inside = _detail(li)
    hi_detail, hi_inside = _detail(hi)
    if min(li_inside.sum(), hi_inside.sum()) < _ENOUGH_PIXELS or not (li_detail.any() and hi_detail.any()):
        return None
    margin = min(MOST_OFFSET, min(li_inside.shape) // 4)

    def sums(fixed: Array, moved: Array) -> Array:
        """Return the sum of the two arrays' products at each offset."""
        padded = np.pad(moved, [(0, 0), (margin, margin), (margin, margin)])
        return np.asarray(signal.correlate(padded, fixed, "valid", "fft")[0])

    li_inside = np.broadcast_to(li_inside, li_detail.shape).astype(float)
    hi_inside = np.broadcast_to(hi_inside, li_detail.shape).astype(float)
    energies = sums(li_detail**2, hi_inside) * sums(li_inside, hi_detail**2)
    correlations = sums(li_detail, hi_detail) / np.sqrt(np.maximum(energies, 1e-9))
    overlaps = sums(li_inside, hi_inside)
    correlations[overlaps < len(li_detail) * _ENOUGH_PIXELS / 2] = 0
    row, col = np.unravel_index(correlations.argmax(), correlations.shape)
    best = float(correlations[row, col])
    unmoved = float(correlations[margin, margin])
    needed = np.clip(_CHANCE / np.sqrt(li_inside[0].sum()), *_SAME_TISSUE)
    is_same = bool(best >= needed)
    if best - unmoved < _WORTHWHILE * (1 - unmoved):
        return Match(best, is_same, (0, 0))
    down = _peak(correlations[:, col]) - margin
    across = _peak(correlations[row]) - margin
    return Match(best, is_same, (down, across))


def _peak(values: Array) -> float:
    """Return where the values peak. A parabola refines that, if it moves it by over a quarter of a step."""
    index = int(values.argmax())
    if not 0 < index < len(values) - 1:
        return index
    before, top, after = values[index - 1 : index + 2]
    shift = float((after - before) / max(2 * (2 * top - before - after), 1e-9))
    return index + (shift if abs(shift) > 0.25 else 0)


def _detail(bands: Array) -> tuple[Array, Array]:
    """Return each band less its surroundings, and the inside of the tissue, to which that is limited.

    The rim is left out, because any two cores have a rim with bare slide around it.
    """
    known = has_data(bands)
    values = np.where(known, bands, 0).astype(float)
    brightness = ndimage.uniform_filter(values.mean(axis=0), 3)
    low, high = np.quantile(brightness[known], [0.02, 0.8]) if known.any() else (0, 0)
    tissue = known & (brightness > low + 0.15 * (high - low))
    inside = ndimage.binary_erosion(tissue, iterations=2, border_value=1)
    values = np.sign(values) * np.sqrt(np.abs(values))  # so that a few bright pixels do not decide

    def smoothed(sigma: float) -> Array:
        weight = ndimage.gaussian_filter(inside.astype(float), sigma)
        total = ndimage.gaussian_filter(values * inside, (0, sigma, sigma))
        return np.asarray(total / np.maximum(weight, 1e-3))

    detail = (smoothed(0.7) - smoothed(4)) * inside
    spread = detail.std(axis=(1, 2), keepdims=True)
    return np.where(spread > 1e-6, detail / np.maximum(spread, 1e-6), 0), inside


def label_fit(bands: Array, labels: Array) -> LabelFit | None:
    """Return how well labels fit (band, row, col) values on their grid, or None if too few can tell."""
    known = has_data(bands)
    if np.count_nonzero(labels[known]) < _ENOUGH_LABELS or len(np.unique(labels[labels > 0])) < 2:
        return None
    values = np.sign(bands) * np.sqrt(np.abs(bands))
    _, *turns = ORIENTATIONS.values()  # the first changes nothing
    fits = {}
    for turn in turns:
        turned = turn.applied(labels)
        if turned.shape == labels.shape:
            fits[turn.words] = _explained(values, turned * known)
    best = max(fits, key=lambda words: fits[words])
    return LabelFit(_explained(values, labels * known), fits[best], best)


def _explained(values: Array, labels: Array) -> float:
    classes = labels[labels > 0]
    pixels = values[:, labels > 0]
    if not classes.size:
        return 0.0
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    between = sum(
        (classes == label).mean() * pixels[:, classes == label].mean(axis=1) ** 2
        for label in np.unique(classes)
    )
    return float(np.mean(between / np.maximum(pixels.var(axis=1), 1e-12)))


def is_turned(fit: LabelFit) -> bool:
    return fit.best_turned > max(2.5 * fit.unturned, fit.unturned + 0.1)


def fits_poorly(fit: LabelFit, cohort: Sequence[LabelFit]) -> bool:
    """Return whether the labels fit no better than when turned, and far worse than the other cores'."""
    typical = float(np.median([other.unturned for other in cohort]))
    return fit.unturned < fit.best_turned and fit.unturned < 0.5 * typical
