"""Predicts how much any further scan, of any bands at any pixel size, would mend each pixel's answer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..unet import FEATURES

_HIDDEN = 64
_DOUBTS = 4


class Doubts(NamedTuple):
    """A pixel has a few doubts. Each has something at stake, and its own bands that settle it."""

    stakes: Tensor  # (pixel, doubt, class): accuracy, half to the class missed and half to that called
    certainty: Tensor  # (pixel, doubt)
    evidence: Tensor  # (pixel, doubt, band x scale): what each step to finer pixels of a band adds
    right: Tensor  # (pixel,) the log odds that the present answer is right


class ScanGain(nn.Module):
    centre: Tensor
    spread: Tensor
    correction: Tensor  # held-out patients' real gain, over the predicted one

    def __init__(self, bands: int, scales: Sequence[int], classes: int) -> None:
        super().__init__()
        self._scales = tuple(scales)
        self._sizes = (classes, 1, bands * len(scales))
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("correction", torch.ones(1))
        self.hidden = nn.Sequential(
            nn.Linear(FEATURES + classes + 1 + bands * len(scales), _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(),
        )
        self.out = nn.Linear(_HIDDEN, _DOUBTS * sum(self._sizes) + 1)

    def steps(self, scales: Tensor) -> Tensor:
        """Return which steps a scan with these (..., band) scales takes, as (..., band x scale)."""
        learned = torch.tensor(self._scales, device=scales.device)
        return (scales[..., None] >= learned).flatten(-2).float()

    def forward(self, features: Tensor, probabilities: Tensor, au: Tensor, held: Tensor) -> Doubts:
        """Return each pixel's doubts.

        The inputs are (pixel, feature), (pixel, class), (pixel,) and the (pixel, band) scales that are held.
        """
        taken = self.steps(held)
        x = torch.cat([(features - self.centre) / self.spread, 2 * probabilities, 4 * au[:, None], taken], 1)
        out = self.out(self.hidden(x))
        stakes, certainty, evidence = out[:, 1:].unflatten(1, (_DOUBTS, -1)).split(self._sizes, dim=2)
        return Doubts(
            stakes=torch.sigmoid(stakes - 4) * self.correction,
            certainty=certainty[..., 0] / _DOUBTS,
            evidence=functional.softplus(evidence - 2) * (1 - taken[:, None]),
            right=out[:, 0],
        )

    def settled(self, doubts: Doubts, scans: Tensor) -> Tensor:
        """Return how far each scan settles each doubt, from 0 to 1, as (pixel, doubt, scan).

        The scans' scales are (scan, band) or (pixel, scan, band).
        """
        return -torch.expm1(-(doubts.evidence @ self.steps(scans).mT))
