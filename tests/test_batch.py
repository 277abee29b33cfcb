import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from distributed import LocalCluster
from support import MAPS, SAMPLE, altered, finegrain, saved_map, summary, table, written

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.review.marks import Marks
from napari_finegrain.review.reviewer import Reviewer
from napari_finegrain.store.opening import open_review


@pytest.fixture
def cores(cohort, tmp_path):
    return shutil.copytree(cohort.parent, tmp_path / "cores") / "cores.csv"


def test_a_batch_redoes_only_what_changed_and_keeps_a_persons_work(cores, tmp_path):
    out = tmp_path / "out"
    assert "4 analysed" in finegrain("batch", SAMPLE, cores, "-o", out).out
    assert len(list(out.rglob("*.finegrain"))) == 1
    assert len(table(out / "plan.csv")) == sum(len(table(path)) for path in out.glob("*/plan.csv"))
    shutil.rmtree(out / "simulated20")
    li = cores.with_name("simulated21_li.ome.tif")
    written(li, altered(fg.read_stack(li), lambda x: x * 1.01))
    cores.with_name("simulated22_li.ome.tif").touch()
    assert "2 analysed, 2 unchanged" in finegrain("batch", SAMPLE, cores, "-o", out).out
    case = open_review(out / "simulated23")
    fg.save_review(Reviewer().review(replace(case, marks=Marks(core_excluded="torn"))), out / "simulated23")
    assert "4 analysed" in finegrain("batch", SAMPLE, cores, "-o", out, "--budget", "1%").out
    assert summary(out / "simulated23")["settings"]["budget"]["amount"] == 1
    last = table(out / "cohort.csv")[-1]
    assert (last["status"], last["reviewed_other_mm2"], last["excluded_mm2"]) == (
        "excluded",
        "0.0",
        last["tissue_mm2"],
    )


def test_a_bad_core_fails_alone_and_names_stay_text(cores, tmp_path):
    known = fg.read_cores(cores)
    rows = [
        replace(core, name=name, patient=patient)
        for core, name, patient in zip(
            known.cores, ("<b>x</b>", "=1+1", "..", "bad"), ("007", "007", "7", "7"), strict=True
        )
    ]
    rows[3].li.write_bytes(b"II*\0 broken")
    write_cores(cores, [*rows, replace(rows[0], name="empty", li=None, patient="8")], known.classes)
    run = finegrain("batch", SAMPLE, cores, "-o", tmp_path / "out", status=1)
    cohort = table(tmp_path / "out" / "cohort.csv")
    patients = table(tmp_path / "out" / "patients.csv")
    assert "Error in bad" in run.err
    assert [row["status"] for row in cohort] == ["analysed"] * 3 + ["failed"] * 2
    assert [row["core"] for row in cohort[:2]] == ["<b>x</b>", "'=1+1"]
    assert not (tmp_path / "summary.json").exists()
    assert [(row["patient"], row["failed_cores"]) for row in patients] == [
        ("007", "0"),
        ("7", "1"),
        ("8", "1"),
    ]
    assert float(patients[0]["fused_other_mm2"]) == pytest.approx(
        sum(float(row["fused_other_mm2"]) for row in cohort[:2])
    )
    assert not any("<b>x" in page.read_text("utf-8") for page in (tmp_path / "out").glob("*/*.html"))


@pytest.mark.parametrize("policy", ["gain", "uar", "random"])
def test_a_shared_budget_is_spent_where_it_pays(cores, tmp_path, policy):
    percent = 0.2 if policy == "gain" else 10
    finegrain(
        "batch",
        SAMPLE,
        cores,
        "-o",
        tmp_path / "out",
        "--share-budget",
        "--budget",
        f"{percent}%",
        "--policy",
        policy,
        "--tile-um",
        "11",
    )
    spent = np.array([float(row["cost"]) - 1 for row in table(tmp_path / "out" / "cohort.csv")])
    assert 0.97 * 2.5 * percent < spent.mean() <= 2.5 * percent + 1e-9
    assert np.ptp(spent) > 0


def test_shared_minutes_are_for_the_whole_table(cores, tmp_path):
    finegrain(
        "batch",
        SAMPLE,
        cores,
        "-o",
        tmp_path / "out",
        "--share-budget",
        "--budget",
        "4min",
        "--instrument",
        "laser",
    )
    assert 0 < sum(float(row["minutes"]) for row in table(tmp_path / "out" / "plan.csv")) <= 4


def test_a_cluster_whose_worker_is_killed_ends_with_the_same_results(cores, tmp_path):
    finegrain("batch", SAMPLE, cores, "-o", tmp_path / "plain")
    killed = []

    def kill_midway(pid):
        for _ in range(60_000):
            if list((tmp_path / "out").glob("*/summary.json")):
                psutil.Process(pid).kill()
                killed.append(len(list((tmp_path / "out").glob("simulated*/summary.json"))))
                return
            time.sleep(0.001)

    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    ) as cluster:
        killer = threading.Thread(target=kill_midway, args=[cluster.workers[0].pid])
        killer.start()
        finegrain("batch", SAMPLE, cores, "-o", tmp_path / "out", "--scheduler", cluster.scheduler_address)
        killer.join()
    assert killed
    assert killed[0] < 4
    for plain in (tmp_path / "plain").glob("simulated*"):
        for name in (*MAPS, "fused"):
            np.testing.assert_allclose(
                saved_map(tmp_path / "out" / plain.name, name), saved_map(plain, name), atol=1e-3
            )
        assert summary(tmp_path / "out" / plain.name)["cost"] == summary(plain)["cost"]
