import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from remote_device import DEVICE, HOST, RemoteDevice, is_remote
from torch.overrides import TorchFunctionMode

import napari_finegrain as fg
from napari_finegrain.analysis.maps import run_analysis
from napari_finegrain.core.errors import Cancelled
from napari_finegrain.core.progress import silent
from napari_finegrain.networks.parallel import for_each, in_parallel
from napari_finegrain.networks.runtime import PLAIN, Runtime, choose_runtime, computing_on
from napari_finegrain.scan.survey import load_survey
from napari_finegrain.study.cluster import Cluster

_SETTINGS = """
import logging, os, torch

def settings():
    loggers = {name: list(logging.getLogger(name).handlers) for name in ("", "tifffile")}
    state = torch.backends.cudnn.allow_tf32, torch.get_num_threads(), torch.is_grad_enabled()
    return state, torch.get_rng_state().tolist(), os.environ.get("GOMP_SPINCOUNT"), loggers

os.environ.pop("GOMP_SPINCOUNT", None)
before = settings()
import napari_finegrain as fg
from napari_finegrain import sample
fg.plan(fg.analyze(fg.load_model(sample.MODEL), fg.read_stack(sample.LI)))
assert settings() == before
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose CUDA does not work")
def test_auto_falls_back_from_a_gpu_that_does_not_work(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_runtime().device.type == "cpu"
    with pytest.raises(fg.FinegrainError, match="not available"):
        choose_runtime("cuda")


def test_apples_gpus_never_get_channels_last():
    assert Runtime(torch.device("mps"), torch.float32).layout == torch.contiguous_format
    batch = choose_runtime("cpu").batch(np.zeros((2, 3, 4, 4), np.float32))
    assert batch.is_contiguous(memory_format=torch.channels_last)


def test_tf32_is_off_only_while_we_compute():
    before = torch.backends.cudnn.allow_tf32
    with Runtime(torch.device("cuda"), torch.float32).precise():
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32 == before


def test_the_users_process_keeps_its_settings():
    subprocess.run([sys.executable, "-c", _SETTINGS], check=True)


@pytest.fixture
def one_thread():
    """A function mode holds for one thread alone."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("rounds", [1, 2])
def test_features_stay_on_the_device_and_only_maps_come_back(model, core, one_thread, rounds):
    def review_on(device):
        survey = load_survey(core.li, model.modes, model.card.sampling)
        analysis = run_analysis(model, survey, Runtime(device, torch.float32))
        return fg.plan(analysis, fg.Settings(rounds=rounds), hi=core.hi)

    with RemoteDevice() as device:
        review = review_on(DEVICE)
    analysis, expected = review.case.analysis, review_on(HOST)
    assert is_remote(analysis.kept.values)
    assert is_remote(review.fused.answers.features.values)
    # The largest is the gain of each kind and mode. Features have more, or a finer grid.
    assert set(device.returned).isdisjoint({analysis.kept.values.numel(), 64 * analysis.tissue.size})
    assert max(device.returned) <= max(
        3 * len(model.offers) * analysis.tissue.size, review.fused.classes.size
    )
    assert np.mean(review.sorting.categories == expected.sorting.categories) > 0.995
    assert np.mean(review.fused.classes == expected.fused.classes) > 0.995


def test_a_network_for_each_mode_runs_on_the_device_too(one_thread):
    (path,) = (Path(__file__).parent / "format1").rglob("*.finegrain")
    model, core = fg.load_model(path), fg.simulate_core(1, side=24)
    with RemoteDevice():
        survey = load_survey(core.li, model.modes, model.card.sampling)
        analysis = run_analysis(model, survey, Runtime(DEVICE, torch.float32))
        review = fg.plan(analysis, fg.Settings(accept_flagged=True, rounds=2), hi=core.hi)
    assert is_remote(analysis.kept.values)
    assert review.fused.answers.modes.any()


