"""Random damage to a survey, from which the artefact classifier learns what sound tissue looks like.

These are families, not a list of known faults: anything done to a pixel's value, to the mix of bands, to its
neighbourhood, or laid over the image.
"""

import numpy as np
from scipy import ndimage

from ..core.arrays import Array

Rng = np.random.Generator


def distorted(raw: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """(band, row, col) damaged in all bands or in some. `other` is another crop; `spread` is each band's."""
    family = (_tone, _tone, _mixed, _filtered, _overlaid, _overlaid)[rng.integers(6)]
    damaged = family(raw, other, spread[:, None, None], rng)
    if family is not _mixed and rng.random() < 0.25:
        spared = np.arange(len(raw)) != rng.integers(len(raw))
        damaged = np.where(spared[:, None, None], raw, damaged)
    return np.asarray(np.maximum(damaged, 0) if raw.min() >= 0 else damaged, np.float32)


def _tone(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Another response curve: linear, bent, cut off or stepped."""
    top, kind = np.maximum(x.max(axis=(1, 2), keepdims=True), 1e-6), rng.integers(7)
    strength = np.exp(rng.choice([-1, 1]) * rng.uniform(0.5, 1.2))
    if kind < 3:
        return np.asarray(x * strength)
    if kind == 3:
        return np.asarray(x + rng.choice([-1, 1]) * rng.uniform(0.2, 1.5) * spread)
    if kind == 4:
        return np.asarray(top * (np.abs(x) / top) ** strength)
    if kind == 5:
        step = top / rng.integers(2, 12)
        return np.asarray(np.round(x / step) * step)
    curve = np.sort(rng.choice([0, 1, *rng.random(3)], 5))[:: rng.choice([1, 1, -1])]
    return np.asarray(top * np.interp(x / top, np.linspace(0, 1, 5), curve))


def _mixed(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Bands in another order, leaking into each other, or from elsewhere."""
    count, share = len(x), min(1, rng.uniform(0.3, 1.6))
    if count == 1 or rng.random() < 0.3:
        foreign = other[rng.integers(count, size=count)] * np.exp(rng.normal(0, 0.7, (count, 1, 1)))
        return np.asarray(np.where(rng.permutation(count)[:, None, None] <= rng.integers(count), foreign, x))
    order = rng.permutation(count)
    order = np.roll(order, 1) if (order == np.arange(count)).all() else order
    return np.asarray((1 - share) * x + share * x[order])


def _filtered(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Each pixel from its neighbours: spread, sharpened, displaced or resampled."""
    kind = rng.integers(4)
    if kind < 2:
        blurred = ndimage.gaussian_filter(
            x, (0, *rng.permutation([rng.uniform(0.6, 2.5), rng.uniform(0, 2)]))
        )
        return np.asarray(blurred if kind == 0 else x + rng.uniform(0.7, 2) * (x - blurred))
    if kind == 2:
        return np.stack([np.roll(band, rng.integers(-4, 5, 2), axis=(0, 1)) for band in x])
    rows, cols = np.indices(x.shape[1:])
    if rng.random() < 0.4:
        zoom = rng.uniform(1.5, 3)
        return np.asarray(x[:, (rows / zoom).astype(int), (cols / zoom).astype(int)])
    down, across = (np.round(_field(x.shape, rng)[0] * rng.uniform(1, 5)).astype(int) for _ in range(2))
    return np.asarray(x[:, (rows + down) % x.shape[1], (cols + across) % x.shape[2]])


def _overlaid(x: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """A random field added, multiplied in, or deciding where the data is replaced."""
    field, kind = _field(x.shape, rng), rng.integers(5)
    if kind < 2:
        return np.asarray(x + field * spread * np.exp(rng.uniform(-1.6, 0.5)))
    if kind < 4:
        return np.asarray(x * (1 + field * rng.uniform(0.2, 0.7)))
    where = field > np.quantile(field, 1 - np.exp(rng.uniform(-4, -1)))
    return np.asarray(np.where(where, (0, x.max() * rng.uniform(0.7, 2), x + other)[rng.integers(3)], x))


def _field(shape: tuple[int, ...], rng: Rng) -> Array:
    """Of unit variance: white, streaked, smooth or periodic, and the same in every band or not."""
    bands, kind = rng.choice([1, shape[0]]), rng.integers(5)
    if kind == 0:
        phase = np.tensordot(rng.uniform(-2, 2, 2), np.indices(shape[1:]), axes=1)
        return np.asarray(1.41 * np.sin(phase + rng.uniform(0, 6, (bands, 1, 1))))
    if kind == 1:
        lines = (bands, shape[1], 1) if rng.random() < 0.5 else (bands, 1, shape[2])
        return np.broadcast_to(rng.standard_normal(lines), (bands, *shape[1:]))
    field = rng.standard_normal((bands, *shape[1:]))
    field = ndimage.gaussian_filter(field, (0, *rng.uniform(0, 2.5, 2))) if kind == 2 else field
    return np.asarray(field / field.std())
