"""Random damage to a survey, from which the alarm learns what sound tissue looks like.

These are families, not a list of known faults: anything done to a pixel's value, to the mix of bands, to its
neighbourhood, or laid over the image. Each takes a (band, row, col) crop, another, and the bands' spread.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from .causes import Cause

Rng = np.random.Generator
Distortion = Callable[[Array, Array, Array, Rng], Array]

_MOST_SHIFT = 16  # LI pixels


def _misaligned(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    most_shift = rng.choice([2, 4, 8, _MOST_SHIFT])
    moved = crop.copy()
    bands = rng.permutation(len(crop))
    for band in bands[: rng.integers(1, len(crop) + 1)]:
        shift = rng.integers(-most_shift, most_shift + 1, 2)
        if np.abs(shift).max() <= 1:
            shift = rng.permutation([2, 0])
        moved[band] = ndimage.shift(crop[band], shift, order=0, mode="reflect")
        if rng.random() < 0.2:
            degrees = rng.uniform(10, 350)
            moved[band] = ndimage.rotate(crop[band], degrees, reshape=False, order=0, mode="reflect")
    return moved


def _response(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Apply another response curve: steeper or flatter, raised, bent, stepped or cut off."""
    top = np.maximum(crop.max(axis=(1, 2), keepdims=True), 1e-6)
    kind = rng.integers(8)
    strength = np.exp(rng.choice([-1, 1]) * rng.uniform(0.6, 1.2))
    if kind == 0:
        return np.asarray(crop * strength**1.5)
    if kind == 1:
        return np.asarray(crop + rng.choice([-1, 1]) * rng.uniform(0.2, 1.5) * spread)
    if kind == 2:
        return np.asarray(top * (np.abs(crop) / top) ** strength)
    if kind == 3:
        step = top / rng.integers(2, 12)
        return np.asarray(np.round(crop / step) * step)
    if kind == 4:
        floor = np.quantile(crop, rng.uniform(0.4, 0.8), axis=(1, 2), keepdims=True)
        return np.where(crop > floor, crop, 0)
    if kind == 5:
        return _any_curve(crop, rng)
    if kind == 6:
        return np.asarray(crop * rng.uniform(0.25, 0.55))
    curve = np.sort(rng.choice([0, 1, *rng.random(3)], 5))
    direction = rng.choice([1, 1, -1])
    return np.asarray(top * np.interp(crop / top, np.linspace(0, 1, 5), curve[::direction]))


def _any_curve(crop: Array, rng: Rng) -> Array:
    """Apply a curve through each band's own quantiles, of which the higher ones are shuffled."""
    quantiles = np.quantile(crop, np.linspace(0, 1, rng.integers(4, 12)), axis=(1, 2))
    in_order = np.arange(len(quantiles))
    is_kept = in_order < rng.integers(1, len(quantiles))
    order = np.where(is_kept, in_order, rng.permutation(len(quantiles)))
    return np.stack(
        [np.interp(band, knots, knots[order]) for band, knots in zip(crop, quantiles.T, strict=True)]
    )


