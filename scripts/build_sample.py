"""Rebuild sample_data/: a simulated core, and a model trained on other simulated cores. Takes five
minutes."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_finegrain import TrainOptions, sample, simulate_core, train, write_stack
from napari_finegrain.cli.options import progress_bar
from napari_finegrain.simulation.anatomy import Planted
from napari_finegrain.simulation.cohort import write_cohort

FOLDER = Path(__file__).parents[1] / "sample_data"
TRAINING_SEEDS = range(100, 132)
CALIBRATION_PIXELS = 2400  # fewer than usual, to keep the folder under 10 MB
HI_STEP = 1 / 64  # less than the noise; rounding to it makes the file a quarter of the size


def main() -> None:
    core = simulate_core(sample.SEED, plant=tuple(Planted))
    write_stack(FOLDER / sample.LI.name, core.li)
    write_stack(
        FOLDER / sample.HI.name, replace(core.hi, data=np.round(core.hi.data[:] / HI_STEP) * HI_STEP + 0)
    )
    with tempfile.TemporaryDirectory() as cohort, progress_bar() as progress:
        table = write_cohort(Path(cohort), TRAINING_SEEDS)
        train(
            table,
            FOLDER / sample.MODEL.name,
            TrainOptions(calibration_pixels=CALIBRATION_PIXELS),
            progress=progress,
        )


if __name__ == "__main__":
    main()
