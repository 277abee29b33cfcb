"""The benchmarks' baselines, on cases whose answers are known."""

import math

import numpy as np
import pytest
import torch
from baselines import Bayesian, Evidential, McDropout, PosteriorNetwork, RadialFlows, Softmax
from parametric_umap import fit_umap, memberships
from torch import nn


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


def passing_through(kind, **options):
    """Its input is its logits."""
    method = kind(nn.Identity(), 2, 2, **options)
    method.last.weight.copy_(torch.eye(2))
    method.last.bias.zero_()
    return method


def test_entropy_is_log_two_for_a_coin_and_nothing_for_a_certainty():
    scores = passing_through(Softmax).scores(torch.tensor([[1.0, 1], [50, 0]]))["Entropy"]
    assert scores.tolist() == pytest.approx([math.log(2), 0], abs=1e-6)


def test_dropout_of_the_one_deciding_feature_swings_between_a_coin_and_a_certainty():
    scores = passing_through(McDropout).scores(torch.tensor([[50.0, 0]]).expand(2000, 2))["MC dropout"]
    assert float(scores.mean()) == pytest.approx(0.25**2, rel=0.02)


def test_with_no_evidence_dec_is_wholly_unsure_and_its_loss_is_a_uniform_coins():
    method, x = passing_through(Evidential), torch.tensor([[-50.0, -50], [98, -50]])
    assert method.scores(x)["DEC"].tolist() == pytest.approx([1, 0.02])
    assert float(method.loss(x[:1], torch.tensor([0]))) == pytest.approx(2 * (1 / 4 + 1 / 12))


def test_each_of_postnets_densities_sums_to_one():
    flows, axis = RadialFlows(3, 2), torch.linspace(-15, 15, 601)
    for parameter in (flows.widths, flows.pulls):
        parameter.normal_(0, 0.5)
    totals = flows(torch.cartesian_prod(axis, axis)).exp().sum(dim=0) * 0.05**2
    assert totals.tolist() == pytest.approx([1] * 3, abs=0.01)


def test_postnets_evidence_is_the_count_times_the_density_and_is_gone_far_away():
    method = PosteriorNetwork(nn.Identity(), 2, torch.tensor([100, 300]), latent=2).eval()
    method.last.weight.copy_(torch.eye(2))
    method.last.bias.zero_()
    near, far = method.concentrations(torch.tensor([[0.0, 0], [40, 40]])).tolist()
    assert near == pytest.approx([1 + 100 / math.tau, 1 + 300 / math.tau], rel=1e-4)
    assert far == [1, 1]


def test_the_bayesian_network_doubts_as_much_as_its_weights_do():
    x = torch.tensor([[1.0, 0]])
    sure, unsure = (Bayesian(passing_through(Softmax), 1, spread, prior=1) for spread in (1e-6, 1000))
    assert float(sure.scores(x)["BNN"]) == pytest.approx(0, abs=1e-6)
    assert float(unsure.scores(x)["BNN"]) == pytest.approx(math.log(2), abs=0.1)
    # Only the two means of 1 differ from the prior.
    assert float(Bayesian(passing_through(Softmax), 1, spread=1, prior=1).divergence()) == pytest.approx(1)


def test_umap_weighs_neighbours_as_defined_and_keeps_two_clusters_apart():
    weights = memberships(np.array([[2.0, 3, 3, 3]]))
    assert weights[0].tolist() == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3])
    points = torch.randn(200, 20) + 3 * (torch.arange(200)[:, None] // 100)
    with torch.enable_grad():
        first, second = fit_umap(points.numpy(), 2, steps=150)(points).split(100)
    assert torch.cdist(first, second).min() > torch.pdist(first).median()
