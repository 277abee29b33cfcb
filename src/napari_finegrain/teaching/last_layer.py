"""Refitting a network's last layer to new labels, while its answers on familiar tissue are held in place."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn

from ..core.arrays import Array
from ..networks.optimise import minimise
from ..networks.unet import FEATURES, AttentionUNet
from ..uncertainty.distances import Mahalanobis
from .lessons import Examples

_ABSENT = -30.0  # the logit of a class that the layer does not know yet
_LESSON_WEIGHT = 0.5  # against all the held tissue together, once there is plenty
_PLENTY = 60.0  # LI pixels
_RIDGE = 0.02
_MOST_CENTROIDS = 12
_PIXELS_PER_CENTROID = 8


@dataclass(frozen=True, eq=False)
class Layer:
    """Turns an LI pixel's feature into its classes' logits."""

    weights: Tensor  # (class, feature)
    bias: Tensor

    @classmethod
    def of(cls, network: AttentionUNet) -> Layer:
        assert network.classifier.bias is not None
        rows = network.class_rows
        return cls(network.classifier.weight.flatten(1)[rows].clone(), network.classifier.bias[rows].clone())

    def __call__(self, features: Array | Tensor) -> Tensor:
        return torch.addmm(self.bias, torch.as_tensor(features).float(), self.weights.T)

    def widened(self, classes: int) -> Layer:
        more = classes - len(self.bias)
        weights = torch.cat([self.weights, self.weights.mean(dim=0).expand(more, -1)])
        return Layer(weights, torch.cat([self.bias, torch.full((more,), _ABSENT)]))

    def put_in(self, network: AttentionUNet) -> AttentionUNet:
        network = copy.deepcopy(network)
        rows = network.class_rows
        if len(self.bias) > len(network.classifier.weight[rows]):
            wider = nn.utils.skip_init(nn.Conv2d, FEATURES, len(self.bias), 1)
            network.classifier = wider.requires_grad_(False)
        assert network.classifier.bias is not None
        network.classifier.weight[rows, :, 0, 0] = self.weights
        network.classifier.bias[rows] = self.bias
        return network.half().float()  # as the model file will hold it


def refitted(layer: Layer, examples: Examples, held: Array, held_weights: Array) -> Layer:
    """Return the layer fitted to the examples. `held` are (pixel, feature) whose answers should stay."""
    known = len(layer.bias)
    classes = examples.shares.shape[1]
    new = torch.from_numpy(examples.features)
    old = torch.from_numpy(held).float()
    wide = layer.widened(classes)
    shares = torch.from_numpy(examples.shares)
    held_shares = torch.from_numpy(held_weights / held_weights.sum()).float()
    stay = wide(old).softmax(dim=1) * held_shares[:, None]
    amount = float(shares.sum())
    targets = torch.cat([shares * _LESSON_WEIGHT / (amount + _PLENTY), stay])
    # The change is fitted on whitened features: it is then cheapest where familiar tissue varies least.
    centre = old.mean(dim=0)
    variances, axes = torch.linalg.eigh(torch.cov(old.T))
    whitener = axes / (variances + 0.01 * variances.mean()).sqrt()
    features = torch.cat([new, old])
    start = Layer(wide.weights, torch.cat([layer.bias, layer.bias.mean().expand(classes - known)]))
    before = start(features)
    white = (features - centre) @ whitener
    change = torch.zeros(FEATURES, classes, requires_grad=True)
    shift = torch.zeros(classes, requires_grad=True)
    # A new class starts from nothing, and needs more freedom than an old one.
    ridge = torch.tensor([_RIDGE] * known + [_RIDGE / 30] * (classes - known))

    def loss() -> Tensor:
        log_probabilities = (before + torch.addmm(shift, white, change)).T.contiguous().log_softmax(dim=0)
        return (ridge * change.square()).sum() - (targets.T * log_probabilities).sum()

    minimise([change, shift], loss, 60 if classes == known else 200)
    weights = (whitener @ change.detach()).T
    return Layer(start.weights + weights, start.bias + shift.detach() - weights @ centre)


def familiar_with(distance: Mahalanobis, examples: Examples, tau_eu: float) -> Mahalanobis:
    """Return the distance with more centroids, among the labelled pixels that were unfamiliar."""
    strange = examples.features[(examples.eu >= tau_eu) & (examples.shares.sum(axis=1) >= 0.5)]
    if not len(strange):
        return distance
    white = (strange - distance.centre) @ distance.whitener
    distinct = len(np.unique(white, axis=0))
    count = min(_MOST_CENTROIDS, math.ceil(distinct / _PIXELS_PER_CENTROID))
    centroids = KMeans(count, n_init=1, random_state=0).fit(white).cluster_centers_
    return replace(distance, centroids=np.vstack([distance.centroids, centroids]).astype(np.float32))
