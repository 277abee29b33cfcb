"""How far a class's share of a core may be from the truth: split conformal, on whole held-out cores.

Neighbouring pixels err together, so the core is the unit. Its error is scaled by its own doubt of that class.
"""

import numpy as np

from ..core.arrays import Array

COVERAGE = 0.9
LEAST_CORES = 8
WHOLLY_LABELLED = 0.5  # of its tissue, for a core to count
_LEAST_DOUBT = 0.005  # a sure pixel can be wrong


def class_doubts(probabilities: Array) -> Array:
    """Return each class's doubt, summed over the (class, pixel) probabilities."""
    return np.asarray((probabilities * (1 - probabilities) + _LEAST_DOUBT).sum(axis=1, dtype=float))


def centre_offset(shares: Array, mean_probabilities: Array) -> Array:
    """Return the step from a share to its interval's centre. A class that is often second is undercounted."""
    return np.asarray((mean_probabilities - shares) / 2)


def fit_interval_scale(centres: Array, truths: Array, doubts: Array) -> tuple[float, ...] | None:
    """Return, for each class, half an interval's width as a multiple of the root of its mean doubt.

    All three arrays are (core, class).
    """
    if len(centres) < LEAST_CORES:
        return None
    errors = np.abs(centres - truths) / np.sqrt(doubts)
    # Each core's errors are scaled by those of the other cores.
    scores = np.array([errors[core] / _usual(np.delete(errors, core, axis=0)) for core in range(len(errors))])
    level = min(1, COVERAGE * (scores.size + 1) / scores.size)
    return tuple((_usual(errors) * np.quantile(scores, level, method="higher")).tolist())


def _usual(errors: Array) -> Array:
    """Return each class's mean error, moved halfway to that of all, since a few cores say little of each."""
    return np.asarray((errors.mean(axis=0) + errors.mean()) / 2 + 1e-9)
