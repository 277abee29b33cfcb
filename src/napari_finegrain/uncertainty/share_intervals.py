"""How far a class's share of a core may be from the truth: split conformal, on whole held-out cores.

Neighbouring pixels err together, so the core is the unit. Its error is scaled by its own doubt.
"""

import numpy as np

from ..core.arrays import Array

COVERAGE = 0.9
LEAST_CORES = 8
LEAST_DOUBT = 0.01  # added to each pixel's AU: a sure pixel can be wrong
_RARE = 0.1  # a class that seems absent can still have been missed


def breadth(shares: Array) -> Array:
    """The part of an interval's width that follows from the share itself."""
    return np.asarray(np.sqrt(shares * (1 - shares) + _RARE))


def fit_reach(shares: Array, truths: Array, doubts: Array) -> tuple[float, ...] | None:
    """For each class, half an interval's width as a multiple of doubt times breadth.

    `shares` and `truths` are (core, class), and `doubts` is each core's mean AU.
    """
    if len(shares) < LEAST_CORES:
        return None
    errors = np.abs(shares - truths) / (breadth(shares) * (doubts[:, None] + LEAST_DOUBT))
    scores = np.array([own / _usual(np.delete(errors, k, axis=0)) for k, own in enumerate(errors)])
    level = min(1, COVERAGE * (scores.size + 1) / scores.size)
    return tuple((_usual(errors) * np.quantile(scores, level, method="higher")).tolist())


def _usual(errors: Array) -> Array:
    """Halfway to the mean of all classes, since a few cores say little about each."""
    return np.asarray((errors.mean(axis=0) + errors.mean()) / 2 + 1e-9)
