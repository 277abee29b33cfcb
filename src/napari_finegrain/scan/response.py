"""How a second scan's gain and baseline differ from the survey's, found from the bands that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band
from .levelling import at_bands

_LEAST_PIXELS = 4  # shared pixels, to fit anything
_MANY_PIXELS = 80  # shared pixels, to fit a baseline for each band, or a gain of counts
_NEGLIGIBLE = 0.02  # of the survey's signal
_SAME_COUNTS = 1.15  # counts that differ by less are left alone
_GAIN_RANGE = (0.25, 4.0)  # beyond it, the units are wrong


@dataclass(frozen=True)
class Response:
    """The second scan reads `gain` times the survey, plus a baseline."""

    gain: float = 1.0
    bands: tuple[Band, ...] = ()
    baseline: tuple[float, ...] = ()  # at each of `bands`

    @property
    def is_neutral(self) -> bool:
        return self.gain == 1 and not self.baseline

    def undone(self, raw: Array, bands: Sequence[Band]) -> Array:
        """Return (band, ...) values as the survey would have read them."""
        if self.baseline:
            baseline = at_bands(np.array(self.baseline), self.bands, bands).astype(np.float32)
            spare_axes = (1,) * (raw.ndim - 1)
            raw = raw - baseline.reshape(-1, *spare_axes)
        return raw if self.gain == 1 else raw / np.float32(self.gain)

    @property
    def words(self) -> str:
        parts = []
        if self.gain != 1:
            parts.append(f"a gain of {self.gain:.2f}")
        if self.baseline:
            parts.append(f"a baseline of {np.mean(self.baseline):+.3f}")
        return " and ".join(parts)


def fit_response(
    scan: Array,
    survey: Array,
    bands: Sequence[Band],
    *,
    infrared: bool,
    start: Response = Response(),
) -> Response:
    """Return the simplest response that mends most of the mismatch which `start` leaves.

    `scan` and `survey` are (band, ...) values of the same places, with NaN for what either lacks.
    """
    scan = scan.reshape(len(bands), -1)
    survey = survey.reshape(len(bands), -1)
    counts = np.count_nonzero(~np.isnan(scan + survey), axis=1)
    shared = [index for index in range(len(bands)) if 2 * counts[index] > counts.max()]
    both = ~np.isnan(scan[shared] + survey[shared]).any(axis=0)
    if not shared or both.sum() < _LEAST_PIXELS:
        return start
    scan = scan[shared][:, both]
    survey = survey[shared][:, both]
    bands = tuple(bands[index] for index in shared)
    has_many_pixels = both.sum() >= _MANY_PIXELS
    signal = float(np.sqrt(np.mean(survey**2)))
    if not (signal > 0 and survey.sum() > 0):
        return start
    ratio = float(scan.sum() / survey.sum())
    least_gain, most_gain = _GAIN_RANGE
    if not infrared:
        # Counts have no baseline, and are too noisy to fit on a few pixels.
        differs = max(ratio / start.gain, start.gain / max(ratio, 1e-9)) > _SAME_COUNTS
        if has_many_pixels and differs and least_gain < ratio < most_gain:
            return Response(ratio)
        return start

    def with_baseline(gain: float, axis: int | None) -> Response:
        baseline = np.broadcast_to((scan - gain * survey).mean(axis=axis), len(bands))
        return Response(gain, bands, tuple(baseline.tolist()))

    def slope(axis: int | None) -> float:
        x = survey - survey.mean(axis=axis, keepdims=True)
        y = scan - scan.mean(axis=axis, keepdims=True)
        return float((x * y).sum() / max((x * x).sum(), 1e-12))

    def mismatch(response: Response) -> float:
        residuals = scan - response.gain * survey - _baseline_at(response, bands)
        return float(np.sqrt(np.mean(residuals**2)))

    # With no axis, all bands share one baseline. Along axis 1, each band has its own.
    candidates = [
        Response(),
        with_baseline(1.0, axis=None),
        Response(ratio),
        with_baseline(slope(axis=None), axis=None),
    ]
    if has_many_pixels:
        candidates += [with_baseline(1.0, axis=1), with_baseline(slope(axis=1), axis=1)]
    best = start
    most_left = 0.8 if has_many_pixels else 0.4  # the share of the mismatch that a better response may leave
    for candidate in candidates:
        worthwhile = mismatch(best) > _NEGLIGIBLE * signal and mismatch(candidate) < most_left * mismatch(
            best
        )
        if worthwhile and least_gain < candidate.gain < most_gain:
            best = candidate
    return best


def _baseline_at(response: Response, bands: Sequence[Band]) -> Array:
    baseline = np.array(response.baseline or [0.0])
    known_bands = response.bands or bands[:1]
    return at_bands(baseline, known_bands, bands)[:, None]
