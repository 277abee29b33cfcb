"""Random damage to a survey, from which the alarm learns what sound tissue looks like.

These are families, not a list of known faults: anything done to a pixel's value, to the mix of bands, to its
neighbourhood, or laid over the image. Each takes (band, row, col) values, another crop, and their spread.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from .causes import Cause

Rng = np.random.Generator
Distortion = Callable[[Array, Array, Array, Rng], Array]

_MOST_SHIFT = 16


def _misaligned(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    reach = rng.choice([2, 4, 8, _MOST_SHIFT])
    moved = x.copy()
    for band in rng.permutation(len(x))[: rng.integers(1, len(x) + 1)]:
        shift = rng.integers(-reach, reach + 1, 2)
        shift = shift if np.abs(shift).max() > 1 else rng.permutation([2, 0])
        moved[band] = ndimage.shift(x[band], shift, order=0, mode="reflect")
        if rng.random() < 0.2:
            moved[band] = ndimage.rotate(
                x[band], rng.uniform(10, 350), reshape=False, order=0, mode="reflect"
            )
    return moved


def _response(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Another response curve: steeper or flatter, raised, bent, stepped or cut off."""
    top = np.maximum(x.max(axis=(1, 2), keepdims=True), 1e-6)
    kind = rng.integers(8)
    strength = np.exp(rng.choice([-1, 1]) * rng.uniform(0.6, 1.2))
    if kind == 0:
        return np.asarray(x * strength**1.5)
    if kind == 1:
        return np.asarray(x + rng.choice([-1, 1]) * rng.uniform(0.2, 1.5) * spread)
    if kind == 2:
        return np.asarray(top * (np.abs(x) / top) ** strength)
    if kind == 3:
        step = top / rng.integers(2, 12)
        return np.asarray(np.round(x / step) * step)
    if kind == 4:
        return np.where(x > np.quantile(x, rng.uniform(0.4, 0.8), axis=(1, 2), keepdims=True), x, 0)
    if kind == 5:  # any curve at all, through the values' own quantiles
        knots = np.quantile(x, np.linspace(0, 1, rng.integers(4, 12)), axis=(1, 2))
        heights = np.where(
            np.arange(len(knots)) < rng.integers(1, len(knots)),
            range(len(knots)),
            rng.permutation(len(knots)),
        )
        return np.stack([np.interp(band, own, own[heights]) for band, own in zip(x, knots.T, strict=True)])
    if kind == 6:
        return np.asarray(x * rng.uniform(0.25, 0.55))
    curve = np.sort(rng.choice([0, 1, *rng.random(3)], 5))[:: rng.choice([1, 1, -1])]
    return np.asarray(top * np.interp(x / top, np.linspace(0, 1, 5), curve))


