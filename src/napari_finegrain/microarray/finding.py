"""Where the cores lie, with no diameter given."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal
from scipy.spatial import KDTree
from skimage.feature import peak_local_max

from ..core.arrays import Array
from ..core.errors import FinegrainError
from .lattice import lattice_of

# Shares of a whole core's disc that must hold tissue: anywhere, and at a place where the grid expects one.
_FILLED_ANYWHERE = 0.4
_FILLED_ON_GRID = 0.17
_LEAST_SPACING = 0.62  # between two cores' centres, as a share of the grid's pitch
_MOST_OFF_GRID = 0.3  # from a faint core to its place on the grid, as a share of the pitch


@dataclass(frozen=True, eq=False)
class Found:
    centres: Array  # (core, 2): rows and columns of the overview
    radius: float


def find_cores(tissue: Array) -> Found:
    radius = _radius(tissue)
    filled = _filled(tissue, radius)
    roundness = _roundness(tissue, radius)
    peaks = peak_local_max(
        roundness, min_distance=max(1, round(radius)), threshold_abs=0.02, exclude_border=False
    )
    filled = filled * ~_is_streak(tissue, radius)
    shares = filled[tuple(peaks.T)]
    is_clear = (shares > _FILLED_ANYWHERE) & (roundness[tuple(peaks.T)] > 0.15)
    clear = peaks[is_clear].astype(float)
    if len(clear) < 4:
        return Found(clear, radius)
    distances, _ = KDTree(clear).query(clear, 2)  # to itself, and to its nearest neighbour
    pitch = float(np.median(distances[:, 1]))
    centres = _spaced(clear, _LEAST_SPACING * pitch)
    blocks = lattice_of(centres).blocks
    shares_a_grid = np.bincount(blocks)[blocks] > 1
    if np.count_nonzero(shares_a_grid) > len(centres) / 2:
        # What lies on no grid with any other core is a blot.
        centres = centres[shares_a_grid]
    faint = peaks[~is_clear & (shares > _FILLED_ON_GRID)].astype(float)
    # Each faint core that is taken makes more of the grid known, so look twice.
    for _ in range(2):
        expected = lattice_of(centres).vacancies()
        if len(faint):
            distances, _ = KDTree(expected).query(faint)
            near = distances < _MOST_OFF_GRID * pitch
            centres = _spaced(np.vstack([centres, faint[near]]), _LEAST_SPACING * pitch)
    # A core that touches its neighbours has no peak of its own.
    expected = lattice_of(centres).vacancies()
    is_inside = ((expected >= 0) & (expected < np.subtract(tissue.shape, 1))).all(axis=1)
    expected = expected[is_inside]
    rows, cols = expected.round().astype(int).T
    crowded = expected[filled[rows, cols] > 0.55]
    return Found(_spaced(np.vstack([centres, crowded]), _LEAST_SPACING * pitch), radius)


def _radius(tissue: Array) -> float:
    """Return the radius, in pixels, at which discs fit the whole slide's tissue best."""
    step = max(1, max(tissue.shape) // 500)
    small = ndimage.uniform_filter(tissue, step)[::step, ::step]
    scores = {}
    for radius in np.geomspace(3, max(4, min(small.shape) / 3), 30):
        roundness = _roundness(small, radius)
        peaks = peak_local_max(
            roundness, min_distance=round(1.4 * radius), threshold_abs=0.2, exclude_border=False
        )
        scores[radius] = float((roundness[tuple(peaks.T)] ** 4).sum() * radius)
    best = max(scores, key=lambda radius: scores[radius])
    if not scores[best]:
        raise FinegrainError("No cores were found. Check that this is the scan of a microarray.")
    return float(step * best)


def _disc_mean(tissue: Array, radius: float) -> Array:
    half_side = int(radius + 1)
    rows, cols = np.mgrid[-half_side : half_side + 1, -half_side : half_side + 1]
    disc = (radius + 0.5 - np.hypot(rows, cols)).clip(0, 1)
    kernel = (disc / disc.sum()).astype(np.float32)
    return np.asarray(signal.fftconvolve(tissue, kernel, "same"))


def _filled(tissue: Array, radius: float) -> Array:
    return _disc_mean(tissue, 0.9 * radius)


def _roundness(tissue: Array, radius: float) -> Array:
    """Return the share of tissue in a disc about each pixel, less the share in a thin ring around it."""
    inner = _disc_mean(tissue, radius)
    outer = _disc_mean(tissue, 1.25 * radius)
    ring = (outer * 1.25**2 - inner) / (1.25**2 - 1)
    return np.asarray(ndimage.gaussian_filter(inner - ring, 0.1 * radius))


def _is_streak(tissue: Array, radius: float) -> Array:
    """Return where a coverslip's edge lies. It runs on unbroken, whereas a row of cores has gaps."""
    length = round(14 * radius)
    solid = tissue > 0.5
    upright = ndimage.minimum_filter1d(solid, length, axis=0)
    level = ndimage.minimum_filter1d(solid, length, axis=1)
    return np.asarray(ndimage.maximum_filter(upright | level, round(1.5 * radius)))


def _spaced(centres: Array, least_distance: float) -> Array:
    """Return the centres, keeping only the earlier of any two that lie too close."""
    dropped = set[int]()
    for first, second in sorted(KDTree(centres).query_pairs(least_distance)):
        if first not in dropped:
            dropped.add(second)
    return np.delete(centres, list(dropped), axis=0)
