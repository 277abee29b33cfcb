"""AU: the entropy of the class probabilities, divided by log(classes) so that it runs from 0 to 1."""

import math

from torch import Tensor

BITS = math.log2(math.e)  # in a logit's unit; torch is quicker in base 2
_LEAST_BITS = -86  # denormal numbers are slow


def probabilities_and_entropy(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the probabilities and AU of (class, ...) logits."""
    return from_bits_behind((logits - logits.amax(dim=0)).mul_(BITS))


def from_bits_behind(behind: Tensor) -> tuple[Tensor, Tensor]:
    """Return the probabilities and AU, from the logits less the winner's, in bits. Those are overwritten."""
    # This is done by hand, since torch's softmax over a first axis takes twice as long on a CPU.
    probabilities = behind.clamp_(min=_LEAST_BITS).exp2()
    total = probabilities.sum(dim=0)
    probabilities.mul_(total.reciprocal())
    entropy = total.log2().sub_(behind.mul_(probabilities).sum(dim=0))
    return probabilities, entropy.div_(math.log2(max(2, len(behind)))).clamp_(0, 1)
