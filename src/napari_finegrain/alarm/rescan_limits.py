"""Whether a re-scan is sound. The limits lie beyond all that sound scans of held-out patients showed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, has_data
from ..core.bands import Band, band_name

_SHARP_SIDES = (10, 30, 90)  # pixels; sharpness means little on less
_EU_SIDES = (3, 7, 15)  # LI pixels; the larger a region, the steadier its median
_EU_MARGIN = 1.25  # times the worst that a sound scan showed, for EU and for the baseline
_SHARPNESS_MARGIN = 0.75  # times the sharpness of the bluntest sound scan


@dataclass(frozen=True)
class RescanLimits:
    eu: tuple[float, ...]  # of a region's median EU, for each of `_EU_SIDES`
    sharpness: tuple[float, ...]  # for each of `_SHARP_SIDES`
    flat_side: tuple[int, ...]  # for each band, the side of the largest square that may hold one value
    # For infrared: the mean of the bands that LI lacks, from LI's bands and a constant, and its worst error.
    baseline_weights: tuple[float, ...] = ()
    baseline_error: float = 0.0

    def is_off_baseline(self, level: Array, survey: Array) -> bool:
        """Return whether the re-scan's level is far from what the survey predicts.

        `level` is the (pixel,) mean of the bands that LI lacks, and `survey` is (band, pixel).
        """
        errors = level - np.dot(self.baseline_weights[:-1], survey) - self.baseline_weights[-1]
        errors = errors[~np.isnan(errors)]
        return errors.size >= _EU_SIDES[0] and bool(abs(np.median(errors)) > self.baseline_error)

    def fault(self, raw: Array, bands: Sequence[Band], eu: Array) -> str | None:
        """Return why a (band, row, col) scan cannot be trusted, or None. NaN marks what was not acquired."""
        held = has_data(raw)
        side = int(ndimage.distance_transform_cdt(np.pad(held, 1)).max()) * 2 - 1
        for band, values, allowed in zip(bands, raw, self.flat_side, strict=True):
            if side > allowed and np.ptp(values[held]) == 0:
                return f"band {band_name(band)} is flat"
        bluntest = np.interp(side, _SHARP_SIDES, self.sharpness)
        if side >= _SHARP_SIDES[0] - 1 and np.median(sharpness(raw)) < bluntest:
            return "it is out of focus"
        if eu.size >= _EU_SIDES[0] and np.median(eu) > np.interp(np.sqrt(eu.size), _EU_SIDES, self.eu):
            return "it is unlike the training scans of its mode (EU)"
        return None


def sharpness(raw: Array) -> Array:
    """Return each band's curvature over one pixel against that over three.

    That is about 1 for noise, and 1/9 for a blur. A band with no curvature counts as sharp.
    """

    def curvature(lag: int) -> Array:
        bends = [x[:, 2 * lag :] - 2 * x[:, lag:-lag] + x[:, : -2 * lag] for x in (raw, raw.swapaxes(1, 2))]
        return np.asarray(np.sum([np.nanmean(np.abs(bend), axis=(1, 2)) for bend in bends], axis=0))

    near = curvature(1)
    far = curvature(3)
    return np.asarray(np.divide(near, far, out=np.ones_like(near), where=far > 0))


def combined(bands: Sequence[RescanLimits]) -> RescanLimits:
    """Return the limits for some bands together, from each one's at that pixel size."""
    sharpness = np.median([band.sharpness for band in bands], axis=0)
    return RescanLimits(bands[0].eu, tuple(sharpness.tolist()), tuple(band.flat_side[0] for band in bands))


def fit_rescan_limits(
    scans: Iterable[Array], eu_maps: Sequence[Array], groups: Sequence[slice]
) -> list[RescanLimits]:
    """Fit limits for each group of bands, to sound (band, row, col) scans and their EU on the LI grid."""
    eu_limits = tuple(_EU_MARGIN * _highest_median(eu_maps, side) for side in _EU_SIDES)
    sharpness_by_side: dict[int, list[Array]] = {side: [] for side in _SHARP_SIDES}
    flat_sides = []
    for raw in scans:
        flat_sides.append([_largest_flat_side(band) for band in raw])
        for side, blocks in sharpness_by_side.items():
            blocks.extend(_sharpnesses(raw, side))
    largest_flat = np.max(flat_sides, axis=0)
    allowed_flat = np.where(largest_flat > 1, 2 * largest_flat, 1)
    limits = []
    for group in groups:
        bluntest = [
            np.median(np.array(blocks)[:, group], axis=1).min() if blocks else 0
            for blocks in sharpness_by_side.values()
        ]
        least_sharpness = _SHARPNESS_MARGIN * np.maximum.accumulate(bluntest)
        limits.append(
            RescanLimits(eu_limits, tuple(least_sharpness.tolist()), tuple(allowed_flat[group].tolist()))
        )
    return limits


def with_baseline(limits: RescanLimits, levels: Sequence[Array], surveys: Sequence[Array]) -> RescanLimits:
    """Return the limits with a baseline, fitted to sound scans and their surveys.

    `levels` are (row, col) means of the bands that LI lacks, NaN off the tissue.
    """
    all_terms = [np.concatenate([survey, np.ones_like(survey[:1])]) for survey in surveys]
    known_terms = []
    known_levels = []
    for level, terms in zip(levels, all_terms, strict=True):
        known = ~np.isnan(level + terms.sum(axis=0))
        known_terms.append(terms[:, known])
        known_levels.append(level[known])
    weights = np.linalg.lstsq(np.hstack(known_terms).T, np.hstack(known_levels))[0]
    worst = 0.0
    for level, terms in zip(levels, all_terms, strict=True):
        errors = np.nan_to_num(level - np.tensordot(weights, terms, 1))
        worst = max(worst, float(np.abs(ndimage.median_filter(errors, _EU_SIDES[0])).max()))
    return replace(limits, baseline_weights=tuple(weights.tolist()), baseline_error=_EU_MARGIN * worst)


def _highest_median(eu_maps: Sequence[Array], side: int) -> float:
    """Return the highest median EU of any square with this side."""
    return float(max(ndimage.median_filter(np.nan_to_num(eu), side).max() for eu in eu_maps))


def _sharpnesses(raw: Array, side: int) -> Iterator[Array]:
    """Yield the bands' sharpness in some squares of this side that were wholly acquired."""
    tops, lefts = (range(0, size - side + 1, max(side, size // 8)) for size in raw.shape[1:])
    for top in tops:
        for left in lefts:
            block = raw[:, top : top + side, left : left + side]
            if not np.isnan(block).any():
                yield sharpness(block)


def _largest_flat_side(band: Array) -> int:
    corner = band[:-1, :-1]
    even = (corner == band[1:, :-1]) & (corner == band[:-1, 1:]) & (corner == band[1:, 1:])
    if not even.any():
        return 1
    return 2 * int(ndimage.distance_transform_cdt(np.pad(even, 1)).max()) + 1
