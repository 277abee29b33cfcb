"""Random patterns of what might have been acquired. Each gives a scale for each band, or 0."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array

_FULL_HI = 0.3  # of the patterns
_ALL_BANDS = 0.1  # of the scans
_RICH = 0.2  # of the tiles, which get all bands at one scale besides
_UNSCANNED = 0.02  # of the tiles
_TILE_SIDES = (3, 3, 6, 12, 24)  # LI pixels
_KINDS = 3  # of tile in one pattern


def random_scans(
    shape: tuple[int, ...], bands: int, scales: Sequence[int], rng: np.random.Generator
) -> Array:
    """Return (*shape, band) scans of some bands at one scale. Coarse ones are likelier, as in a plan."""
    odds = 1 / np.maximum(scales, 2)
    scale = rng.choice(np.array(scales, np.uint8), (*shape, 1), p=odds / odds.sum())
    share = np.where(rng.random((*shape, 1)) < _ALL_BANDS, 1, rng.uniform(0.1, 0.9, (*shape, 1)))
    return np.asarray(scale * (rng.random((*shape, bands)) < share))


def random_holdings(
    shape: tuple[int, ...], bands: int, scales: Sequence[int], rng: np.random.Generator
) -> Array:
    """Return the (*shape, band) scales that one or two random scans leave."""
    first, second = random_scans((2, *shape), bands, scales, rng)
    has_second = rng.random((*shape, 1)) < 0.5
    return np.asarray(np.maximum(first, second * has_second))


def in_tiles(kinds: Array, shape: tuple[int, ...], side: int, rng: np.random.Generator) -> Array:
    """Return (band, row, col) scales, in which each tile has one of the (kind, band) patterns."""
    tiles = rng.integers(len(kinds), size=(shape[0] // side + 2, shape[1] // side + 2))
    rows, cols = ((np.arange(size) + rng.integers(side)) // side for size in shape)
    return np.asarray(kinds.T[:, tiles[rows[:, None], cols]])


def random_mixes(
    count: int, bands: int, shape: tuple[int, ...], scales: Sequence[int], rng: np.random.Generator
) -> Array:
    """Return (pattern, band, row, col) scales, each pattern made of a few kinds of tile."""
    kinds = random_holdings((count, _KINDS), bands, scales, rng)
    rich = rng.random((count, _KINDS, 1)) < _RICH
    kinds = np.maximum(kinds, rich * kinds.max(axis=2, keepdims=True))
    kinds[rng.random((count, _KINDS)) < _UNSCANNED] = 0
    kinds[rng.random(count) < _FULL_HI] = scales[-1]
    sides = rng.choice(_TILE_SIDES, count)
    return np.stack(
        [in_tiles(tile_kinds, shape, side, rng) for tile_kinds, side in zip(kinds, sides, strict=True)]
    )
