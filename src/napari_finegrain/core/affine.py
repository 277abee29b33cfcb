"""Affines as 3 x 3 matrices that act on (x, y, 1), counted from an image's top-left corner."""

import math

import numpy as np

from .arrays import Array


def shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def zoom(x: float, y: float | None = None) -> Array:
    return np.diag([x, y or x, 1.0])


def mapped(affine: Array, points: Array) -> Array:
    """Return where the affine takes these (..., 2) points."""
    return np.asarray(points @ affine[:2, :2].T + affine[:2, 2])


def magnification(affine: Array) -> float:
    return math.sqrt(abs(np.linalg.det(affine)))
