"""Each class's mean spectrum, from which the user picks the HI and LI bands."""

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
    """From a few image rows of a few cores, since a cube may be tens of gigabytes."""
    cores = [core for core in table.cores if core.hi and core.labels]
    if not cores:
        raise FinegrainError("Add a core with an HI scan and labels first.")
    classes = classes_of(table)
    bands = tuple[Band, ...]()
    found: dict[TissueClass, list[Array]] = {}
    for done, core in enumerate(cores[:: -(-len(cores) // _CORES)]):
        ground = ground_of(core, classes, shown=False)
        stack = ground.stack
        labels = ground.labels[: stack.shape[1], : stack.shape[2]]
        bands = bands or described(stack)[0]
        indices = band_indices(stack, bands)
        for entry in classes:
            progress(done / _CORES, "Reading spectra")
            rows = np.flatnonzero((labels == entry.value).any(axis=1))
            for row in rows[:: max(1, -(-len(rows) // _ROWS_A_CLASS))]:
                found.setdefault(entry, []).append(
                    stack.read(indices, slice(row, row + 1))[:, 0, labels[row] == entry.value]
                )
    return bands, {entry: np.nanmean(np.concatenate(each, axis=1), axis=1) for entry, each in found.items()}
