"""AU: the entropy of the class probabilities, divided by log(classes) so that it runs from 0 to 1."""

import math

import torch
from torch import Tensor


def probabilities_and_entropy(logits: Tensor) -> tuple[Tensor, Tensor]:
    """From (class, ...) logits."""
    logs = torch.log_softmax(logits, dim=0)
    probabilities = logs.exp()
    entropy = logs.mul_(probabilities).sum(dim=0) / -math.log(max(2, len(logits)))
    return probabilities, entropy.clamp_(0, 1)
