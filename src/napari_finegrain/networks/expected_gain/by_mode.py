"""Predicts, from the survey alone, how right and how certain each mode would be at each pixel."""

import torch
from torch import Tensor, nn

from ..unet import FEATURES

_HIDDEN = 32


class GainRegressor(nn.Module):
    """The share of a pixel that a mode gets right is the sum over classes of
    (the class's true share) x (the mode's recall of it there). Both factors are learned."""

    centre: Tensor
    spread: Tensor

    def __init__(self, modes: int, classes: int) -> None:
        super().__init__()
        self.modes = modes
        self.classes = classes
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.from_features = nn.Parameter(0.03 * torch.randn(_HIDDEN, FEATURES))
        self.from_answer = nn.Parameter(0.3 * torch.randn(_HIDDEN, 2 * classes + 1))
        self.hidden_bias = nn.Parameter(torch.zeros(_HIDDEN, 1))
        self.out = nn.Parameter(0.03 * torch.randn(classes + modes * classes + modes, _HIDDEN))
        self.out_bias = nn.Parameter(torch.zeros(len(self.out), 1))

    def forward(
        self, features: Tensor, probabilities: Tensor, chosen: Tensor, au: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits of the true shares, the recalls and the certainty.

        They are (class, pixel), (mode, class, pixel) and (mode, pixel).
        The inputs are (pixel, feature), (class, pixel), the one-hot (class, pixel) answer, and (pixel,).
        """
        weights = self.from_features / self.spread
        hidden = torch.addmm(self.hidden_bias - (weights @ self.centre)[:, None], weights, features.T)
        hidden = torch.addmm(hidden, self.from_answer, torch.cat([probabilities, chosen, au[None]]))
        out = torch.addmm(self.out_bias, self.out, torch.relu_(hidden))
        shares, recalls, certain = out.split([self.classes, self.modes * self.classes, self.modes])
        return shares + (probabilities + 1e-4).log(), recalls.view(self.modes, self.classes, -1), certain

    def expect(
        self, features: Tensor, probabilities: Tensor, chosen: Tensor, au: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the share of each pixel that is of each class and got right, and the share that is certain.

        They are (mode, class, pixel) and (mode, pixel).
        """
        shares, recalls, certain = self(features, probabilities, chosen, au)
        return recalls.sigmoid_().mul_(shares.softmax(dim=0)), certain.sigmoid_()
