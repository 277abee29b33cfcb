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

_MOST_FITTED = 8000
_BALANCE = 0.5  # classes are weighted by their share of the strokes to the minus this
_RIDGE = 1e-3
_HIDDEN = 64
_STEPS = 700
_BATCH = 256
_FOLDS = 3
_CLEAR_LEAD = 0.02  # of F1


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
        """Each pixel's class, and its doubt from 0 to 1: how near the second class comes to the first."""
        flat = torch.from_numpy(features.reshape(-1, features.shape[-1]))
        chances = torch.cat(
            [self.logits(own).T.contiguous().softmax(dim=0) for own in flat.split(2**14)], dim=1
        )
        best, chosen = chances.max(dim=0)
        second = chances.scatter(0, chosen[None], 0).amax(dim=0)
        classes = self.values[chosen.numpy()] * ~np.isnan(best.numpy())
        return classes.reshape(features.shape[:-1]), (1 - best + second).numpy().reshape(features.shape[:-1])


def fit_linear(examples: Examples) -> Classifier | None:
    """None until two classes have been painted."""
    values = np.unique(examples.labels)
    if len(values) < 2:
        return None
    features, labels, weights = _tensors(examples, values)
    linear = nn.utils.skip_init(nn.Linear, features.shape[1], len(values))
    assert isinstance(linear, nn.Linear)
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    spread = features.std(dim=0, correction=0)
    found = Classifier(values, features.mean(dim=0), spread + 0.05 * spread.mean() + 1e-6, linear)
    standard = (features - found.centre) / found.spread
    minimise(
        list(linear.parameters()),
        lambda: (
            functional.cross_entropy(linear(standard), labels, weights)
            + _RIDGE * linear.weight.square().sum()
        ),
    )
    return found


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
    found = Classifier(start.values, start.centre, start.spread, start.linear, network)
    generator = torch.Generator().manual_seed(0)

    def losses() -> Iterator[Tensor]:
        for batch in torch.randint(len(labels), (_STEPS, _BATCH), generator=generator):
            noise = 0.15 * start.spread * torch.randn(_BATCH, features.shape[1], generator=generator)
            yield functional.cross_entropy(
                found.logits(features[batch] + noise), labels[batch], weights, label_smoothing=0.01
            )

    optimise(network.parameters(), losses(), _STEPS, progress, rate=5e-3, decay=0.3)
    return found


def better_network(examples: Examples, linear: Classifier, progress: Progress = silent) -> Classifier | None:
    """The network, if it beats the linear classifier on strokes that both were fitted without."""
    places = np.unique(examples.places, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(places.max() + 1)[places] % _FOLDS
    counts = np.zeros((2, len(linear.values), len(linear.values)), int)
    for fold in range(_FOLDS):
        seen = examples.some(folds != fold)
        unseen = examples.some(folds == fold)
        if (start := fit_linear(seen)) is None or not len(unseen.labels):
            return None
        own = part(progress, fold / (_FOLDS + 1), (fold + 1) / (_FOLDS + 1), "Trying the network")
        for total, classifier in zip(counts, (start, fit_network(seen, start, own)), strict=True):
            truth, answers = (
                np.searchsorted(linear.values, each) + 1
                for each in (unseen.labels, classifier(unseen.features)[0])
            )
            total += confusion(truth, answers, len(linear.values))
    if macro_f1(counts[1]) < macro_f1(counts[0]) + _CLEAR_LEAD:
        return None
    return fit_network(examples, linear, part(progress, _FOLDS / (_FOLDS + 1), 1, "Training the network"))


def _tensors(examples: Examples, values: Array) -> tuple[Tensor, Tensor, Tensor]:
    """A large class is thinned first, so that a single stroke of a rare one is kept whole."""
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
