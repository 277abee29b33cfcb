import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, f1_score
from support import SAMPLE, altered, finegrain, saved_map, written

import napari_finegrain as fg
from napari_finegrain.core import metrics
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.simulation.cohort import write_cohort


@given(st.integers(0, 10**6), st.integers(2, 7))
def test_f1_is_scikit_learns(seed, classes):
    labels, answers = np.random.default_rng(seed).integers(0, classes + 1, (2, 30)).astype(np.uint8)
    counts = metrics.confusion(labels, answers, classes)
    both = (labels > 0) & (answers > 0)
    np.testing.assert_array_equal(
        counts, confusion_matrix(labels[both], answers[both], labels=range(1, classes + 1))
    )
    assert metrics.macro_f1(counts) == pytest.approx(f1_score(labels[both], answers[both], average="macro"))


def test_reliability_is_scikit_learns_calibration_curve():
    rng = np.random.default_rng(0)
    confidence = rng.random(5000)
    correct = rng.random(5000) < confidence**2
    accuracy, mean = calibration_curve(correct, confidence, n_bins=15, strategy="uniform")
    bins = metrics.reliability(confidence, correct)
    np.testing.assert_allclose(bins[1:] / bins[0], [mean, accuracy])
    assert metrics.ece(bins) == pytest.approx(np.average(np.abs(mean - accuracy), weights=bins[0]))
    assert metrics.aucc(~correct, confidence, correct, steps=1) == pytest.approx(metrics.ece(bins))


def test_evaluation_scores_the_very_maps_that_a_batch_writes(cohort, tmp_path):
    finegrain("evaluate", SAMPLE, "--cores", cohort, "-o", tmp_path / "e", "--budget", "1%", "--quick")
    finegrain("batch", SAMPLE, cohort, "-o", tmp_path / "b", "--budget", "1%", "--share-budget")
    cores = fg.read_cores(cohort).cores
    labels = np.concatenate([fg.read_labels(core.labels).ravel() for core in cores])
    fused = np.concatenate([saved_map(tmp_path / "b" / core.name, "fused").ravel() for core in cores])
    both = (labels > 0) & (fused > 0)
    gain = json.loads((tmp_path / "e" / "metrics.json").read_text("utf-8"))["policies"]["gain"]
    assert gain["f1"] == pytest.approx(100 * f1_score(labels[both], fused[both], average="macro"), abs=0.01)
    assert gain["f1_interval"][0] <= gain["f1"] <= gain["f1_interval"][1]


def test_several_models_give_spreads_and_an_ensemble_and_seen_cores_are_left_out(cohort, tmp_path):
    for seed in (0, 1):
        fg.train(
            cohort,
            tmp_path / f"{seed}",
            fg.TrainOptions(seed=seed, steps=25, modes=(), calibration_pixels=600),
        )
    new = fg.read_cores(write_cohort(tmp_path / "new", (50, 51), side=28))
    seen = fg.read_cores(cohort).cores[0]
    hi = fg.read_stack(seen.hi)
    disguised = replace(
        seen,
        name="$disguised^",
        patient="x",
        hi=written(tmp_path / "other.ome.tif", altered(hi, lambda x: x[::-1], bands=hi.bands[::-1])),
    )
    write_cores(new.path, [replace(new.cores[0], name="$a^$"), new.cores[1], disguised], new.classes)
    run = finegrain("evaluate", tmp_path / "0", tmp_path / "1", "--cores", new.path, "-o", tmp_path / "e")
    found = json.loads((tmp_path / "e" / "metrics.json").read_text("utf-8"))
    assert found["left_out"] == ["$disguised^"]
    assert "$disguised^" in run.err
    assert found["cores"] == 2
    assert found["li"]["f1_sd"] > 0
    assert len(found["variants"]) == 6
    assert found["variants"]["the default"]["blind_f1"] == pytest.approx(found["blind_f1"])
    assert found["faults"]["dead band"]["auroc"] == 1
    assert all(
        point["cost"] <= point["allowed"] + 1e-6
        for policy in found["policies"].values()
        for point in policy["curve"]
    )
    assert "deep ensemble of 2" in (tmp_path / "e" / "report.html").read_text("utf-8")
    shutil.rmtree(tmp_path / "e")
    assert (
        "used in training"
        in finegrain("evaluate", tmp_path / "0", "--cores", cohort, "-o", tmp_path / "e", status=2).err
    )
