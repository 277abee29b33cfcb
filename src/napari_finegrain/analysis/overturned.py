"""Where re-scans overturn what the survey was sure of, the rest of that class is suspect too."""

import math

import numpy as np

from ..core.arrays import Array, winner
from .maps import Analysis

_MOST_PIXELS = 2**20  # a slide is judged by a sample
_BENEFIT_OF_DOUBT = 10  # LI pixels of each class that count as confirmed before any is checked


def surprises(analysis: Analysis, rescanned: Array, probabilities: Array) -> Array:
    """Return the share of each class's sure pixels that the re-scans overturned, beyond the usual.

    The result is (the survey's class, the re-scans' class). The usual share is that which was wrong on
    held-out patients.
    """
    count = len(analysis.model.classes)
    step = math.ceil(math.sqrt(analysis.tissue.size / _MOST_PIXELS))
    sample = np.s_[::step, ::step]
    checked = (rescanned[sample] > 0) & is_sure(analysis, *sample)
    before = surveyed_classes(analysis, *sample)[checked]
    after = winner(probabilities[:, *sample][:, checked].astype(np.float32))
    pairs = np.bincount(before * count + after, minlength=count**2).reshape(count, count)
    overturned = pairs / (pairs.sum(axis=1, keepdims=True) + _BENEFIT_OF_DOUBT) * (1 - np.eye(count))
    totals = overturned.sum(axis=1, keepdims=True)
    beyond_usual = (totals - _usually_wrong(analysis)).clip(min=0)
    return np.asarray(overturned * beyond_usual / totals.clip(min=1e-9))


def is_sure(analysis: Analysis, rows: slice, cols: slice) -> Array:
    """Return where the survey is sure by the model's own τ_AU, so no slider changes a patient's interval."""
    tau_au = analysis.model.card.modes[analysis.survey.start].survey_tau_au
    return np.asarray(analysis.au[rows, cols] < tau_au)


def surveyed_classes(analysis: Analysis, rows: slice, cols: slice) -> Array:
    """Return the survey's classes, as positions among the model's."""
    values = analysis.model.class_values
    positions = np.zeros(int(values.max()) + 1, np.intp)
    positions[values] = range(len(values))
    return np.asarray(positions[analysis.classes[rows, cols]])


def _usually_wrong(analysis: Analysis) -> float:
    model = analysis.model
    start = analysis.survey.start
    sure = model.calibration.au[start] < model.card.modes[start].survey_tau_au
    return float(np.sum(sure & ~model.calibration.correct[start]) / max(1, sure.sum()))
