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
_APART = 0.62  # of the pitch
_ON_GRID = 0.3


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
    pitch = float(np.median(KDTree(clear).query(clear, 2)[0][:, 1]))
    centres = _spaced(clear, _APART * pitch)
    blocks = lattice_of(centres).blocks
    if np.count_nonzero(is_company := np.bincount(blocks)[blocks] > 1) > len(centres) / 2:
        centres = centres[is_company]  # a blot that lies on no grid
    faint = peaks[~is_clear & (shares > _FILLED_ON_GRID)].astype(float)
    for _ in range(2):  # each that is taken makes more of the grid known
        expected = lattice_of(centres).vacancies()
        if len(faint):
            near = KDTree(expected).query(faint)[0] < _ON_GRID * pitch
            centres = _spaced(np.vstack([centres, faint[near]]), _APART * pitch)
    # A core that touches its neighbours has no peak of its own.
    expected = lattice_of(centres).vacancies()
    expected = expected[((expected >= 0) & (expected < np.subtract(tissue.shape, 1))).all(axis=1)]
    crowded = expected[filled[tuple(expected.round().astype(int).T)] > 0.55]
    return Found(_spaced(np.vstack([centres, crowded]), _APART * pitch), radius)


def _radius(tissue: Array) -> float:
    """The one at which discs fit the tissue best, in all."""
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
    reach = int(radius + 1)
    shape = (radius + 0.5 - np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1])).clip(0, 1)
    return np.asarray(signal.fftconvolve(tissue, (shape / shape.sum()).astype(np.float32), "same"))


def _filled(tissue: Array, radius: float) -> Array:
    return _disc_mean(tissue, 0.9 * radius)


def _roundness(tissue: Array, radius: float) -> Array:
    """Tissue in a disc, less that in a thin ring around it."""
    inner = _disc_mean(tissue, radius)
    outer = _disc_mean(tissue, 1.25 * radius)
    ring = (outer * 1.25**2 - inner) / (1.25**2 - 1)
    return np.asarray(ndimage.gaussian_filter(inner - ring, 0.1 * radius))


def _is_streak(tissue: Array, radius: float) -> Array:
    """The edge of a coverslip, which runs on unbroken where a row of cores has gaps."""
    length = round(14 * radius)
    solid = tissue > 0.5
    lines = [ndimage.minimum_filter1d(solid, length, axis) for axis in (0, 1)]
    return np.asarray(ndimage.maximum_filter(lines[0] | lines[1], round(1.5 * radius)))


def _spaced(centres: Array, least: float) -> Array:
    """Of two that lie too close, the earlier."""
    dropped = set[int]()
    for first, second in sorted(KDTree(centres).query_pairs(least)):
        if first not in dropped:
            dropped.add(second)
    return np.delete(centres, list(dropped), axis=0)
