"""The grid on which the re-scan network works, whatever the pixel size of its scans.

A cell is a square of HI pixels. A few polynomial terms describe what lies inside it, both for a fine scan
going in and for the classes coming out. So the network answers on the HI grid without running on it.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array
from ...scan.tensors import block_sums, enlarged, has_gaps

_USUAL_SIDE = 5  # HI pixels


@dataclass(frozen=True)
class Cells:
    hi_scale: int

    @cached_property
    def scale(self) -> int:
        """Return how many cells lie along an LI pixel."""
        wanted = max(2, self.hi_scale / _USUAL_SIDE)
        whole = [count for count in range(1, self.hi_scale + 1) if self.hi_scale % count == 0]
        return min(whole, key=lambda count: abs(math.log(count / wanted)))

    @property
    def side(self) -> int:
        """Return how many HI pixels lie along a cell."""
        return self.hi_scale // self.scale

    @cached_property
    def terms(self) -> list[tuple[int, int]]:
        """Return each term's degree down and across. The first term is the mean."""
        degrees = range(self.side // 2 + 1)
        return [(down, across) for down in degrees for across in degrees if down + across in degrees]

    @property
    def details(self) -> int:
        """Return how many values describe one band inside a cell: the terms but the mean, and its spread."""
        return len(self.terms) if self.side > 1 else 0

    @cached_property
    def basis(self) -> Tensor:
        """Return each term's values, as (term, HI pixel of a cell in reading order)."""
        along = _polynomials(self.side)
        products = [np.kron(along[down], along[across]) for down, across in self.terms]
        return torch.tensor(np.stack(products), dtype=torch.float32)

    def describe(self, scan: Tensor, scale: int) -> tuple[Tensor, Tensor | None]:
        """Return the (band, row, col) means, on the cells, of a scan with `scale` pixels along an LI pixel.

        If it is finer than they are, also return its (band, detail, row, col).
        Gaps take their LI pixel's mean.
        """
        if has_gaps(scan):
            missing = scan.isnan()
            around = block_sums(scan.nan_to_num(), scale) / block_sums((~missing).float(), scale).clamp(min=1)
            scan = enlarged(around, scale).where(missing, scan)
        if self.scale % scale == 0:
            return enlarged(scan, self.scale // scale), None
        values = scan.contiguous()
        weights = _weights(self, scale).to(scan.device)
        terms = _weighted(values, weights)
        means = terms[:, 0, 0]
        if scale < self.scale:
            return means, None
        spread = (_weighted(values**2, weights[:1])[:, 0, 0] - means**2).clamp(min=0).sqrt()
        finer_terms = [terms[:, down, across] for down, across in self.terms[1:]]
        return means, torch.stack([*finer_terms, spread], 1)

    def flipped(self, details: Tensor) -> Tensor:
        """Return the (..., detail, row, col) of the scan with its columns reversed."""
        signs = details.new_tensor([*((-1) ** across for _, across in self.terms[1:]), 1])
        return details.flip(-1).mul_(signs[:, None, None])

    def transposed(self, details: Tensor) -> Tensor:
        # The details lack the first term, which is the mean, and end with the spread.
        order = [self.terms.index((across, down)) - 1 for down, across in self.terms[1:]]
        order.append(-1)
        return details[..., order, :, :].swapaxes(-1, -2)

    def on_hi_grid(self, values: Tensor) -> Tensor:
        """Return the HI grid, from (..., row, col, HI pixel of the cell) values."""
        *lead, rows, cols, _ = values.shape
        blocks = values.view(*lead, rows, cols, self.side, self.side).transpose(-3, -2)
        return blocks.reshape(*lead, rows * self.side, cols * self.side)


def _polynomials(side: int) -> Array:
    """Return (degree, pixel) polynomials that are orthogonal, each with a mean square of 1."""
    powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, side), side // 2)
    orthogonal, triangle = np.linalg.qr(powers)
    return np.asarray((orthogonal * np.sign(np.diag(triangle))).T * math.sqrt(side))


@lru_cache
def _weights(cells: Cells, scale: int) -> Tensor:
    """Return the (degree, cell, pixel of the scan) weights along one LI pixel."""
    common = np.eye(scale).repeat(cells.hi_scale, axis=0)
    overlaps = common.reshape(cells.scale, cells.side, scale, scale).mean(axis=2)
    weights = np.einsum("dh,chp->dcp", _polynomials(cells.side) / cells.side, overlaps)
    return torch.tensor(weights, dtype=torch.float32)


def _weighted(values: Tensor, weights: Tensor) -> Tensor:
    """Return each cell's weighted sums, as (band, degree down, degree across, row, col)."""
    bands, height, width = values.shape
    degrees, cells, scale = weights.shape
    rows = height // scale
    cols = width // scale
    flat = weights.reshape(-1, scale)
    down = flat @ values.view(bands * rows, scale, width)
    both = (down.view(-1, scale) @ flat.T).view(bands, rows, degrees, cells, cols, degrees, cells)
    return both.permute(0, 2, 5, 1, 3, 4, 6).reshape(bands, degrees, degrees, rows * cells, cols * cells)