def _mixed(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Put the bands in another order, leak them into each other, or take some from elsewhere."""
    count = len(crop)
    share = min(1, rng.uniform(0.3, 1.6))
    if count == 1 or rng.random() < 0.3:
        foreign = other[rng.integers(count, size=count)] * np.exp(rng.normal(0, 0.7, (count, 1, 1)))
        is_replaced = rng.permutation(count)[:, None, None] <= rng.integers(count)
        return np.asarray(np.where(is_replaced, foreign, crop))
    order = rng.permutation(count)
    if (order == np.arange(count)).all():
        order = np.roll(order, 1)
    if rng.random() < 0.25:
        return np.asarray(crop - rng.uniform(0.3, 1) * crop[order])
    return np.asarray((1 - share) * crop + share * crop[order])


def _blurred(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    if rng.random() < 0.2:
        rows, cols = (np.indices(crop.shape[1:]) / rng.uniform(1.7, 3)).astype(int)
        return np.asarray(crop[:, rows, cols])
    widths = rng.permutation([rng.uniform(0.7, 2.5), rng.uniform(0, 2) * rng.integers(2)])
    return np.asarray(ndimage.gaussian_filter(crop, (0, *widths)))


def _echoed(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Let a moved copy of the crop, or other tissue, show through."""
    shift = rng.integers(2, 13, 2) * rng.permutation([int(rng.integers(-1, 2)), 1])
    copy = np.roll(crop, shift.tolist(), (1, 2))
    share = rng.uniform(0.3, 0.5)
    showing_through = copy if rng.random() < 0.75 else other
    return np.asarray((1 - share) * crop + share * showing_through)


def _shaded(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Apply a gain that changes smoothly across the crop."""
    rows, cols = np.indices(crop.shape[1:]) / np.reshape(crop.shape[1:], (2, 1, 1)) * 2 - 1
    down, across, bowl = rng.standard_normal(3)
    field = down * rows + across * cols + 1.5 * bowl * (rows**2 + cols**2)
    return np.asarray(crop * np.exp((field - field.max()) / (np.ptp(field) + 1e-9) * rng.uniform(1.2, 3)))


def _displaced(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    rows, cols = np.indices(crop.shape[1:])
    make_field = (_noise, _pattern)[rng.integers(2)]
    field = make_field(crop.shape, rng)[0]
    strength_by_axis = rng.permutation([rng.uniform(1.5, 6), 0])
    down, across = np.round(field * strength_by_axis[:, None, None]).astype(int)
    return np.asarray(crop[:, (rows + down) % crop.shape[1], (cols + across) % crop.shape[2]])


def _misstitched(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    """Cut the crop into strips or tiles that do not continue one another."""
    stitched = crop.copy()
    rows, cols = np.indices(crop.shape[1:])
    first_side = rng.integers(6, 36)
    second_side = rng.choice([int(rng.integers(6, 36)), 1000])  # a side of 1000 makes strips
    height, width = rng.permutation([first_side, second_side])
    tile_rows = (rows + rng.integers(height // 2)) // height
    tile_cols = (cols + rng.integers(min(width, 36) // 2)) // width
    tiles = tile_rows * 100 + tile_cols
    for tile in np.unique(tiles):
        moved = np.roll(crop, rng.integers(crop.shape[1:]), (1, 2))
        stitched[:, tiles == tile] = moved[:, tiles == tile]
    return stitched


def _noisy(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    if rng.random() < 0.15:
        return np.asarray(crop + rng.uniform(0.7, 2) * (crop - ndimage.gaussian_filter(crop, (0, 1.5, 1.5))))
    return _overlaid(crop, other, spread, _noise(crop.shape, rng), rng)


def _striped(crop: Array, other: Array, spread: Array, rng: Rng) -> Array:
    return _overlaid(crop, other, spread, _pattern(crop.shape, rng), rng)


def _overlaid(crop: Array, other: Array, spread: Array, field: Array, rng: Rng) -> Array:
    """Add a random field, multiply by it, or let it decide where the data is replaced."""
    kind = rng.integers(5)
    if kind < 2:
        return np.asarray(crop + field * spread * np.exp(rng.uniform(-1.6, 0.5)))
    if kind < 4:
        return np.asarray(crop * (1 + field * rng.uniform(0.2, 0.7)))
    where = field > np.quantile(field, 1 - np.exp(rng.uniform(-4, -1)))
    replacements = (0, crop.max() * rng.uniform(0.7, 2), crop + other)
    return np.asarray(np.where(where, replacements[rng.integers(3)], crop))


def _noise(shape: tuple[int, ...], rng: Rng) -> Array:
    """Return a field of unit variance: white or smooth, and the same in every band or not."""
    field = rng.standard_normal((rng.choice([1, shape[0]]), *shape[1:]))
    if rng.random() < 0.33:
        field = ndimage.gaussian_filter(field, (0, *rng.uniform(0, 2.5, 2)))
    return np.asarray(field / field.std())


def _pattern(shape: tuple[int, ...], rng: Rng) -> Array:
    """Return a field of unit variance: periodic or streaked."""
    bands = rng.choice([1, shape[0]])
    if rng.random() < 0.5:
        phase = np.tensordot(rng.uniform(-2, 2, 2), np.indices(shape[1:]), axes=1)
        return np.asarray(1.41 * np.sin(phase + rng.uniform(0, 6, (bands, 1, 1))))
    lines = (bands, shape[1], 1) if rng.random() < 0.5 else (bands, 1, shape[2])
    return np.broadcast_to(rng.standard_normal(lines), (bands, *shape[1:]))


def with_seam(crop: Array, gain: float, rng: Rng) -> Array:
    """Return the crop with a strip or a tile in which one band, or all, have another gain."""
    rows = _random_span(crop.shape[1], rng)
    cols = _random_span(crop.shape[2], rng)
    where = (rows, cols)
    if rng.random() < 0.8:
        strips = [(rows, slice(None)), (slice(None), cols)]
        where = strips[rng.integers(2)]
    bands = rng.integers(len(crop)) if rng.random() < 0.5 else slice(None)
    seamed = crop.copy()
    seamed[bands, *where] *= gain
    return seamed


def _random_span(size: int, rng: Rng) -> slice:
    """Return a span that starts in the middle half of an axis."""
    start = rng.integers(size // 4, max(size // 4 + 1, 3 * size // 4))
    return slice(start, start + rng.integers(4, 60))


def with_debris(crop: Array, other: Array, rng: Rng) -> Array:
    """Add a fold and a fibre. Those are for the maps to show, and are no fault of the scan."""
    rows, cols = np.indices(crop.shape[1:])
    littered = crop.copy()
    for is_fold in (True, False):
        angle = rng.uniform(0, np.pi)
        row, col = rng.integers(crop.shape[1:])
        along = (rows - row) * np.cos(angle) + (cols - col) * np.sin(angle)
        across = (cols - col) * np.cos(angle) - (rows - row) * np.sin(angle)
        half_length = rng.uniform(5, 30)
        half_width = rng.uniform(0.5, 3.5 if is_fold else 1.5)
        where = (np.abs(along) < half_length) & (np.abs(across) < half_width)
        fibre = np.quantile(other, 0.7, axis=(1, 2)) * np.exp(rng.normal(0, 0.25, len(crop)))
        littered[:, where] = (crop + other)[:, where] if is_fold else fibre[:, None]
    return littered


# Each comes with how often it is drawn. Misalignment is the hardest to see.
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
