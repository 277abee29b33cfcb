"""AU: the entropy of the class probabilities, divided by log(classes) so that it runs from 0 to 1."""

import math

from torch import Tensor

_LEAST_LOG = -60  # denormal numbers are slow


def probabilities_and_entropy(logits: Tensor) -> tuple[Tensor, Tensor]:
    """From (class, ...) logits."""
    # By hand, since torch's softmax over a first axis takes twice as long on a CPU.
    logs = (logits - logits.amax(dim=0)).clamp_(min=_LEAST_LOG)
    probabilities = logs.exp()
    total = probabilities.sum(dim=0)
    entropy = total.log().sub_(logs.mul_(probabilities.div_(total)).sum(dim=0))
    return probabilities, entropy.div_(math.log(max(2, len(logits)))).clamp_(0, 1)
