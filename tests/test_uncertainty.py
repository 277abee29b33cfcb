from importlib.util import find_spec

import numpy as np
import pytest
import torch
from alarm import planted_objects
from hypothesis import given
from hypothesis import strategies as st
from peers import mahalanobis_detector
from scipy import stats
from sklearn.covariance import OAS
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import napari_finegrain as fg
from napari_finegrain.evaluation.distances import fit_neighbours
from napari_finegrain.simulation.anatomy import Planted
from napari_finegrain.uncertainty.distances import fit_mahalanobis, shrunk_covariance
from napari_finegrain.uncertainty.entropy import probabilities_and_entropy
from napari_finegrain.uncertainty.thresholds import Category, Thresholds, best_tau_au


def clusters(count=900, size=64):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=count)
    mixing = np.eye(size) + 0.05 * rng.normal(size=(size, size))
    return (rng.normal(size=(count, size)) @ mixing + rng.normal(size=(3, size))[labels]).astype("f4"), labels


@pytest.mark.skipif(find_spec("pytorch_ood") is None, reason="needs the peer that scripts/test installs")
def test_eu_without_shrinkage_is_pytorch_oods_mahalanobis_score():
    features, labels = clusters()
    queries = torch.tensor(features[:200] * 1.3)
    peer = mahalanobis_detector()(None).fit_features(torch.tensor(features), torch.tensor(labels))
    theirs = (2 * len(features) * peer.predict_features(queries)).sqrt()
    np.testing.assert_allclose(fit_mahalanobis(features, labels, shrinkage=0)(queries), theirs, rtol=1e-3)


def test_shrinkage_is_scikit_learns_oas():
    residuals = clusters(100)[0].astype(float)
    np.testing.assert_allclose(
        shrunk_covariance(residuals), OAS(assume_centered=True).fit(residuals).covariance_
    )


def test_the_neighbour_distance_is_scikit_learns():
    features, labels = clusters()
    theirs = (
        NearestNeighbors(n_neighbors=100).fit(normalize(features)).kneighbors(normalize(features[:50] + 1))[0]
    )
    np.testing.assert_allclose(
        fit_neighbours(features, labels)(torch.tensor(features[:50] + 1)), theirs[:, -1], rtol=1e-4
    )


def test_au_is_scipys_entropy_over_the_log_of_the_classes():
    probabilities, au = probabilities_and_entropy(
        3 * torch.randn(6, 500, generator=torch.Generator().manual_seed(0))
    )
    np.testing.assert_allclose(au, stats.entropy(probabilities, base=6), atol=1e-6)


@given(st.integers(0, 10**6), st.booleans())
def test_no_other_tau_au_does_better(seed, as_shares):
    rng = np.random.default_rng(seed)
    au = rng.random(60)
    correct = np.append(rng.random(58) > 0.8 * au[:58], [True, False])

    def worth(tau):
        sure, doubted = (au < tau)[correct], (au >= tau)[~correct]
        return sure.mean() + doubted.mean() if as_shares else sure.sum() + doubted.sum()

    assert worth(best_tau_au(au, correct, as_shares=as_shares)) >= max(map(worth, [*au, 1])) - 1e-9


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("eu", [1, 2, 3, 4, 1, 0]), ("drue", [1, 2, 3, 2, 4, 0]), ("either", [1, 2, 3, 4, 4, 0])],
)
def test_the_categories_follow_the_table(rule, expected):
    eu, au, drue = np.array(
        [[1, 1, 1, 5, 1, np.nan], [0.1, 0.5, 0.5, 0.9, 0.1, np.nan], [0, 0, 0, 0, 2, np.nan]]
    )
    resolvable = np.array([1, 1, 0, 1, 0, 1], bool)
    assert Thresholds(5, 0.5, 2, rule).categorise(eu, au, drue, resolvable).tolist() == expected


@pytest.mark.parametrize("seed", [7, 8, 9])
def test_each_planted_region_of_an_unseen_core_gets_its_category(model, seed):
    core = fg.simulate_core(seed, plant=tuple(Planted))
    categories = fg.plan(fg.analyze(model, core.li)).sorting.categories
    wanted = Category.UAR, Category.UAR, Category.UAI, Category.UE, Category.UE
    shares = {
        kind.name: np.mean(categories[core.planted_on_li(kind)] == own)
        for kind, own in zip(Planted, wanted, strict=True)
    }
    assert min(shares.values()) >= 0.7, shares


def test_folds_and_fibres_are_found_pixel_by_pixel_though_no_band_shows_the_fibres(model):
    found = planted_objects(model, range(40, 46))
    assert found[Planted.FOLD]["EU"] >= 0.95
    assert found[Planted.FIBRE]["EU"] >= 0.95
    assert found[Planted.FIBRE]["best single band"] < 0.8


def test_with_an_empty_set_the_blind_rule_says_why(analysis):
    review = fg.plan(analysis, fg.Settings(tau_au=1))
    assert review.sorting.fractions["UAR"] == 0
    assert "no pixel is marked" in review.sorting.note


def test_drue_fits_any_chain_of_blocks():
    torch.manual_seed(0)
    blocks = [
        torch.nn.Sequential(torch.nn.Conv2d(a, b, 3, 2, 1), torch.nn.ReLU()).eval()
        for a, b in ((1, 8), (8, 16), (16, 16))
    ]
    smooth = torch.nn.functional.interpolate(torch.randn(64, 1, 3, 3), size=27, mode="bilinear")
    decoders = fg.fit_drue(blocks, smooth[:48].split(8), steps=120)
    familiar, strange = (fg.drue_map(blocks, decoders, x) for x in (smooth[48:], torch.randn(16, 1, 27, 27)))
    assert familiar.shape == (16, 27, 27)
    assert strange.mean() > 1.5 * familiar.mean()
