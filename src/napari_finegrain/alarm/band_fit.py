"""Whether a re-scan's new bands fit the survey and each other, for any choice of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.arrays import Array, has_data
from ..core.bands import Band

_LEAST_PIXELS = 9  # LI pixels, for a re-scan to be judged
_JUDGED_PIXELS = 200  # a larger re-scan is judged by a sample
_EXAMPLES = 128
_PROBES = 32
_MARGIN = 1.3  # times the widest gap from a probe to the examples
_REORDERED = 1.8  # times smaller errors, for another order to be believed
_SHRINKAGE = 0.01  # of each band's variance, added to it

Table = tuple[tuple[float, ...], ...]


class Misfit(Enum):
    BASELINE = auto()  # one offset explains it
    BANDS = auto()


@dataclass(frozen=True)
class BandFit:
    """The HI bands that LI lacks, as a linear function of LI's, with its errors on sound tissue."""

    bands: tuple[Band, ...]
    rooted: bool  # for counts
    weights: Table  # (band, LI band and a constant)
    covariance: Table
    examples: Table  # (pixel, band): errors that span those of sound tissue
    probes: Table  # further ones, which lie furthest from those

    def misfit(self, bands: Sequence[Band], values: Array, survey: Array) -> Misfit | None:
        """Return how a re-scan's (band, LI pixel) means misfit the survey's values there, if they do."""
        scan_rows = [row for row, band in enumerate(bands) if band in self.bands]
        fit_rows = [self.bands.index(bands[row]) for row in scan_rows]
        known = has_data(values) & has_data(survey)
        if not fit_rows or np.count_nonzero(known) < _LEAST_PIXELS:
            return None
        expected = np.array(self.weights)[fit_rows] @ _terms(survey[:, known], self.rooted)
        step = math.ceil(expected.shape[1] / _JUDGED_PIXELS)
        measured = _scaled(values[scan_rows][:, known], self.rooted).T[::step]
        expected = expected.T[::step]
        errors = measured - expected
        precision = np.linalg.inv(np.array(self.covariance)[np.ix_(fit_rows, fit_rows)])
        examples = np.array(self.examples)[:, fit_rows]
        probes = np.array(self.probes)[:, fit_rows]

        def gaps_to_examples(errors: Array) -> Array:
            return np.asarray(_distances(errors[:, None] - examples, precision).min(axis=1))

        sound_gap = max(1, gaps_to_examples(probes).max())
        if float(np.median(gaps_to_examples(errors))) <= _MARGIN * sound_gap:
            # Swapped bands can pass for another sound tissue, but then fit far better when swapped back.
            _, order = linear_sum_assignment(expected.T @ measured, maximize=True)
            as_delivered = np.median(_distances(errors, precision))
            reordered = np.median(_distances(measured[:, order] - expected, precision))
            return Misfit.BANDS if as_delivered > max(_REORDERED * reordered, sound_gap) else None
        offset = np.median(errors @ precision.sum(axis=1)) / precision.sum()
        gap_without_offset = float(np.median(gaps_to_examples(errors - offset)))
        return Misfit.BASELINE if gap_without_offset <= sound_gap else Misfit.BANDS


def fit_bands(
    bands: Sequence[Band], scans: Sequence[Array], surveys: Sequence[Array], rooted: bool
) -> BandFit:
    """Fit to sound (band, row, col) scans on the LI grid, NaN off the tissue, and to their surveys."""
    terms = []
    targets = []
    for scan, survey in zip(scans, surveys, strict=True):
        known = has_data(scan) & has_data(survey)
        terms.append(_terms(survey, rooted)[:, known])
        targets.append(_scaled(scan, rooted)[:, known])
    x = np.hstack(terms)
    y = np.hstack(targets)
    weights = np.linalg.lstsq(x.T.astype(float), y.T.astype(float))[0].T
    errors = (y - weights @ x).T
    covariance = errors.T @ errors / len(errors)
    covariance += np.diag(_SHRINKAGE * np.diag(covariance) + 1e-12)
    whitened = errors @ np.linalg.cholesky(np.linalg.inv(covariance))
    # Each error that is chosen lies as far as it can from those before it.
    chosen = []
    gaps = np.linalg.norm(whitened, axis=1)
    for _ in range(_EXAMPLES + _PROBES):
        furthest = gaps.argmax()
        chosen.append(errors[furthest])
        gaps = np.minimum(gaps, np.linalg.norm(whitened - whitened[furthest], axis=1))
    no_error = 0 * chosen[0]
    examples = np.array([no_error, *chosen[:_EXAMPLES]])
    probes = np.array(chosen[_EXAMPLES:])
    return BandFit(
        tuple(bands), rooted, _table(weights), _table(covariance), _table(examples), _table(probes)
    )


def _table(values: Array) -> Table:
    return tuple(tuple(row) for row in values.tolist())


def _scaled(values: Array, rooted: bool) -> Array:
    return np.sign(values) * np.sqrt(np.abs(values)) if rooted else values


def _terms(survey: Array, rooted: bool) -> Array:
    return np.concatenate([_scaled(survey, rooted), np.ones_like(survey[:1])])


def _distances(errors: Array, precision: Array) -> Array:
    return np.asarray(np.sqrt(((errors @ precision) * errors).sum(axis=-1)))
