"""Ways in which plans, saves and batches were once lost."""

import errno
import importlib
import itertools
import json
import ntpath
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import SAMPLE, contents, delivered, finegrain, held_open, summary, table, written

import napari_finegrain as fg
from napari_finegrain.core.arrays import block_mean
from napari_finegrain.core.progress import silent
from napari_finegrain.core.scratch import scratch
from napari_finegrain.io.atomic_folder import atomic_folder
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.io.files import safe_name
from napari_finegrain.study import cluster, core_jobs

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")


@pytest.fixture
def cores(cohort, tmp_path):
    return shutil.copytree(cohort.parent, tmp_path / "cores") / "cores.csv"


@pytest.fixture
def review(core_files, tmp_path):
    finegrain("analyze", SAMPLE, core_files[0], "-o", tmp_path / "review", "--budget", "0.3%")
    return tmp_path / "review"


def before_each_core(monkeypatch, action):
    """`action` gets the core's file name."""
    fulfil = core_jobs.fulfil

    def hooked(job, progress):
        action(job.row.li.name)
        return fulfil(job, progress)

    monkeypatch.setattr(core_jobs, "fulfil", hooked)


def test_a_plan_at_the_instrument_outlives_a_recalibration(cores, tmp_path):
    out, core = tmp_path / "out", fg.read_cores(cores).cores[0]
    finegrain("batch", SAMPLE, cores, "-o", out)
    files = delivered(tmp_path / "files", fg.read_stack(core.hi), table(out / core.name / "plan.csv"))
    finegrain("recalibrate", SAMPLE, cores, "-o", tmp_path / "new.finegrain")
    finegrain("batch", tmp_path / "new.finegrain", cores, "-o", out, "--tau-au", "0.2")
    finegrain("fuse", out / core.name, *files)
    counts = summary(out / core.name)["rescans"]["counts"]
    assert counts["fused"] + counts.get("unverified", 0) == len(files)


def test_a_plan_holds_under_a_model_with_other_modes_and_pixels(review, cohort, core, core_files, tmp_path):
    regions = table(review / "plan.csv")
    options = fg.TrainOptions(
        steps=8,
        preset="paper",
        sampling="average",
        calibration_pixels=300,
        li_bands=(1238, 1655),
        li_pixel_um=22,
    )
    fg.train(cohort, tmp_path / "other", options)
    run = finegrain("analyze", tmp_path / "other", core_files[0], "-o", review)
    assert "no mode for" in run.out
    assert [table(path) for path in review.glob("plan-*-r1.csv")] == [regions]
    coarse = [row for row in regions if row["mode"] != "HI"][:3]
    scans = [fg.read_stack(path) for path in delivered(tmp_path / "fine", core.hi, coarse)]
    for scan, row in zip(scans, coarse, strict=True):
        step = round(float(row["pixel_um"]) / 1.1)
        size = (1.1 * step, 1.1 * step)
        written(
            tmp_path / "files" / scan.name,
            replace(scan, data=block_mean(scan.data[:], step), pixel_size_um=size),
        )
    finegrain("fuse", review, tmp_path / "files")
    assert summary(review)["rescans"]["counts"]["unused"] == 3
    fg.save_review(fg.plan(fg.analyze(fg.load_model(SAMPLE), core.li), fg.Settings(budget="0%")), review)
    found = {row["region"]: row["status"] for row in table(review / "rescans.csv")}
    assert {found[row["region"]] for row in coarse} <= {"fused", "unverified"}


def test_a_plan_for_another_scan_is_set_aside_and_still_takes_its_files(review, core, tmp_path):
    files = delivered(tmp_path / "files", core.hi, table(review / "plan.csv")[:2])
    other = written(tmp_path / "other.ome.tif", fg.simulate_core(8, side=28).li)
    assert "replaced" in finegrain("analyze", SAMPLE, other, "-o", review).out
    finegrain("fuse", review / "replaced" / "1", *files)
    assert len(list((review / "replaced" / "1" / "acquired").iterdir())) == 2


