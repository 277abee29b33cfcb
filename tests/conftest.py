import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from support import SAMPLE, written

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores
from napari_finegrain.io.ome_writer import write_map
from napari_finegrain.simulation.anatomy import Planted
from napari_finegrain.simulation.cohort import write_cohort

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # as the command does

_KEEP_FREED_MEMORY = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**30}"


def pytest_configure(config):
    """Each worker gets its share of the cores, before it starts and so before it can import torch.
    Threads that compete for one core slow torch many times over."""
    if workers := config.getoption("numprocesses"):
        os.environ["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // workers))
        os.environ["LP_NUM_THREADS"] = "0"  # Mesa then draws on the calling thread.
        # glibc keeps freed arrays for the next one, which spares most page faults.
        os.environ["GLIBC_TUNABLES"] = _KEEP_FREED_MEMORY
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Many tests start a new Python.
    elif os.environ.get("GLIBC_TUNABLES") == _KEEP_FREED_MEMORY:
        del os.environ["GLIBC_TUNABLES"]  # A worker's own children are measured as users run them.


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that it never runs alone at the end."""
    items.sort(key=lambda item: "on_real_tissue" not in item.name)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("FINEGRAIN_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FINEGRAIN_DATA", ""))
    if not (folder / "breast-tma").is_dir():
        pytest.skip("set FINEGRAIN_DATA to the folder with the real tissue")
    return folder


@pytest.fixture(scope="session")
def model():
    return fg.load_model(SAMPLE)


@pytest.fixture(scope="session")
def core():
    """A simulated core that the sample's model has not seen, with a region of every kind."""
    return fg.simulate_core(7, plant=tuple(Planted))


@pytest.fixture(scope="session")
def analysis(model, core):
    return fg.analyze(model, core.li)


@pytest.fixture(scope="session")
def core_files(core, tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    fg.write_stack(folder / "core_li.ome.tif", core.li)
    fg.write_stack(folder / "core_hi.ome.tif", core.hi)
    return folder / "core_li.ome.tif", folder / "core_hi.ome.tif"


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A table of four small simulated cores."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), range(20, 24), side=28)


@pytest.fixture(scope="session")
def mosaic(cohort, tmp_path_factory):
    """The cohort's four cores in one scan, and a fifth that only the map has."""
    folder, apart = tmp_path_factory.mktemp("mosaic"), fg.read_cores(cohort)
    files = {name: folder / f"{name}.ome.tif" for name in ("li", "hi", "labels")}
    for name in ("li", "hi"):
        stacks = [fg.read_stack(getattr(core, name)) for core in apart.cores]
        a, b, c, d = (np.asarray(own.data[:]) for own in stacks)
        written(files[name], replace(stacks[0], data=np.block([[a, b], [c, d]]), origin_um=(5000.0, 9000.0)))
    a, b, c, d = (fg.read_labels(core.labels) for core in apart.cores)
    write_map(files["labels"], np.block([[a, b], [c, d]]), (1.1, 1.1), name="labels")
    side = len(a) * 1.1
    cores = [
        replace(core, **files, box_um=(k % 2 * side, k // 2 * side, side, side))
        for k, core in enumerate(apart.cores)
    ]
    write_cores(folder / "cores.csv", [*cores, replace(cores[0], name="lost", box_um=None)], apart.classes)
    return folder / "cores.csv"
