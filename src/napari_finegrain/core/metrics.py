"""Scores of a segmentation. Each is computed from counts, so that cores can be pooled by adding."""

import numpy as np

from .arrays import Array

CONFIDENCE_BINS = 15


def confusion(labels: Array, answers: Array, classes: int) -> Array:
    """Return (true, answered) counts. Classes are numbered from 1, and a pixel with a 0 is left out."""
    pairs = labels.ravel().astype(np.uint16) * np.uint16(classes + 1) + answers.ravel()
    return np.bincount(pairs, minlength=(classes + 1) ** 2).reshape(classes + 1, -1)[1:, 1:]


def class_f1(counts: Array) -> Array:
    """Return each class's F1, or NaN for a class that is not in the labels."""
    true = counts.sum(axis=-1)
    answered = counts.sum(axis=-2)
    return np.asarray(2 * counts.diagonal(axis1=-2, axis2=-1) / np.where(true > 0, true + answered, np.nan))


def macro_f1(counts: Array) -> float:
    """Return the mean F1 of the classes that are in the labels or the answers, as scikit-learn does."""
    present = counts.sum(axis=0) + counts.sum(axis=1) > 0
    return float(np.nan_to_num(class_f1(counts))[present].mean()) if present.any() else float("nan")


def reliability(confidence: Array, correct: Array) -> Array:
    """Return (3, bin): each confidence bin's pixels, the sum of their confidence, and how many are right."""
    bins = (np.ceil(confidence.ravel() * CONFIDENCE_BINS).astype(np.intp) - 1).clip(0, CONFIDENCE_BINS - 1)
    counts = np.bincount(bins, minlength=CONFIDENCE_BINS)
    confidence_sums = np.bincount(bins, confidence.ravel(), CONFIDENCE_BINS)
    correct_counts = np.bincount(bins, correct.ravel(), CONFIDENCE_BINS)
    return np.stack([counts, confidence_sums, correct_counts])


def ece(bins: Array) -> float:
    """Return the expected calibration error, from the bins that `reliability` gives."""
    counts, confidence_sums, correct_counts = bins
    return float(np.abs(confidence_sums - correct_counts).sum() / max(1, counts.sum()))


def aucc(eu: Array, confidence: Array, correct: Array, steps: int = 20) -> float:
    """Return the mean ECE as pixels are dropped, from the highest EU down."""
    parts = np.array_split(np.argsort(eu, kind="stable"), min(steps, len(eu)))
    kept = np.cumsum([reliability(confidence[part], correct[part]) for part in parts], axis=0)
    return float(np.mean([ece(bins) for bins in kept]))