@pytest.mark.parametrize("preset", ["quick", "paper"])
@pytest.mark.filterwarnings("ignore:.*(XPU|xpu)")
def test_training_cuts_its_batches_on_the_device(tmp_path, monkeypatch, one_thread, preset):
    cores, returned = fg.write_cohort(tmp_path, range(3), side=24), {}
    monkeypatch.setattr(
        "napari_finegrain.training.train.choose_runtime", lambda _: Runtime(DEVICE, torch.float32)
    )
    with RemoteDevice() as device:

        def count(network, _):
            returned.setdefault(network, []).append(len(device.returned))

        fg.train(cores, options=fg.TrainOptions(steps=4, preset=preset, modes=()), on_loss=count)
    assert len(returned) == 2
    assert all(len(counts) == 4 and len(set(counts)) == 1 for counts in returned.values())


def test_work_side_by_side_comes_in_order_stops_on_request_and_leaves_torchs_threads():
    before, begun = torch.get_num_threads(), []

    def stop(share, _):
        if share:
            raise Cancelled

    torch.set_num_threads(2)
    try:
        found = list(in_parallel(lambda k: (k, torch.get_num_threads()), range(9), PLAIN, silent))
        with pytest.raises(Cancelled):
            for_each(begun.append, range(100), PLAIN, stop)
        with ThreadPoolExecutor(1) as fresh:
            assert torch.get_num_threads() == fresh.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(before)
    assert found == [(k, 1) for k in range(9)]
    assert len(begun) <= 4


def test_auto_never_chooses_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr("napari_finegrain.networks.runtime._failure_on", lambda _: None)
    assert choose_runtime().device.type == "cpu"


@pytest.mark.parametrize(("device", "most"), [("mps", 1), ("cpu", 2)])
def test_a_batch_uses_mps_from_one_thread_at_a_time(device, most):
    meeting, running, seen = threading.Barrier(2), set(), []

    def work(job, _):
        running.add(job)
        with suppress(threading.BrokenBarrierError):
            meeting.wait(0.3 if most == 1 else 30)
        seen.append(len(running))
        running.remove(job)

    Cluster(None, device).run(work, range(2), lambda *_: None, silent)
    assert max(seen) == most


def test_tf32_stays_off_until_the_last_of_two_overlapping_calls_ends(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    runtime, first, second = Runtime(torch.device("cuda"), torch.float32), ExitStack(), ExitStack()
    first.enter_context(runtime.precise())
    second.enter_context(runtime.precise())
    first.close()
    assert not torch.backends.cudnn.allow_tf32
    second.close()
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("allocate", [lambda: torch.empty(2**58), lambda: np.empty(2**58)])
def test_the_libraries_own_failures_to_allocate_are_recognised(allocate):
    with pytest.raises(fg.FinegrainError, match="This computer has too little"), computing_on("cpu"):
        allocate()


def test_other_failures_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="shape"), computing_on("cpu"):
        torch.zeros(2).view(3)


class RunsOutOfMemory(TorchFunctionMode):
    """Raises the error at one of torch's calls, by its number."""

    def __init__(self, error=None, at=-1):
        super().__init__()
        self.error, self.at, self.calls = error, at, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.calls += 1
        if self.calls == self.at:
            raise self.error
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("Tried to allocate 2.00 GiB"),
        RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        MemoryError(),
    ],
    ids=["cuda", "mps", "cublas", "host"],
)
def test_running_out_of_memory_at_any_step_gives_the_result_or_a_message(model, one_thread, error, tmp_path):
    core = fg.simulate_core(3, side=24)

    def whole_job():
        review = fg.plan(fg.analyze(model, core.li, device="cpu"), hi=core.hi)
        return fg.save_review(review, tmp_path).fused.classes

    expected, messages = whole_job(), []
    with RunsOutOfMemory() as counter:
        whole_job()
    for at in np.linspace(1, counter.calls, 12).astype(int):
        try:
            with RunsOutOfMemory(error, at):
                classes = whole_job()
        except fg.FinegrainError as failure:
            messages.append(str(failure))
        else:
            assert np.mean(classes == expected) > 0.99
    assert 0 < len(messages) < 12
    assert all("too little free memory" in message for message in messages)
