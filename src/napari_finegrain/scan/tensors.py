"""For steps that are written once, in torch, and run wherever their values lie.

torch is imported only when one is called, so that the dock and the readers start without it.
"""

from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array

if TYPE_CHECKING:
    from torch import Tensor


def as_tensor(values: Array | Tensor) -> Tensor:
    """Return a float32 tensor, which shares an array's memory if it can."""
    import torch

    if isinstance(values, torch.Tensor):
        return values.float()
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"]))


def like[Values: (Array, Tensor)](original: Values, result: Tensor) -> Values:
    """Return `result` as an array if `original` is one, and else as a tensor."""
    return result.numpy() if isinstance(original, np.ndarray) else result


def enlarged(values: Tensor, factor: int) -> Tensor:
    """Repeat each pixel of the last two axes."""
    if factor == 1:
        return values
    wide = values.new_empty((*values.shape, factor))
    # This is several times as fast as repeating along the last axis.
    for offset in range(factor):
        wide[..., offset] = values
    return wide.flatten(-2).repeat_interleave(factor, dim=-2)


def block_sums(values: Tensor, side: int) -> Tensor:
    """Return the sums over square blocks of the last two axes."""
    *lead, rows, cols = values.shape
    strips = values.reshape(*lead, rows // side, side, cols).sum(dim=-2)
    # This is several times as fast as summing a short last axis.
    return sum((strips[..., offset::side] for offset in range(1, side)), strips[..., ::side])


def has_gaps(values: Tensor) -> bool:
    # Summing is several times as fast as testing each value.
    return bool(values.sum().isnan())
