"""How a second scan's gain and baseline differ from the survey's, found from the bands that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.bands import Band
from .levelling import at_bands

_LEAST_PIXELS = 4
_MANY_PIXELS = 80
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
        """(band, ...) values as the survey would have read them."""
        if self.baseline:
            baseline = at_bands(np.array(self.baseline), self.bands, bands).astype(np.float32)
            raw = raw - baseline.reshape(-1, *(1,) * (raw.ndim - 1))
        return raw if self.gain == 1 else raw / np.float32(self.gain)

    @property
    def words(self) -> str:
        parts = [f"a gain of {self.gain:.2f}"] if self.gain != 1 else []
        parts += [f"a baseline of {np.mean(self.baseline):+.3f}"] if self.baseline else []
        return " and ".join(parts)


def fit_response(
    own: Array,
    survey: Array,
    bands: Sequence[Band],
    *,
    infrared: bool,
    start: Response = Response(),
) -> Response:
    """From (band, ...) values of the same places, with NaN for what either lacks.

    It is the simplest response that mends most of the mismatch which `start` leaves.
    """
    own = own.reshape(len(bands), -1)
    survey = survey.reshape(len(bands), -1)
    counts = np.count_nonzero(~np.isnan(own + survey), axis=1)
    shared = [k for k in range(len(bands)) if 2 * counts[k] > counts.max()]
    both = ~np.isnan(own[shared] + survey[shared]).any(axis=0)
    if not shared or both.sum() < _LEAST_PIXELS:
        return start
    own = own[shared][:, both]
    survey = survey[shared][:, both]
    bands = tuple(bands[k] for k in shared)
    many = both.sum() >= _MANY_PIXELS
    signal = float(np.sqrt(np.mean(survey**2)))
    if not (signal > 0 and survey.sum() > 0):
        return start
    ratio = float(own.sum() / survey.sum())
    if not infrared:  # counts have no baseline, and are too noisy to fit on a few pixels
        differs = max(ratio / start.gain, start.gain / max(ratio, 1e-9)) > _SAME_COUNTS
        return Response(ratio) if many and differs and _GAIN_RANGE[0] < ratio < _GAIN_RANGE[1] else start

    def with_baseline(gain: float, axis: int | None) -> Response:
        baseline = np.broadcast_to((own - gain * survey).mean(axis=axis), len(bands))
        return Response(gain, bands, tuple(baseline.tolist()))

    def slope(axis: int | None) -> float:
        a, b = (each - each.mean(axis=axis, keepdims=True) for each in (own, survey))
        return float((a * b).sum() / max((b * b).sum(), 1e-12))

    def mismatch(response: Response) -> float:
        return float(np.sqrt(np.mean((own - response.gain * survey - _at(response, bands)) ** 2)))

    candidates = [Response(), with_baseline(1.0, None), Response(ratio), with_baseline(slope(None), None)]
    if many:
        candidates += [with_baseline(1.0, 1), with_baseline(slope(1), 1)]
    best = start
    left = 0.8 if many else 0.4
    for candidate in candidates:
        worthwhile = mismatch(best) > _NEGLIGIBLE * signal and mismatch(candidate) < left * mismatch(best)
        if worthwhile and _GAIN_RANGE[0] < candidate.gain < _GAIN_RANGE[1]:
            best = candidate
    return best


def _at(response: Response, bands: Sequence[Band]) -> Array:
    return at_bands(np.array(response.baseline or [0.0]), response.bands or bands[:1], bands)[:, None]
