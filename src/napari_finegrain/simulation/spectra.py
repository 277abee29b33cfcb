"""Simulated cores with whole spectra, in which only the usual ten bands tell the classes apart."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from ..io.cores_table import Core, write_cores
from ..io.ome_writer import write_stack
from ..scan.stack import Stack
from .anatomy import smooth_noise
from .cohort import mark_as_simulated
from .core import BANDS, CLASSES, simulate_core

_RANGE = (900, 1780)  # cm⁻¹
_NOISE = 0.02  # a standard deviation, in absorbance


def write_spectral_cohort(folder: Path, seeds: Iterable[int], side: int, bands: int = 200) -> Path:
    """Write cores with whole spectra and no surveys, and return the path of their table.

    The bands beyond the usual ten follow Amide I, each with a texture of its own.
    """
    wavenumbers = np.linspace(*_RANGE, bands).round(1)
    telling = [int(np.abs(wavenumbers - band).argmin()) for band in BANDS]
    wavenumbers[telling] = BANDS
    strengths = np.random.default_rng(0).uniform(0.05, 0.8, bands).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[Core] = []
    for seed in seeds:
        core = simulate_core(seed, side)
        rng = np.random.default_rng(seed)
        name = f"simulated{seed}"
        telling_bands = np.asarray(core.hi.data)
        amide = telling_bands[-1]
        textures = (1 + 0.03 * smooth_noise(len(amide), 20, rng) for _ in strengths)
        cube = np.stack(
            [amide * strength * texture for strength, texture in zip(strengths, textures, strict=True)]
        )
        cube += _NOISE * rng.standard_normal(cube.shape, np.float32)
        cube[telling] = telling_bands
        hi = folder / f"{name}_hi.ome.tif"
        labels = folder / f"{name}_labels.png"
        write_stack(hi, Stack(cube, tuple(wavenumbers.tolist()), core.hi.pixel_size_um, "absorbance"))
        Image.fromarray(core.labels).save(labels)
        line = len(rows) + 2  # the table's first line is its header
        rows.append(Core(name, name, "", None, hi, labels, None, (), line))
    write_cores(folder / "cores.csv", rows, CLASSES)
    mark_as_simulated(folder)
    return folder / "cores.csv"
