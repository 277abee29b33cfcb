"""What Xu et al. compare DRUE with. Each is a last layer on any body that gives (sample, feature).

In every `scores`, higher means less familiar.
"""

import math

import torch
from torch import Tensor, nn
from torch.distributions import Dirichlet, Normal, kl_divergence
from torch.func import functional_call
from torch.nn import functional

DRAWS = 20


def entropy(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(dim=-1)


class Softmax(nn.Module):
    def __init__(self, body: nn.Module, features: int, outputs: int) -> None:
        super().__init__()
        self.body, self.last = body, nn.Linear(features, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.body(x)).float()

    def loss(self, x: Tensor, labels: Tensor, done: float = 1) -> Tensor:
        """`done` is the share of training that has passed."""
        return functional.cross_entropy(self(x), labels)

    def probabilities(self, x: Tensor) -> Tensor:
        return self(x).softmax(dim=-1)

    def scores(self, x: Tensor) -> dict[str, Tensor]:
        return {"Entropy": entropy(self.probabilities(x))}


class McDropout(Softmax):
    """Gal and Ghahramani (2016), with dropout before the last layer."""

    def __init__(self, body: nn.Module, features: int, outputs: int, rate: float = 0.5) -> None:
        super().__init__(body, features, outputs)
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return self.last(functional.dropout(self.body(x), self.rate, self.training)).float()

    def scores(self, x: Tensor) -> dict[str, Tensor]:
        features = self.body(x)
        draws = [self.last(functional.dropout(features, self.rate)).softmax(dim=-1) for _ in range(DRAWS)]
        return {"MC dropout": torch.stack(draws).var(dim=0).mean(dim=-1)}


class Evidential(Softmax):
    """Deep evidential classification (Sensoy et al., 2018), with their squared loss."""

    def concentrations(self, x: Tensor) -> Tensor:
        return 1 + functional.softplus(self(x))

    def loss(self, x: Tensor, labels: Tensor, done: float = 1) -> Tensor:
        own = Dirichlet(self.concentrations(x))
        truth = functional.one_hot(labels, own.concentration.shape[-1])
        misleading = Dirichlet(truth + (1 - truth) * own.concentration)
        penalty = kl_divergence(misleading, Dirichlet(torch.ones_like(own.concentration)))
        return (((truth - own.mean) ** 2 + own.variance).sum(dim=-1) + min(1, 2 * done) * penalty).mean()

    def probabilities(self, x: Tensor) -> Tensor:
        return Dirichlet(self.concentrations(x)).mean

    def scores(self, x: Tensor) -> dict[str, Tensor]:
        own = self.concentrations(x)
        return {"DEC": own.shape[-1] / own.sum(dim=-1)}


class RadialFlows(nn.Module):
    """A normalised density for each class (Rezende and Mohamed, 2015)."""

    def __init__(self, classes: int, size: int, depth: int = 6) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.randn(depth, classes, size) / math.sqrt(size))
        self.widths, self.pulls = (nn.Parameter(torch.zeros(depth, classes, 1)) for _ in range(2))

    def forward(self, z: Tensor) -> Tensor:
        """(sample, class) log densities."""
        z, logs = z[:, None], torch.zeros(())
        for centre, width, pull in zip(self.centres, self.widths.exp(), self.pulls.exp(), strict=True):
            radius = (z - centre).norm(dim=-1, keepdim=True)
            stretch = (pull - width) / (width + radius)
            logs = logs + (z.shape[-1] - 1) * stretch.log1p() + (stretch * width / (width + radius)).log1p()
            z = z + stretch * (z - centre)
        return Normal(0.0, 1.0).log_prob(z).sum(dim=-1) + logs[..., 0]


class PosteriorNetwork(Evidential):
    """Charpentier et al. (2020). A class's evidence is its training count times its latent density."""

    def __init__(self, body: nn.Module, features: int, counts: Tensor, latent: int = 6) -> None:
        super().__init__(body, features, latent)
        self.counts, self.norm, self.flows = counts, nn.BatchNorm1d(latent), RadialFlows(len(counts), latent)

    def concentrations(self, x: Tensor) -> Tensor:
        return 1 + self.counts * self.flows(self.norm(self(x))).exp()

    def loss(self, x: Tensor, labels: Tensor, done: float = 1) -> Tensor:
        own = self.concentrations(x)
        expected = own.sum(dim=-1).digamma() - own.gather(1, labels[:, None])[:, 0].digamma()
        return (expected - 1e-5 * Dirichlet(own).entropy()).mean()

    def scores(self, x: Tensor) -> dict[str, Tensor]:
        own = self.concentrations(x)
        return {
            "PostNet, aleatoric": -Dirichlet(own).mean.amax(dim=-1),
            "PostNet, epistemic": -own.amax(dim=-1),
        }


class Bayesian(nn.Module):
    """A Gaussian over every weight, fitted by backpropagation (Blundell et al., 2015)."""

    def __init__(self, network: Softmax, samples: int, spread: float = 0.003, prior: float = 0.1) -> None:
        """`samples` is how many labels the prior is weighed against."""
        super().__init__()
        self.network, self.samples, self.prior = network, samples, prior
        self.means = {name: own for name, own in network.named_parameters() if own.ndim > 1}
        self.log_spreads = nn.ParameterList(
            torch.full_like(own, math.log(spread)) for own in self.means.values()
        )

    def forward(self, x: Tensor) -> Tensor:
        drawn = {
            name: torch.addcmul(mean, log_spread.exp(), torch.randn_like(mean))
            for (name, mean), log_spread in zip(self.means.items(), self.log_spreads, strict=True)
        }
        return functional_call(self.network, drawn, x)

    def divergence(self) -> Tensor:
        """From the prior."""
        return sum(
            ((mean**2 + (2 * own).exp()) / (2 * self.prior**2) - own + math.log(self.prior) - 0.5).sum()
            for mean, own in zip(self.means.values(), self.log_spreads, strict=True)
        )

    def loss(self, x: Tensor, labels: Tensor, done: float = 1) -> Tensor:
        fit = functional.cross_entropy(self(x), labels)
        return fit + self.divergence() / self.samples if self.training else fit

    def probabilities(self, x: Tensor) -> Tensor:
        return self.network.probabilities(x)

    def scores(self, x: Tensor) -> dict[str, Tensor]:
        """The mutual information between the weights and the class."""
        draws = torch.stack([self(x).softmax(dim=-1) for _ in range(DRAWS)])
        return {"BNN": entropy(draws.mean(dim=0)) - entropy(draws).mean(dim=0)}


def all_baselines(new_body, features: int, counts: Tensor, samples: int) -> list[nn.Module]:
    """Untrained, each on a body of its own. The first is the plain classifier."""
    classes = len(counts)
    return [
        *(kind(new_body(), features, classes) for kind in (Softmax, McDropout, Evidential)),
        PosteriorNetwork(new_body(), features, counts),
        Bayesian(Softmax(new_body(), features, classes), samples),
    ]
