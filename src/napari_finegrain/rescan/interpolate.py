"""Class probabilities from a mode's grid to the HI grid, for chosen LI pixels only."""

from functools import lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Array


def to_hi_blocks(bordered: Array, rows: Array, cols: Array, scale: int, hi_scale: int) -> Array:
    """Return bilinear values as (class, LI pixel, HI pixels of its block in reading order).

    `bordered` is (class, row, col) with a border of one LI pixel. `rows` and `cols` are LI pixels inside it.
    """
    margin = 0 if scale == hi_scale else 1
    side = scale + 2 * margin
    corner = scale - margin
    patches = sliding_window_view(bordered[:, corner:, corner:], (side, side), axis=(1, 2))
    chosen = np.ascontiguousarray(patches[:, rows * scale, cols * scale])
    blocks = chosen.reshape(len(bordered), len(rows), -1)
    if not margin:
        return blocks
    return (torch.from_numpy(blocks) @ _weights(scale, hi_scale)).numpy()


@lru_cache
def _weights(scale: int, hi_scale: int) -> torch.Tensor:
    centres = (np.arange(hi_scale) + 0.5) * scale / hi_scale + 0.5
    along = np.maximum(0, 1 - np.abs(np.arange(scale + 2)[:, None] - centres))
    return torch.tensor(np.kron(along, along), dtype=torch.float32)


def as_blocks(fine: Array, scale: int) -> Array:
    """Return a view of an HI-grid map as (LI row, LI col, row, col)."""
    return fine.reshape(fine.shape[0] // scale, scale, -1, scale).swapaxes(1, 2)