@pytest.mark.parametrize("name", ["plan.csv", "summary.json", "report.html"])
def test_a_file_that_is_held_open_is_named_and_nothing_changes(review, core_files, name):
    before = contents(review)
    with held_open(review / name):
        message = finegrain("analyze", SAMPLE, core_files[0], "-o", review, "--budget", "1%", status=2).err
    assert str(review / name) in message
    assert "close it" in message
    assert contents(review) == before


def test_an_open_plan_that_does_not_change_holds_nothing_up(review, core, tmp_path):
    files = delivered(tmp_path / "files", core.hi, table(review / "plan.csv")[:2])
    with held_open(review / "plan.csv"):
        finegrain("fuse", review, *files)
    assert (review / "fused.ome.tif").exists()


@linux_only
def test_scratch_space_is_taken_before_it_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    taken = []
    map_file = np.memmap

    def mapping(file, **options):
        mapped = map_file(file, **options)
        taken.append(os.fstat(file.fileno()).st_blocks * 512)
        return mapped

    monkeypatch.setattr(np, "memmap", mapping)
    assert scratch((2**27,), np.uint8).size <= taken[0]


@linux_only
def test_too_little_scratch_space_is_a_message():
    program = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999));"
        "from napari_finegrain.core.scratch import scratch; scratch((2**27,), 'u1')"
    )
    last = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    ).stderr.splitlines()[-1]
    assert "FinegrainError" in last
    assert "TMPDIR" in last


def test_any_failure_of_a_core_is_that_cores_alone(cores, tmp_path, monkeypatch):
    def run_out_of_memory(name):
        if "21" in name:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    before_each_core(monkeypatch, run_out_of_memory)
    assert "too little free memory" in finegrain("batch", SAMPLE, cores, "-o", tmp_path / "out", status=1).err
    statuses = [row["status"] for row in table(tmp_path / "out" / "cohort.csv")]
    assert statuses == ["analysed", "failed", "analysed", "analysed"]


@pytest.mark.parametrize(("lost", "words"), [("worker", "no worker"), ("scheduler", "no longer answers")])
def test_a_lost_cluster_is_a_message_and_the_tables_are_written(cores, tmp_path, monkeypatch, lost, words):
    def wait_for(pattern):
        deadline = time.monotonic() + 60
        while not any(path.stat().st_size for path in tmp_path.glob(pattern)) and time.monotonic() < deadline:
            time.sleep(0.002)

    def lose():
        wait_for("out/*/summary.json")
        monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 1.0)
        processes[lost].kill()

    def start(name, *options):
        own = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", f"distributed.cli.dask_{name}", *own, *options]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL)

    processes = {"scheduler": start("scheduler", "--port", "0", "--scheduler-file", tmp_path / "address")}
    try:
        wait_for("address")
        address = json.loads((tmp_path / "address").read_text())["address"]
        processes["worker"] = start("worker", address, "--nthreads", "1", "--no-nanny")
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=200)
        (loser := threading.Thread(target=lose)).start()
        run = finegrain("batch", SAMPLE, cores, "-o", tmp_path / "out", "--scheduler", address, status=2)
        loser.join()
    finally:
        for process in processes.values():
            process.kill()
            process.wait()
    assert words in run.err
    statuses = [row["status"] for row in table(tmp_path / "out" / "cohort.csv")]
    assert len(statuses) == 4
    assert 0 < statuses.count("failed") < 4


def test_a_folder_takes_one_batch_at_a_time(cores, tmp_path, monkeypatch):
    command, second = ["batch", SAMPLE, cores, "-o", tmp_path / "out"], []

    def start_another(name):
        if "20" in name:
            program = [sys.executable, "-m", "napari_finegrain", *command, "--budget", "1%"]
            second.append(subprocess.run(program, capture_output=True, text=True))

    before_each_core(monkeypatch, start_another)
    finegrain(*command)
    assert second[0].returncode == 2
    assert "Another batch" in second[0].stderr


def test_a_batch_whose_folder_is_moved_stops_and_can_go_on_there(cores, tmp_path, monkeypatch):
    started = []

    def move(name):
        started.append(name)
        if len(started) == 3:
            (tmp_path / "out").rename(tmp_path / "moved")

    before_each_core(monkeypatch, move)
    assert "was moved" in finegrain("batch", SAMPLE, cores, "-o", tmp_path / "out", status=2).err
    assert not (tmp_path / "out").exists()
    assert "unchanged" in finegrain("batch", SAMPLE, cores, "-o", tmp_path / "moved").out
    assert {row["status"] for row in table(tmp_path / "moved" / "cohort.csv")} == {"analysed"}


