"""Attention U-Net (Oktay et al., 2018) with a 64-value feature before its last 1 x 1 layer."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

FEATURES = 64


class ConvUnit(nn.Module):
    """Convolution, batch norm while training, ReLU."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, padding=size // 2)
        self.norm: nn.BatchNorm2d | None = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        return torch.relu_(x if self.norm is None else self.norm(x))


class RectifiedConv(nn.Conv2d):
    """Convolution and ReLU."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(super().forward(x))


def fold_batch_norm(network: nn.Module) -> None:
    """End training: merge each batch norm into its convolution, and freeze the weights."""
    network.eval()
    for unit in list(network.modules()):
        if isinstance(unit, ConvUnit) and unit.norm is not None:
            unit.conv = fuse_conv_bn_eval(unit.conv, unit.norm)
            unit.norm = None
    network.requires_grad_(False)


class GateQuery(nn.Conv2d):
    """Convolution of the skip connection, plus the coarse signal, and ReLU."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 1)

    def forward(self, skip: Tensor, signal: Tensor) -> Tensor:  # type: ignore[override]
        return torch.relu_(super().forward(skip).add_(signal))


class GatedMerge(nn.Module):
    """One decoder level: the coarse signal decides how much of the skip connection passes."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow = ConvUnit(coarse, fine, 1)
        self.query = GateQuery(fine)
        self.attention = nn.Conv2d(fine, 1, 1)
        self.merge = ConvUnit(fine, fine)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        signal = functional.interpolate(self.narrow(coarse), scale_factor=2.0)
        gate = torch.sigmoid(self.attention(self.query(skip, signal)))
        merged: Tensor = self.merge(torch.addcmul(signal, skip, gate))
        return merged


class AttentionUNet(nn.Module):
    def __init__(self, inputs: int, classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = tuple(widths)
        first = nn.Sequential(ConvUnit(inputs, widths[0]), ConvUnit(widths[0], widths[0]))
        deeper = (
            nn.Sequential(nn.AvgPool2d(2), ConvUnit(fine, coarse), ConvUnit(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.encoder = nn.ModuleList([first, *deeper])
        self.decoder = nn.ModuleList(GatedMerge(coarse, fine) for coarse, fine in pairwise(widths[::-1]))
        self.feature = ConvUnit(widths[0], FEATURES, 1)
        self.classifier = nn.Conv2d(FEATURES, classes, 1)

    @property
    def grid(self) -> int:
        """Return the pooling grid. Inputs are a multiple of this on each side."""
        return int(2 ** (len(self.widths) - 1))

    @property
    def reach(self) -> int:
        """Return how many pixels beyond a window cut on the pooling grid can affect what is inside it."""
        return 5 * self.grid - 2

    @property
    def class_rows(self) -> slice:
        """Return the rows of the last layer that give each class's logit."""
        return slice(None)

    def encode(self, x: Tensor) -> list[Tensor]:
        blocks = []
        for block in self.encoder:
            x = block(x)
            blocks.append(x)
        return blocks

    def merge(self, blocks: Sequence[Tensor]) -> Tensor:
        x = blocks[-1]
        skips = reversed(blocks[:-1])
        for level, skip in zip(self.decoder, skips, strict=True):
            x = level(x, skip)
        return x

    def decode(self, blocks: Sequence[Tensor]) -> Tensor:
        """Return the feature of each pixel, from the output of every encoder block."""
        features: Tensor = self.feature(self.merge(blocks))
        return features

    def logits(self, outputs: Tensor, x: Tensor, centres_only: bool = False) -> Tensor:
        """Return (class, row, col) logits, from the last layer's (channel, row, col) and the input there."""
        return outputs

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.decode(self.encode(x)))
        return logits
