"""Whether a re-scan is sound. The limits lie beyond all that sound scans of held-out patients showed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, has_data
from ..core.bands import Band, band_name

_SHARP_SIDES = (10, 30, 90)  # pixels; sharpness means little on less
_EU_SIDES = (3, 7, 15)  # LI pixels; the larger a region, the steadier its median
_EU_MARGIN = 1.25
_SHARPNESS_MARGIN = 0.75


@dataclass(frozen=True)
class RescanLimits:
    eu: tuple[float, ...]  # of a region's median EU, for each of `_EU_SIDES`
    sharpness: tuple[float, ...]  # for each of `_SHARP_SIDES`
    flat_side: tuple[int, ...]  # for each band, the side of the largest square that may hold one value
    # For infrared: the mean of the bands that LI lacks, from LI's bands and a constant, and its worst error.
    baseline_weights: tuple[float, ...] = ()
    baseline_error: float = 0.0

    def is_off_baseline(self, level: Array, survey: Array) -> bool:
        """From (pixel,) means of the bands that LI lacks, and the survey's (band, pixel) values there."""
        errors = level - np.dot(self.baseline_weights[:-1], survey) - self.baseline_weights[-1]
        errors = errors[~np.isnan(errors)]
        return errors.size >= _EU_SIDES[0] and bool(abs(np.median(errors)) > self.baseline_error)

    def fault(self, raw: Array, bands: Sequence[Band], eu: Array) -> str | None:
        """Why a (band, row, col) scan cannot be trusted. NaN marks what was not acquired."""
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
    """Of each band: curvature over one pixel against that over three. About 1 for noise, 1/9 for a blur.

    A band with no curvature is sharp.
    """

    def curvature(lag: int) -> Array:
        bends = [x[:, 2 * lag :] - 2 * x[:, lag:-lag] + x[:, : -2 * lag] for x in (raw, raw.swapaxes(1, 2))]
        return np.asarray(np.sum([np.nanmean(np.abs(bend), axis=(1, 2)) for bend in bends], axis=0))

    near = curvature(1)
    far = curvature(3)
    return np.asarray(np.divide(near, far, out=np.ones_like(near), where=far > 0))


def combined(bands: Sequence[RescanLimits]) -> RescanLimits:
    """The limits for some bands together, from each one's at that pixel size."""
    sharpness = np.median([each.sharpness for each in bands], axis=0)
    return RescanLimits(bands[0].eu, tuple(sharpness.tolist()), tuple(each.flat_side[0] for each in bands))


def fit_rescan_limits(
    scans: Iterable[Array], eu_maps: Sequence[Array], groups: Sequence[slice]
) -> list[RescanLimits]:
    """For each group of bands. From sound (band, row, col) scans, and their EU on the LI grid."""
    eu = [max(ndimage.median_filter(np.nan_to_num(own), side).max() for own in eu_maps) for side in _EU_SIDES]
    sharpnesses: dict[int, list[Array]] = {side: [] for side in _SHARP_SIDES}
    flat_sides = []
    for raw in scans:
        flat_sides.append([_largest_flat_side(band) for band in raw])
        for side, found in sharpnesses.items():
            found.extend(_sharpnesses(raw, side))
    flat = np.max(flat_sides, axis=0)
    limits = []
    for group in groups:
        bluntest = [
            np.median(np.array(found)[:, group], axis=1).min() if found else 0
            for found in sharpnesses.values()
        ]
        limits.append(
            RescanLimits(
                tuple(_EU_MARGIN * float(each) for each in eu),
                tuple((_SHARPNESS_MARGIN * np.maximum.accumulate(bluntest)).tolist()),
                tuple(np.where(flat > 1, 2 * flat, 1)[group].tolist()),
            )
        )
    return limits


def with_baseline(limits: RescanLimits, levels: Sequence[Array], surveys: Sequence[Array]) -> RescanLimits:
    """From sound (row, col) means of the bands that LI lacks, NaN off the tissue, and their surveys."""
    terms = [np.concatenate([survey, np.ones_like(survey[:1])]) for survey in surveys]
    known = [~np.isnan(level + each.sum(axis=0)) for level, each in zip(levels, terms, strict=True)]
    x = np.hstack([each[:, where] for each, where in zip(terms, known, strict=True)])
    y = np.hstack([level[where] for level, where in zip(levels, known, strict=True)])
    weights = np.linalg.lstsq(x.T, y)[0]
    errors = (
        np.nan_to_num(level - np.tensordot(weights, each, 1))
        for level, each in zip(levels, terms, strict=True)
    )
    worst = max(np.abs(ndimage.median_filter(each, _EU_SIDES[0])).max() for each in errors)
    return replace(limits, baseline_weights=tuple(weights.tolist()), baseline_error=_EU_MARGIN * float(worst))


def _sharpnesses(raw: Array, side: int) -> Iterator[Array]:
    rows, cols = (range(0, size - side + 1, max(side, size // 8)) for size in raw.shape[1:])
    blocks = (raw[:, y : y + side, x : x + side] for y in rows for x in cols)
    return (sharpness(block) for block in blocks if not np.isnan(block).any())


def _largest_flat_side(band: Array) -> int:
    corner = band[:-1, :-1]
    even = (corner == band[1:, :-1]) & (corner == band[:-1, 1:]) & (corner == band[1:, 1:])
    return 2 * int(ndimage.distance_transform_cdt(np.pad(even, 1)).max()) + 1 if even.any() else 1
