import subprocess
import sys

import numpy as np
import pytest
import torch

import napari_finegrain as fg
from napari_finegrain.networks.runtime import Runtime, choose_runtime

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
