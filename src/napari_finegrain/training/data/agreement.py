"""Whether a core's LI file, HI file and labels show the same tissue in the same place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from ...core.arrays import Array, has_data
from ...core.orientation import ORIENTATIONS

MOST_OFFSET = 8  # LI pixels
_SAME_TISSUE = (0.4, 0.7)  # the correlation needed of much tissue and of little, which can match by chance
_CHANCE = 18  # over the root of the number of pixels
_ENOUGH_PIXELS = 80
_ENOUGH_LABELS = 300
_WORTHWHILE = 0.3  # an offset must mend this share of the mismatch


class Match(NamedTuple):
    correlation: float
    is_same: bool
    offset: tuple[float, float]  # where LI's tissue lies in HI, less where it lies in LI; in LI pixels


class LabelFit(NamedTuple):
    """The share of the image's variance that lies between the labels' classes."""

    given: float
    best_turned: float
    turn: str  # what must be done to the labels to get that


def match_scans(li: Array, hi: Array) -> Match | None:
    """Of the same (band, row, col) bands on the LI grid. None if they show too little to tell."""
    (own, inside) = _detail(li)
    (theirs, their_inside) = _detail(hi)
    reach = min(MOST_OFFSET, min(inside.shape) // 4)
    if min(inside.sum(), their_inside.sum()) < _ENOUGH_PIXELS or not (own.any() and theirs.any()):
        return None

    def sums(a: Array, b: Array) -> Array:
        padded = np.pad(b, [(0, 0), (reach, reach), (reach, reach)])
        return np.asarray(signal.correlate(padded, a, "valid", "fft")[0])

    inside, their_inside = (np.broadcast_to(each, own.shape).astype(float) for each in (inside, their_inside))
    correlations = sums(own, theirs) / np.sqrt(
        np.maximum(sums(own**2, their_inside) * sums(inside, theirs**2), 1e-9)
    )
    correlations[sums(inside, their_inside) < len(own) * _ENOUGH_PIXELS / 2] = 0
    row, col = np.unravel_index(correlations.argmax(), correlations.shape)
    best = float(correlations[row, col])
    unmoved = float(correlations[reach, reach])
    is_same = bool(best >= np.clip(_CHANCE / np.sqrt(inside[0].sum()), *_SAME_TISSUE))
    if best - unmoved < _WORTHWHILE * (1 - unmoved):
        return Match(best, is_same, (0, 0))
    return Match(best, is_same, (_peak(correlations[:, col]) - reach, _peak(correlations[row]) - reach))


def _peak(values: Array) -> float:
    at = int(values.argmax())
    if not 0 < at < len(values) - 1:
        return at
    before, top, after = values[at - 1 : at + 2]
    between = float((after - before) / max(2 * (2 * top - before - after), 1e-9))
    return at + (between if abs(between) > 0.25 else 0)


def _detail(bands: Array) -> tuple[Array, Array]:
    """Each band less its surroundings, inside the tissue: any two cores have a rim, and bare slide around."""
    known = has_data(bands)
    values = np.where(known, bands, 0).astype(float)
    brightness = ndimage.uniform_filter(values.mean(axis=0), 3)
    low, high = np.quantile(brightness[known], [0.02, 0.8]) if known.any() else (0, 0)
    inside = ndimage.binary_erosion(
        known & (brightness > low + 0.15 * (high - low)), iterations=2, border_value=1
    )
    values = np.sign(values) * np.sqrt(np.abs(values))  # so that a few bright pixels do not decide

    def smoothed(sigma: float) -> Array:
        weight = ndimage.gaussian_filter(inside.astype(float), sigma)
        return np.asarray(
            ndimage.gaussian_filter(values * inside, (0, sigma, sigma)) / np.maximum(weight, 1e-3)
        )

    detail = (smoothed(0.7) - smoothed(4)) * inside
    spread = detail.std(axis=(1, 2), keepdims=True)
    return np.where(spread > 1e-6, detail / np.maximum(spread, 1e-6), 0), inside


def label_fit(bands: Array, labels: Array) -> LabelFit | None:
    """Of (band, row, col) values and labels on one grid. None if there are too few labels to tell."""
    known = has_data(bands)
    if np.count_nonzero(labels[known]) < _ENOUGH_LABELS or len(np.unique(labels[labels > 0])) < 2:
        return None
    values = np.sign(bands) * np.sqrt(np.abs(bands))
    ways = list(ORIENTATIONS.values())[1:]
    turned = {way.words: each for way in ways if (each := way.applied(labels)).shape == labels.shape}
    fits = {name: _explained(values, each * known) for name, each in turned.items()}
    best = max(fits, key=fits.__getitem__)
    return LabelFit(_explained(values, labels * known), fits[best], best)


def _explained(values: Array, labels: Array) -> float:
    classes = labels[labels > 0]
    pixels = values[:, labels > 0]
    if not classes.size:
        return 0.0
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    between = sum(
        (classes == k).mean() * pixels[:, classes == k].mean(axis=1) ** 2 for k in np.unique(classes)
    )
    return float(np.mean(between / np.maximum(pixels.var(axis=1), 1e-12)))


def is_turned(fit: LabelFit) -> bool:
    return fit.best_turned > max(2.5 * fit.given, fit.given + 0.1)


def fits_poorly(fit: LabelFit, cohort: Sequence[LabelFit]) -> bool:
    """No better than when turned, and far worse than the other cores' labels."""
    return fit.given < fit.best_turned and fit.given < 0.5 * float(np.median([each.given for each in cohort]))
