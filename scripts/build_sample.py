"""Rebuild sample_data/: a simulated core, and a model trained on others. Takes five minutes."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from napari_finegrain import TrainOptions, align, sample, simulate_core, train, write_stack
from napari_finegrain.cli.options import progress_bar
from napari_finegrain.simulation.anatomy import Planted
from napari_finegrain.simulation.cohort import write_cohort
from napari_finegrain.simulation.staining import STAIN_UM, simulate_stain
from napari_finegrain.stain.alignment import write_alignment

FOLDER = Path(__file__).parents[1] / "sample_data"
TRAINING_SEEDS = range(100, 132)
CALIBRATION_PIXELS = 2400  # fewer than usual, to keep the folder under 10 MB
HI_STEP = 1 / 64  # less than the noise; rounding to it makes the file a quarter of the size


def write_core() -> None:
    core = simulate_core(sample.SEED, plant=tuple(Planted))
    write_stack(FOLDER / sample.LI.name, core.li)
    write_stack(
        FOLDER / sample.HI.name, replace(core.hi, data=np.round(core.hi.data[:] / HI_STEP) * HI_STEP + 0)
    )
    Image.fromarray(core.labels).save(FOLDER / sample.LABELS.name, optimize=True)
    size = {
        "PhysicalSizeX": STAIN_UM,
        "PhysicalSizeY": STAIN_UM,
        "PhysicalSizeXUnit": "µm",
        "PhysicalSizeYUnit": "µm",
    }
    tifffile.imwrite(
        stain := FOLDER / sample.STAIN.name,
        simulate_stain(core, 35, mirrored=True)[0],
        tile=(512, 512),
        compression="jpeg",
        compressionargs={"level": 88},
        metadata={"axes": "YXS", "Name": "simulated H&E", **size},
    )
    write_alignment(FOLDER / sample.ALIGNMENT.name, align(stain, FOLDER / sample.HI.name))


def write_model() -> None:
    with tempfile.TemporaryDirectory() as cohort, progress_bar() as progress:
        table = write_cohort(Path(cohort), TRAINING_SEEDS)
        train(
            table,
            FOLDER / sample.MODEL.name,
            TrainOptions(calibration_pixels=CALIBRATION_PIXELS),
            progress=progress,
        )


if __name__ == "__main__":
    write_core()
    write_model()
