"""From painted pixels to a classifier: a linear one at once, and a network once that does better."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.arrays import Array
from ..core.metrics import confusion, macro_f1
from ..core.progress import Progress, part, silent
from ..networks.optimise import minimise, optimise

_MOST_FITTED = 8000  # pixels, of all classes together
_BALANCE = 0.5  # classes are weighted by their share of the strokes to the minus this
_RIDGE = 1e-3
_HIDDEN = 64  # units
_STEPS = 700
_BATCH = 256  # pixels
_FOLDS = 3
_CLEAR_LEAD = 0.02  # of F1, by which the network must beat the linear classifier


@dataclass(frozen=True, eq=False)
class Examples:
    features: Array  # (pixel, feature)
    labels: Array  # the classes' values
    places: Array  # the same for pixels that lie close together, which are held out together

    def some(self, chosen: Array) -> Examples:
        return Examples(self.features[chosen], self.labels[chosen], self.places[chosen])


@dataclass(frozen=True, eq=False)
class Classifier:
    values: Array  # of the classes that it knows
    centre: Tensor
    spread: Tensor
    linear: nn.Linear
    network: nn.Module | None = None  # which corrects the linear answer

    def logits(self, features: Tensor) -> Tensor:
        standard = (features - self.centre) / self.spread
        logits: Tensor = self.linear(standard)
        return logits if self.network is None else logits + self.network(standard)

    @torch.no_grad()
    def __call__(self, features: Array) -> tuple[Array, Array]:
        """Return each pixel's class, and its doubt from 0 to 1: how near the second class is to the first."""
        shape = features.shape[:-1]
        flat = torch.from_numpy(features.reshape(-1, features.shape[-1]))
        parts = [self.logits(pixels).T.contiguous().softmax(dim=0) for pixels in flat.split(2**14)]
        chances = torch.cat(parts, dim=1)
        best, chosen = chances.max(dim=0)
        second = chances.scatter(0, chosen[None], 0).amax(dim=0)
        classes = self.values[chosen.numpy()] * ~np.isnan(best.numpy())
        doubt = (1 - best + second).numpy()
        return classes.reshape(shape), doubt.reshape(shape)


def fit_linear(examples: Examples) -> Classifier | None:
    """Return a linear classifier, or None until two classes have been painted."""
    values = np.unique(examples.labels)
    if len(values) < 2:
        return None
    features, labels, weights = _tensors(examples, values)
    linear = nn.utils.skip_init(nn.Linear, features.shape[1], len(values))
    assert isinstance(linear, nn.Linear)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    spread = features.std(dim=0, correction=0)
    classifier = Classifier(values, features.mean(dim=0), spread + 0.05 * spread.mean() + 1e-6, linear)
    standard = (features - classifier.centre) / classifier.spread

    def loss() -> Tensor:
        error = functional.cross_entropy(linear(standard), labels, weights)
        return error + _RIDGE * linear.weight.square().sum()

    minimise(list(linear.parameters()), loss)
    return classifier


def fit_network(examples: Examples, start: Classifier, progress: Progress = silent) -> Classifier:
    features, labels, weights = _tensors(examples, start.values)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = nn.Sequential(
            nn.Linear(features.shape[1], _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, len(start.values)),
        )
    classifier = Classifier(start.values, start.centre, start.spread, start.linear, network)
    generator = torch.Generator().manual_seed(0)

    def losses() -> Iterator[Tensor]:
        for batch in torch.randint(len(labels), (_STEPS, _BATCH), generator=generator):
            noise = 0.15 * start.spread * torch.randn(_BATCH, features.shape[1], generator=generator)
            yield functional.cross_entropy(
                classifier.logits(features[batch] + noise), labels[batch], weights, label_smoothing=0.01
            )

    optimise(network.parameters(), losses(), _STEPS, progress, rate=5e-3, decay=0.3)
    return classifier


def better_network(examples: Examples, linear: Classifier, progress: Progress = silent) -> Classifier | None:
    """Return the network, if it beats the linear classifier on strokes that both were fitted without."""
    places = np.unique(examples.places, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(places.max() + 1)[places] % _FOLDS
    class_count = len(linear.values)
    linear_counts = np.zeros((class_count, class_count), int)
    network_counts = np.zeros((class_count, class_count), int)
    for fold in range(_FOLDS):
        seen = examples.some(folds != fold)
        unseen = examples.some(folds == fold)
        start = fit_linear(seen)
        if start is None or not len(unseen.labels):
            return None
        trying = part(progress, fold / (_FOLDS + 1), (fold + 1) / (_FOLDS + 1), "Trying the network")
        linear_counts += _confusion_on(unseen, start, linear.values)
        network_counts += _confusion_on(unseen, fit_network(seen, start, trying), linear.values)
    if macro_f1(network_counts) < macro_f1(linear_counts) + _CLEAR_LEAD:
        return None
    return fit_network(examples, linear, part(progress, _FOLDS / (_FOLDS + 1), 1, "Training the network"))


def _confusion_on(examples: Examples, classifier: Classifier, values: Array) -> Array:
    classes, _ = classifier(examples.features)
    truth = np.searchsorted(values, examples.labels) + 1
    answers = np.searchsorted(values, classes) + 1
    return confusion(truth, answers, len(values))


def _tensors(examples: Examples, values: Array) -> tuple[Tensor, Tensor, Tensor]:
    """Return the features and labels to fit to, and each class's weight.

    A large class is thinned first, so that a single stroke of a rare one is kept whole.
    """
    labels = np.searchsorted(values, examples.labels)
    rng = np.random.default_rng(0)
    counts = np.bincount(labels, minlength=len(values))
    kept_shares = np.minimum(1, _MOST_FITTED / len(values) / counts.clip(1))
    kept = rng.random(len(labels)) < kept_shares[labels]
    weights = (counts / counts.sum()).clip(1e-3) ** -_BALANCE / kept_shares
    return (
        torch.from_numpy(examples.features[kept]),
        torch.from_numpy(labels[kept]),
        torch.tensor(weights).float(),
    )