@linux_only
def test_a_killed_batch_leaves_no_drafts_once_it_is_run_again(cores, tmp_path):
    hook = "lambda event, args: event == 'open' and 'report.html' in str(args) and os.kill(os.getpid(), 9)"
    program = f"import os, sys; sys.addaudithook({hook}); from napari_finegrain.cli import main; main()"
    command = ["batch", SAMPLE, cores, "-o", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", program, *command], capture_output=True).returncode == -9
    assert list(tmp_path.rglob(".draft*"))
    finegrain(*command)
    assert not list(tmp_path.rglob(".draft*"))


def refusing(monkeypatch, is_refused):
    """Renames and removals fail whenever `is_refused` says so of their number, which counts from 0."""
    calls = itertools.count()

    def guarded(real, *paths, **options):
        if is_refused(next(calls)):
            raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
        return real(*paths, **options)

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, partial(guarded, getattr(os, name)))


def save_texts(folder, text):
    with atomic_folder(folder, ["*.txt"]) as draft:
        for name in ("a", text):
            (draft / f"{name}.txt").write_text(text)


@pytest.mark.parametrize("refused", range(8))
def test_a_save_outlasts_any_one_rename_that_is_refused_for_a_moment(tmp_path, monkeypatch, refused):
    save_texts(tmp_path, "old")
    refusing(monkeypatch, lambda call: refused <= call < refused + 3)
    save_texts(tmp_path, "new")
    assert {path.name: path.read_text() for path in tmp_path.glob("*.txt")} == {
        "a.txt": "new",
        "new.txt": "new",
    }
    save_texts(tmp_path, "next")
    assert (tmp_path / "a.txt").read_text() == "next"


def test_a_save_that_has_landed_is_never_called_a_failure(tmp_path, monkeypatch):
    save_texts(tmp_path, "old")
    with held_open(tmp_path / ".saved", once=(tmp_path / "new.txt").exists):
        save_texts(tmp_path, "new")
    assert (tmp_path / "a.txt").read_text() == "new"
    save_texts(tmp_path, "next")
    assert sorted(path.name for path in tmp_path.iterdir() if path.name != ".lock") == ["a.txt", "next.txt"]


def test_every_kind_of_output_outlasts_refusals(cohort, core, core_files, tmp_path, monkeypatch):
    refusing(monkeypatch, lambda call: call % 2 == 0)
    fg.write_stack(tmp_path / "li.ome.tif", core.li)
    fg.save_model(fg.load_model(SAMPLE), tmp_path / "model.finegrain")
    known = fg.read_cores(cohort)
    write_cores(tmp_path / "cores.csv", known.cores[:1], known.classes)
    finegrain("batch", tmp_path / "model.finegrain", tmp_path / "cores.csv", "-o", tmp_path / "study")
    assert fg.read_stack(tmp_path / "li.ome.tif").shape == core.li.shape
    assert [row["status"] for row in table(tmp_path / "study" / "cohort.csv")] == ["analysed"]


@pytest.mark.parametrize("name", ["CON", "aux", "NUL.tif", "COM1", "LPT9.a.b", "con .x", "CONIN$"])
def test_no_file_is_named_after_a_device_of_windows(name):
    assert not ntpath.isreserved(safe_name(name))
    assert safe_name(name) != safe_name(f"_{name}")


class Unloadable:
    """A job that only the machine that sent it can unpickle, as when the cluster has another release."""

    def __reduce__(self):
        return importlib.import_module, ("a_module_that_the_cluster_lacks",)


def test_a_cluster_that_cannot_load_the_job_is_not_called_dead():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", **options) as local,
        cluster.Cluster(local.scheduler_address) as healthy,
        pytest.raises(fg.FinegrainError, match=r"answers, but cannot load the job.*same release"),
    ):
        healthy.run(max, [Unloadable()], print, silent)
