"""Whether a re-scan's new bands fit the survey and each other, for any choice of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.arrays import Array, has_data
from ..core.bands import Band

_LEAST_PIXELS = 9
_JUDGED_PIXELS = 200
_EXAMPLES = 128
_PROBES = 32
_MARGIN = 1.3
_REORDERED = 1.8  # times smaller errors, for another order to be believed
_SHRINKAGE = 0.01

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
        """From a re-scan's (band, LI pixel) means, and the survey's values there."""
        rows = [k for k, band in enumerate(bands) if band in self.bands]
        own = [self.bands.index(bands[k]) for k in rows]
        known = has_data(values) & has_data(survey)
        if not own or np.count_nonzero(known) < _LEAST_PIXELS:
            return None
        expected = np.array(self.weights)[own] @ _terms(survey[:, known], self.rooted)
        step = -(-expected.shape[1] // _JUDGED_PIXELS)
        measured = _scaled(values[rows][:, known], self.rooted).T[::step]
        expected = expected.T[::step]
        precision = np.linalg.inv(np.array(self.covariance)[np.ix_(own, own)])
        examples, probes = (np.array(each)[:, own] for each in (self.examples, self.probes))
        gaps = _distances(probes[:, None] - examples, precision).min(axis=1)
        errors = measured - expected
        reach = max(1, gaps.max())

        def usual_gap(errors: Array) -> float:
            return float(np.median(_distances(errors[:, None] - examples, precision).min(axis=1)))

        if usual_gap(errors) <= _MARGIN * reach:
            # Swapped bands can pass for another sound tissue, but then fit far better when swapped back.
            order = linear_sum_assignment(expected.T @ measured, maximize=True)[1]
            given, reordered = (
                np.median(_distances(each - expected, precision)) for each in (measured, measured[:, order])
            )
            return Misfit.BANDS if given > max(_REORDERED * reordered, reach) else None
        offset = np.median(errors @ precision.sum(axis=1)) / precision.sum()
        return Misfit.BASELINE if usual_gap(errors - offset) <= reach else Misfit.BANDS


def fit_bands(
    bands: Sequence[Band], scans: Sequence[Array], surveys: Sequence[Array], rooted: bool
) -> BandFit:
    """From sound (band, row, col) scans on the LI grid, NaN off the tissue, and their surveys."""
    known = [has_data(scan) & has_data(survey) for scan, survey in zip(scans, surveys, strict=True)]
    terms = [_terms(survey, rooted) for survey in surveys]
    scans = [_scaled(scan, rooted) for scan in scans]
    x, y = (
        np.hstack([own[:, where] for own, where in zip(each, known, strict=True)]) for each in (terms, scans)
    )
    weights = np.linalg.lstsq(x.T.astype(float), y.T.astype(float))[0].T
    errors = (y - weights @ x).T
    covariance = errors.T @ errors / len(errors)
    covariance += np.diag(_SHRINKAGE * np.diag(covariance) + 1e-12)
    whitened = errors @ np.linalg.cholesky(np.linalg.inv(covariance))
    chosen = []
    gaps = np.linalg.norm(whitened, axis=1)
    for _ in range(_EXAMPLES + _PROBES):  # each as far as can be from those before
        chosen.append(errors[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(whitened - whitened[gaps.argmax()], axis=1))
    examples = np.array([0 * chosen[0], *chosen[:_EXAMPLES]])
    tables = weights, covariance, examples, np.array(chosen[_EXAMPLES:])
    return BandFit(tuple(bands), rooted, *(tuple(map(tuple, own.tolist())) for own in tables))


def _scaled(values: Array, rooted: bool) -> Array:
    return np.sign(values) * np.sqrt(np.abs(values)) if rooted else values


def _terms(survey: Array, rooted: bool) -> Array:
    return np.concatenate([_scaled(survey, rooted), np.ones_like(survey[:1])])


def _distances(errors: Array, precision: Array) -> Array:
    return np.asarray(np.sqrt(((errors @ precision) * errors).sum(axis=-1)))
