"""A small network that tells sound surveys from damaged ones, region by region."""

import torch
from torch import Tensor, nn

from ..networks.unet import ConvUnit

WIDTH = 48


class ArtefactClassifier(nn.Module):
    def __init__(self, bands: int) -> None:
        super().__init__()
        self.local = nn.Sequential(
            ConvUnit(bands, 32),
            nn.AvgPool2d(2, ceil_mode=True),
            ConvUnit(32, WIDTH),
            ConvUnit(WIDTH, WIDTH, 1),
        )
        self.verdict = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def judge(self, evidence: Tensor) -> Tensor:
        """The log odds that each region is damaged, from the (region, WIDTH) means of `local` over its
        tissue."""
        odds: Tensor = self.verdict(torch.log(evidence + 0.01))
        return odds[:, 0]
