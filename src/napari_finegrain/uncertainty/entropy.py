"""AU: the entropy of the class probabilities, divided by log(classes) so that it runs from 0 to 1."""

import math

import torch
from torch import Tensor

_BITS = math.log2(math.e)  # torch is quicker in base 2
_LEAST_LOG = -86  # denormal numbers are slow


def probabilities_and_entropy(logits: Tensor) -> tuple[Tensor, Tensor]:
    """From (class, ...) logits."""
    # By hand, since torch's softmax over a first axis takes twice as long on a CPU.
    logs = torch.add(logits.amax(dim=0).mul_(-_BITS), logits, alpha=_BITS).clamp_(min=_LEAST_LOG)
    probabilities = logs.exp2()
    total = probabilities.sum(dim=0)
    entropy = total.log2().sub_(logs.mul_(probabilities.div_(total)).sum(dim=0))
    return probabilities, entropy.div_(math.log2(max(2, len(logits)))).clamp_(0, 1)
