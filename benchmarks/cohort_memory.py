"""The memory and scratch space of training on 600 cores: the real training cores, listed many times."""

import resource
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import psutil
from cohorts import Cohorts

import napari_finegrain as fg
from napari_finegrain.io.cores_table import write_cores

if __name__ == "__main__":
    cohorts = Cohorts(__doc__, lambda parser: parser.add_argument("--cores", type=int, default=600))
    real, count = fg.read_cores(cohorts.table("default", "train")), cohorts.arguments.cores
    rows = [replace(core, name=str(k), patient=str(k)) for k, core in zip(range(count), cycle(real.cores))]
    with tempfile.TemporaryDirectory() as folder:
        write_cores(Path(folder, "cores.csv"), rows, real.classes)
        before, started = psutil.Process().io_counters().write_bytes, time.monotonic()
        model = fg.train(Path(folder, "cores.csv"))
        seconds = time.monotonic() - started
        written = psutil.Process().io_counters().write_bytes - before
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{count} cores: {seconds:.0f} s, {peak / 1e9:.2f} GB of memory, {written / 1e9:.2f} GB written")
    scores = fg.evaluate([model], cohorts.table("default", "test"), quick=True)
    print(f"F1 on the test patients: LI {scores['li']['f1']:.1f}, HI {scores['hi']['f1']:.1f}")