def _mixed(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Bands in another order, leaking into each other, or from elsewhere."""
    count = len(x)
    share = min(1, rng.uniform(0.3, 1.6))
    if count == 1 or rng.random() < 0.3:
        foreign = other[rng.integers(count, size=count)] * np.exp(rng.normal(0, 0.7, (count, 1, 1)))
        return np.asarray(np.where(rng.permutation(count)[:, None, None] <= rng.integers(count), foreign, x))
    order = rng.permutation(count)
    order = np.roll(order, 1) if (order == np.arange(count)).all() else order
    if rng.random() < 0.25:  # taken away, and not added
        return np.asarray(x - rng.uniform(0.3, 1) * x[order])
    return np.asarray((1 - share) * x + share * x[order])


def _blurred(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    if rng.random() < 0.2:
        rows, cols = (np.indices(x.shape[1:]) / rng.uniform(1.7, 3)).astype(int)
        return np.asarray(x[:, rows, cols])
    widths = rng.permutation([rng.uniform(0.7, 2.5), rng.uniform(0, 2) * rng.integers(2)])
    return np.asarray(ndimage.gaussian_filter(x, (0, *widths)))


def _echoed(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """With a copy of itself, or other tissue, showing through."""
    shift = rng.integers(2, 13, 2) * rng.permutation([int(rng.integers(-1, 2)), 1])
    copy = np.roll(x, shift.tolist(), (1, 2))
    share = rng.uniform(0.3, 0.5)
    return np.asarray((1 - share) * x + share * (copy if rng.random() < 0.75 else other))


def _shaded(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """A gain that changes smoothly across the crop."""
    rows, cols = np.indices(x.shape[1:]) / np.reshape(x.shape[1:], (2, 1, 1)) * 2 - 1
    down, across, bowl = rng.standard_normal(3)
    field = down * rows + across * cols + 1.5 * bowl * (rows**2 + cols**2)
    return np.asarray(x * np.exp((field - field.max()) / (np.ptp(field) + 1e-9) * rng.uniform(1.2, 3)))


def _displaced(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    rows, cols = np.indices(x.shape[1:])
    field = (_noise, _pattern)[rng.integers(2)](x.shape, rng)[0]
    down, across = np.round(field * rng.permutation([rng.uniform(1.5, 6), 0])[:, None, None]).astype(int)
    return np.asarray(x[:, (rows + down) % x.shape[1], (cols + across) % x.shape[2]])


def _misstitched(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Strips or tiles that do not continue one another."""
    stitched = x.copy()
    (rows, cols) = np.indices(x.shape[1:])
    down, across = rng.permutation([rng.integers(6, 36), rng.choice([int(rng.integers(6, 36)), 1000])])
    tiles = (rows + rng.integers(down // 2)) // down * 100 + (
        cols + rng.integers(min(across, 36) // 2)
    ) // across
    for tile in np.unique(tiles):
        stitched[:, tiles == tile] = np.roll(x, rng.integers(x.shape[1:]), (1, 2))[:, tiles == tile]
    return stitched


def _noisy(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    if rng.random() < 0.15:
        return np.asarray(x + rng.uniform(0.7, 2) * (x - ndimage.gaussian_filter(x, (0, 1.5, 1.5))))
    return _overlaid(x, other, spread, _noise(x.shape, rng), rng)


def _striped(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    return _overlaid(x, other, spread, _pattern(x.shape, rng), rng)


def _overlaid(x: Array, other: Array, spread: Array, field: Array, rng: Rng) -> Array:
    """A random field added, multiplied in, or deciding where the data is replaced."""
    kind = rng.integers(5)
    if kind < 2:
        return np.asarray(x + field * spread * np.exp(rng.uniform(-1.6, 0.5)))
    if kind < 4:
        return np.asarray(x * (1 + field * rng.uniform(0.2, 0.7)))
    where = field > np.quantile(field, 1 - np.exp(rng.uniform(-4, -1)))
    return np.asarray(np.where(where, (0, x.max() * rng.uniform(0.7, 2), x + other)[rng.integers(3)], x))


def _noise(shape: tuple[int, ...], rng: Rng) -> Array:
    """Of unit variance, white or smooth, and the same in every band or not."""
    field = rng.standard_normal((rng.choice([1, shape[0]]), *shape[1:]))
    field = ndimage.gaussian_filter(field, (0, *rng.uniform(0, 2.5, 2))) if rng.random() < 0.33 else field
    return np.asarray(field / field.std())


def _pattern(shape: tuple[int, ...], rng: Rng) -> Array:
    """Of unit variance, periodic or streaked."""
    bands = rng.choice([1, shape[0]])
    if rng.random() < 0.5:
        phase = np.tensordot(rng.uniform(-2, 2, 2), np.indices(shape[1:]), axes=1)
        return np.asarray(1.41 * np.sin(phase + rng.uniform(0, 6, (bands, 1, 1))))
    lines = (bands, shape[1], 1) if rng.random() < 0.5 else (bands, 1, shape[2])
    return np.broadcast_to(rng.standard_normal(lines), (bands, *shape[1:]))


def with_seam(x: Array, gain: float, rng: Rng) -> Array:
    """A strip or a tile in which one band or all have another gain."""
    rows, cols = (
        slice(
            start := rng.integers(size // 4, max(size // 4 + 1, 3 * size // 4)), start + rng.integers(4, 60)
        )
        for size in x.shape[1:]
    )
    where = (
        [(rows, slice(None)), (slice(None), cols)][rng.integers(2)] if rng.random() < 0.8 else (rows, cols)
    )
    seamed = x.copy()
    seamed[rng.integers(len(x)) if rng.random() < 0.5 else slice(None), *where] *= gain
    return seamed


def with_debris(x: Array, other: Array, rng: Rng) -> Array:
    """With a fold and a fibre. Those are for the maps to show, and are no fault of the scan."""
    rows, cols = np.indices(x.shape[1:])
    littered = x.copy()
    for is_fold in (True, False):
        angle = rng.uniform(0, np.pi)
        (row, col) = rng.integers(x.shape[1:])
        along = (rows - row) * np.cos(angle) + (cols - col) * np.sin(angle)
        across = (cols - col) * np.cos(angle) - (rows - row) * np.sin(angle)
        where = (np.abs(along) < rng.uniform(5, 30)) & (np.abs(across) < rng.uniform(0.5, 1.5 + 2 * is_fold))
        fibre = np.quantile(other, 0.7, axis=(1, 2)) * np.exp(rng.normal(0, 0.25, len(x)))
        littered[:, where] = (x + other)[:, where] if is_fold else fibre[:, None]
    return littered


# With how often each is drawn: misalignment is the hardest to see.
DISTORTIONS: dict[Cause, tuple[Distortion, int]] = {
    Cause.MISALIGNED: (_misaligned, 4),
    Cause.RESPONSE: (_response, 3),
    Cause.MIXED: (_mixed, 2),
    Cause.BLURRED: (_blurred, 1),
    Cause.ECHOED: (_echoed, 1),
    Cause.SHADED: (_shaded, 1),
    Cause.DISPLACED: (_displaced, 1),
    Cause.MISSTITCHED: (_misstitched, 1),
    Cause.NOISY: (_noisy, 1),
    Cause.STRIPED: (_striped, 1),
}
