"""Scores of a segmentation. Each is computed from counts, so that cores can be pooled by adding."""

import numpy as np

from .arrays import Array

CONFIDENCE_BINS = 15


def confusion(labels: Array, answers: Array, classes: int) -> Array:
    """(true, answered) counts. Both are numbered from 1, and pixels where either is 0 are left out."""
    pairs = labels.ravel().astype(np.uint16) * np.uint16(classes + 1) + answers.ravel()
    return np.bincount(pairs, minlength=(classes + 1) ** 2).reshape(classes + 1, -1)[1:, 1:]


def class_f1(counts: Array) -> Array:
    """NaN for a class that is not in the labels."""
    true = counts.sum(axis=-1)
    answered = counts.sum(axis=-2)
    return np.asarray(2 * counts.diagonal(axis1=-2, axis2=-1) / np.where(true > 0, true + answered, np.nan))


def macro_f1(counts: Array) -> float:
    """Over the classes that are in the labels or the answers, as scikit-learn does."""
    present = counts.sum(axis=0) + counts.sum(axis=1) > 0
    return float(np.nan_to_num(class_f1(counts))[present].mean()) if present.any() else float("nan")


def reliability(confidence: Array, correct: Array) -> Array:
    """(3, bin): the pixels in each confidence bin, the sum of their confidence, and how many are right."""
    bins = (np.ceil(confidence.ravel() * CONFIDENCE_BINS).astype(np.intp) - 1).clip(0, CONFIDENCE_BINS - 1)
    return np.stack(
        [np.bincount(bins, w, CONFIDENCE_BINS) for w in (None, confidence.ravel(), correct.ravel())]
    )


def ece(bins: Array) -> float:
    """Expected calibration error, from `reliability`."""
    return float(np.abs(bins[1] - bins[2]).sum() / max(1, bins[0].sum()))


def aucc(eu: Array, confidence: Array, correct: Array, steps: int = 20) -> float:
    """The mean ECE as pixels are dropped by falling EU."""
    parts = np.array_split(np.argsort(eu, kind="stable"), min(steps, len(eu)))
    kept = np.cumsum([reliability(confidence[part], correct[part]) for part in parts], axis=0)
    return float(np.mean([ece(bins) for bins in kept]))
