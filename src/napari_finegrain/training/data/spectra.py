"""Each class's mean spectrum, from which the user picks the HI and LI bands."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array
from ...core.bands import Band
from ...core.classes import TissueClass
from ...core.errors import FinegrainError
from ...core.progress import Progress, silent
from ...io.cores_table import CoresTable
from ...scan.regrid import band_indices, described
from .painting import ground_of
from .reading import classes_of

_CORES = 6
_ROWS_A_CLASS = 6


def class_spectra(
    table: CoresTable, progress: Progress = silent
) -> tuple[Sequence[Band], dict[TissueClass, Array]]:
    """Return the bands, and each class's mean spectrum.

    Only a few image rows of a few cores are read, since a cube may be tens of gigabytes.
    """
    cores = [core for core in table.cores if core.hi and core.labels]
    if not cores:
        raise FinegrainError("Add a core with an HI scan and labels first.")
    classes = classes_of(table)
    bands = tuple[Band, ...]()
    spectra: dict[TissueClass, list[Array]] = {}
    core_step = math.ceil(len(cores) / _CORES)
    for done, core in enumerate(cores[::core_step]):
        ground = ground_of(core, classes, shown=False)
        stack = ground.stack
        labels = ground.labels[: stack.shape[1], : stack.shape[2]]
        bands = bands or described(stack)[0]
        indices = band_indices(stack, bands)
        for tissue_class in classes:
            progress(done / _CORES, "Reading spectra")
            rows = np.flatnonzero((labels == tissue_class.value).any(axis=1))
            row_step = max(1, math.ceil(len(rows) / _ROWS_A_CLASS))
            for row in rows[::row_step]:
                values = stack.read(indices, slice(row, row + 1))
                spectra.setdefault(tissue_class, []).append(values[:, 0, labels[row] == tissue_class.value])
    means = {tissue_class: np.nanmean(np.hstack(pixels), axis=1) for tissue_class, pixels in spectra.items()}
    return bands, means
